"""Sorting, quantiles, ranks and sets against NumPy and SciPy, by each way of gathering lanes."""

import itertools

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
import tensordb
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

METHODS = """linear lower higher nearest midpoint inverted_cdf averaged_inverted_cdf hazen weibull
    closest_observation interpolated_inverted_cdf median_unbiased normal_unbiased""".split()
RANKS = "average min max dense ordinal".split()
DTYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()

# Lanes fit a tile; take large panels; go through the sort; and are sparse, with three fills.
WAYS = {
    "small": {},
    "panels": {"memory": 40_000},
    "sorter": {"memory": 1000},
    "sparse": {"memory": 4000, "fill": 0},
    "filled": {"fill": 1},
    "missing": {"memory": 4000, "fill": np.nan},
}


@pytest.fixture(params=WAYS)
def put(request, tmp_path):
    way = dict(WAYS[request.param])
    fill, names = way.pop("fill", None), itertools.count()
    with tensordb.open(tmp_path / "order.tdb", **way) as db, db.write() as tx:

        def stored(values):
            name = f"t{next(names)}"
            tx.store(name, values, chunks=[min(max(n, 1), 11) for n in values.shape])
            if fill is not None:
                own = fill if values.dtype.kind == "f" or fill == fill else 0
                tx[name] = tx[name].tosparse(values.dtype.type(own))
            return tx[name]

        yield stored


def same(tensor, expected, rtol=0):
    got, expected = np.asarray(tensor.todense()), np.asarray(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    assert_allclose(got, expected, rtol=rtol, atol=rtol) if rtol else assert_array_equal(
        got, expected
    )


def sample(shape, dtype="f8", nans=0.0, seed=0):
    """Many ties, some of them with each fill."""
    generator = np.random.default_rng(seed)
    values = generator.integers(-20, 21, shape) * (generator.random(shape) < 0.7)
    values = np.where(generator.random(shape) < 0.1, 1, values).astype(dtype)
    if nans:
        values[generator.random(shape) < nans] = np.nan
    return values


def extremes(dtype, size=150):
    dtype, generator = np.dtype(dtype), np.random.default_rng(1)
    if dtype.kind == "f":
        most = np.finfo(dtype).max
        pool = [0, -0.0, np.nan, -np.nan, np.inf, -np.inf, most, -most, 1, -1.5, 1e-7]
    elif dtype.kind == "b":
        pool = [False, True]
    else:
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        pool = [least, least + 1, 0, 1, most // 2, most // 2 + 1, most - 1, most]
    return generator.choice(np.array(pool, dtype), size)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sorting_along_each_axis(put, dtype):
    a = sample((37, 3, 19), dtype, nans=0.05)
    t = put(a)
    for axis in 0, 1, -1, None:
        same(t.sort(axis), np.sort(a, axis))
        same(t.argsort(axis), np.argsort(a, axis, stable=True))
        same(t.sort(axis, descending=True), -np.sort(-a, axis))
        same(t.argsort(axis, descending=True), np.argsort(-a, axis, stable=True))
    same(t.sort(0)[30:2:-3, 1:, ::2], np.sort(a, 0)[30:2:-3, 1:, ::2])
    same(t.argsort()[::-1, 1, 5], np.argsort(a, stable=True)[::-1, 1, 5])


def ranks_of(a, method="average", **options):
    """In the dtypes of SciPy 1.17. Later ones give floats, as narrow as the operand."""
    return scipy.stats.rankdata(a, method, **options).astype("f8" if method == "average" else "i8")


def test_every_dtype_at_its_extremes(put):
    for dtype in DTYPES:
        a = extremes(dtype)
        t = put(a)
        same(t.sort(), np.sort(a))
        same(t.argsort(), np.argsort(a, stable=True))
        same(t.rankdata(nan_policy="omit"), ranks_of(a, nan_policy="omit"))
        q = [0, 0.3, 0.6, 1]
        same(t.nanquantile(q, method="lower"), np.nanquantile(a, q, method="lower"))
        for got, expected in zip(t.unique(True, True, True), np.unique(a, True, True, True)):
            same(got, expected)
        for side in "left", "right":
            same(t.sort().searchsorted(t, side), np.sort(a).searchsorted(a, side))
        same(t.isin(a[:3]), np.isin(a, a[:3]))


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_the_vector_sort_and_selection_at_every_length(db, dtype):
    generator = np.random.default_rng(2)
    with db.write() as tx:
        for length in [*range(1, 140), 257, 1000, 2049, 20_000]:
            spread = np.array([[2], [9], [length], [2**31 - 1]])
            a = np.vstack([generator.integers(-spread, spread, (4, length)), np.arange(length)])
            t = tx.call("array", a := a.astype(dtype))
            same(t.sort(), np.sort(a))
            for q in 0.9, [0.02, 0.5, 0.51, 1]:
                same(t.quantile(q, 1), np.quantile(a.astype("f8"), q, 1))


def test_sorting_keeps_the_sign_of_zero(put):
    assert np.signbit(np.asarray(put(np.array([0, -0.0, 2, -0.0])).sort().todense())).sum() == 2


def test_quantiles_over_any_axes(put):
    a = sample((23, 4, 21), "f4", nans=0.01)
    a[:, 0, 0] = np.nan
    t = put(a)
    for axis in 0, 1, 2, (0, 2), (1, 2), (), None:
        options = {"axis": axis, "keepdims": axis in (1, (0, 2))}
        same(t.median(**options), np.median(a, **options))
        if axis != ():
            same(t.nanmedian(**options), np.nanmedian(a, **options))
            same(t.percentile(90, **options), np.percentile(a, 90, **options), 1e-5)
            q = [0.9, 0, 0.25, 0.9, 1]
            same(t.nanquantile(q, **options), np.nanquantile(a.astype("f8"), q, **options), 1e-12)
    same(t.quantile([0.1, 0.7], 0)[1, 1:, ::-2], np.quantile(a, [0.1, 0.7], 0)[1, 1:, ::-2], 1e-6)


def test_the_methods_of_quantiles(put):
    q = np.arange(41) / 40
    for length in 1, 2, 5, 20, 170:
        a = sample((length, 2), "i2", seed=length)
        t = put(a)
        for method in np.array(METHODS):  # which gives NumPy's own strings
            same(t.quantile(q, 0, method), np.quantile(a, q, 0, method=method), 1e-12)


def test_quantiles_beside_infinities_are_their_limits(put):
    t = put(np.array([-np.inf, -np.inf, 1, 1e308, 1.5e308, np.inf]))
    same(t.quantile([0, 0.1, 0.3, 0.4, 0.8, 0.9]), [-np.inf] * 3 + [1, 1.5e308, np.inf])
    same(t[3:5].median(), 1.25e308)


def test_ranks(put):
    a, b = sample((70, 5), nans=0.01), sample((6, 3, 30), "i4")
    a[:, 4] = 0
    t, u = put(a), put(b)
    for method in RANKS:
        for axis, policy in itertools.product([0, 1, None], ["propagate", "omit"]):
            expected = scipy.stats.rankdata(a, method, axis=axis, nan_policy=policy)
            same(t.rankdata(method, axis, policy), expected.astype("f8"))
        same(u.rankdata(method, 1), ranks_of(b, method, axis=1))
    same(t.rankdata(axis=0)[::-2, 3], scipy.stats.rankdata(a, axis=0)[::-2, 3])
    with pytest.raises(ValueError, match="nan"):
        t.rankdata(nan_policy="raise").compute()


def test_sums_of_ranks_by_group(put):
    a, labels = sample((400, 4), nans=0.001), sample(400, nans=0.1, seed=1) % 3
    a[:, 1] = 0
    t = put(a)
    for method, policy in itertools.product(RANKS, ["propagate", "omit"]):
        ranks = scipy.stats.rankdata(a, method, axis=0, nan_policy=policy)
        sums = np.array([ranks[labels == label].sum(0) for label in range(3)])
        same(t.rankdata(method, 0, policy).groupby(labels, axis=0).sum(), sums)
        same(t.T.rankdata(method, 1, policy).groupby(labels, axis=1).sum()[::-1, 1], sums[1, ::-1])


def test_quantiles_of_groups(put):
    a = sample((3, 150, 10), nans=0.02)
    labels = np.where(np.arange(150) % 7, np.arange(150) % 4, -1)
    t = put(a)
    groups = t.groupby(np.where(labels < 0, np.nan, labels), axis=1)
    parts = [a[:, labels == label] for label in range(4)]
    same(groups.median(), np.stack([np.median(part, 1) for part in parts], 1))
    for method in "linear", "higher":
        expected = [np.nanquantile(part, [0.9, 0.2], 1, method=method) for part in parts]
        same(groups.nanquantile([0.9, 0.2], method=method), np.stack(expected, 2), 1e-12)


def test_long_vectors_of_distinct_values(put):
    a = np.random.default_rng(3).integers(0, 9000, 3000)
    t = put(a)
    same(t.sort(), np.sort(a))
    same(t.quantile([0.3, 0.8]), np.quantile(a, [0.3, 0.8]))
    for got, expected in zip(t.unique(True, True, True), np.unique(a, True, True, True)):
        same(got, expected)
    same(t.isin(a[::5]), np.isin(a, a[::5]))


def test_the_smallest_and_the_largest(put):
    a = sample((40, 50), "f4", nans=0.1)
    t = put(a)
    for k, axis in itertools.product([0, 3, 30], [0, 1]):
        first = np.arange(k)
        same(t.argtopk(k, axis, largest=False), np.argsort(a, axis, stable=True).take(first, axis))
        same(t.topk(k, axis, largest=False), np.sort(a, axis).take(first, axis))
        same(t.topk(k, axis), np.flip(np.sort(a, axis), axis).take(first, axis))


def test_labels(db):
    t = db.call("array", sample((4, 3)))
    db["time"], db["x"], db["a"] = np.arange(4) * 10, np.array([7, 8, 9]), t
    db.exec('time.dims = ("time",); x.dims = ("x",); a.dims = ("time", "x")')
    a = db["a"]
    for kept in (
        a.sort("time"),
        a.median("time"),
        a.topk(2, "time"),
        a.isin([1]),
        a.rankdata(axis=0),
    ):
        same(kept.coords["x"], [7, 8, 9])
    assert a.sort("time").dims == ("time", "x") and "time" not in a.sort("time").coords
    same(a.rankdata(axis="time").coords["time"], [0, 10, 20, 30])
    quartiles = a.quantile([0.25, 0.75], "x")
    assert quartiles.dims == ("quantile", "time")
    same(quartiles.sel(quantile=0.75), np.quantile(sample((4, 3)), 0.75, 1))
    same(
        a[a[:, 0].argtopk(2)].coords["time"],
        10 * np.argsort(-sample((4, 3))[:, 0], stable=True)[:2],
    )


def test_sets(put):
    a, bins = sample((31, 13), nans=0.05), np.array([-7, 0, 0, 1, 12.5])
    t = put(a)
    same(t.unique(), np.unique(a))
    for got, expected in zip(t.unique(True, True, True), np.unique(a, True, True, True)):
        same(got, expected)
    for members in [], [0], [np.nan, 3, -4, 3], np.arange(-5, 5).reshape(2, 5):
        same(t.isin(members), np.isin(a, members))
        same(t.isin(members, invert=True), np.isin(a, members, invert=True))
    same(put(np.arange(30)).isin(t), np.isin(np.arange(30), a))
    for edges, right in itertools.product([bins, bins[::-1], bins[:1], bins[:0]], [False, True]):
        same(t.digitize(edges, right), np.digitize(a, edges, right))
    order = np.argsort(a[0])
    same(t[0].searchsorted(1, sorter=order), a[0].searchsorted(1, sorter=order))


def test_empty_axes(put):
    a = np.zeros((0, 3))
    t = put(a)
    for axis in 0, 1:
        same(t.sort(axis), a)
        same(t.argsort(axis), a.astype("i8"))
        same(t.rankdata(axis=axis), a)
        same(t.median(axis), np.median(a, axis))
    same(t.nanquantile([0.5, 1], 0), np.full((2, 3), np.nan))
    same(put(np.ones((4, 2))).quantile(np.zeros(0), 0), np.zeros((0, 2)))
    for got, expected in zip(t.unique(True, True, True), np.unique(a, True, True, True)):
        same(got, expected)


def test_membership_is_exact_between_dtypes(db):
    pool = [
        0,
        -1,
        255,
        2**24 + 1,
        2**31,
        2**53 + 1,
        2**63 - 1,
        2**63,
        2**64 - 1,
        -(2**63),
        0.5,
        0.1,
    ]
    pool += [2.0**64, np.inf, 65504, 1e10]

    def held(dtype):
        if np.dtype(dtype).kind == "f":
            return np.array([float(x) for x in pool]).astype(dtype)
        least, most = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return np.array([x for x in pool if type(x) is int and least <= x <= most] + [most], dtype)

    for first, second in itertools.product(DTYPES, DTYPES):
        a, b = held(first), held(second)
        same(db.call("isin", a, b), [x in b.tolist() for x in a.tolist()])


def test_huge_sparse_tensors_follow_their_entries(db):
    n = 10**9
    rows, columns = [5, 7, n - 1, 5], [3, 3, 3, n - 2]
    db["s"] = scipy.sparse.coo_array(([-2.0, 4, 4, 1], (rows, columns)), (n, n))
    s = db["s"]
    same(s.sort(0)[[0, 1, -3, -2, -1], 3], [-2.0, 0, 0, 4, 4])
    assert s.sort(0).count_nonzero() == 4
    assert s.median() == 0 and s.median(0).count_nonzero() == 0
    same(s.quantile([0, 1], 0).sum(1), [-2.0, 5])
    values, counts = s.unique(return_counts=True)
    same(values, [-2.0, 0, 1, 4])
    same(counts, [1, n * n - 4, 1, 2])
    zeros = (2 + n - 2) / 2
    same(s.rankdata(axis=0)[4:8, 2:4], [[(n + 1) / 2, r] for r in (zeros, 1, zeros, n - 0.5)])
    assert s[:, 3].rankdata().sum() == n * (n + 1) / 2
    same(s.topk(2, 0).sum(1), [5.0, 4])
    assert s.isin([4, 1]).sum() == 3 and s.digitize([0.5]).sum() == 3


def test_a_few_values_are_found_without_reading_the_vector(db):
    found = db.query("searchsorted(arange(10**15) // 2, [7, 10**14, -1, 10**15], side='right')")
    same(found, [16, 2 * 10**14 + 2, 0, 10**15])


def test_text(db):
    words = ["pear", "fig", None, "Émile", "apple", "fig", "", "Zoe"]
    db["w"] = np.array(words, object)
    w, present = db["w"], sorted(word for word in words if word is not None)

    def listed(tensor):
        return [word if isinstance(word, str) else None for word in np.asarray(tensor).tolist()]

    assert listed(w.sort()) == [*present, None]
    assert listed(w.sort(descending=True)) == [*present[::-1], None]
    assert listed(w[w.argsort()]) == [*present, None]
    values, index, inverse, counts = w.unique(True, True, True)
    distinct = [*sorted(set(present)), None]
    assert listed(values) == distinct and listed(w[1:2].unique()) == ["fig"]
    same(index, [words.index(word) for word in distinct])
    same(inverse, [distinct.index(word) for word in words])
    same(counts, [words.count(word) for word in distinct])
    same(w.isin(["fig", "kiwi", "Zoe"]), [word in ("fig", "Zoe") for word in words])
    same(w.isin([]), [False] * len(words))
    same(w.sort().searchsorted(["fig", "kiwi"]), np.searchsorted(present, ["fig", "kiwi"]))
    same(
        w[3:].rankdata("min"),
        scipy.stats.rankdata(np.unique(words[3:], False, True)[1], "min") * 1.0,
    )
    sizes = db.call("categorical", np.array(["S", "L", "M", "S"]), ["S", "M", "L"], True)
    assert listed(sizes.sort()) == ["S", "S", "M", "L"]
    assert listed(sizes.unique()) == ["S", "M", "L"]
    assert sizes.sort().searchsorted("L") == 3


def test_numpy_dispatches_to_the_library(db):
    db["a"] = a = sample((6, 5))
    for call in [
        lambda x: np.sort(x, 0, kind="stable"),
        lambda x: np.argsort(x, stable=True),
        lambda x: np.nanmedian(x, axis=1),
        lambda x: np.percentile(x, [10, 90], 0, method="nearest", keepdims=True),
        lambda x: np.unique(x, return_counts=True)[1],
        lambda x: np.isin(x, [1, 2], invert=True),
        lambda x: np.digitize(x, [0, 5]),
        lambda x: np.searchsorted([0, 5], x, side="right"),
    ]:
        same(call(db["a"]), call(a))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("quantile(a, 1.5)", "from 0 to 1, not 1.5"),
        ("nanpercentile(a, [5, nan])", "from 0 to 100, not nan"),
        ("a.coarsen(1).quantile([[0.5]])", r"q is a number or a vector"),
        ("quantile(a, 0.5, method='near')", "no method 'near'; there are linear, "),
        ("quantile(int8(a[:0]), 0.5, method='lower')", "no quantile of nothing"),
        ("median(a, axis=2)", "axis 2"),
        ("median(['x', 'y'])", "median is not defined for"),
        ("sort(a * 1j)", "sort needs an order"),
        ("rankdata(a, 'mean')", "no method 'mean'"),
        ("searchsorted(a, 1)", r"vector, not in shape \(2, 3\)"),
        ("searchsorted(a[0], 1, side='up')", "no side 'up'; there are left and right"),
        ("digitize(a, [1, 3, 2])", "ascend or descend"),
        ("isin(a, ['x'])", "isin cannot compare"),
    ],
)
def test_bad_arguments_are_named(db, text, message):
    db["a"] = np.ones((2, 3))
    with pytest.raises(tensordb.Error, match=message):
        db.query(text).compute()


@pytest.mark.parametrize("ascending", [True, False])
def test_sortby_is_xarray_s(db, ascending):
    xr = pytest.importorskip("xarray")
    coords = {"lat": [3.0, -1, 2, 0], "lon": [20, 10, 30], "kind": ("lat", [1, 0, 1, 0])}
    coords["gappy"] = "lat", [1, np.nan, 2, np.nan]
    v = xr.DataArray(np.arange(12).reshape(4, 3) % 5, coords, ("lat", "lon"), "v")
    tensordb.xarray.store(v, db)
    x = db["v"]
    for by in "lon", "kind", "gappy", ["kind", "gappy"], ["kind", "lat"], ["lon", "lat"]:
        ours, expected = x.sortby(by, ascending), v.sortby(by, ascending)
        np.testing.assert_array_equal(ours, expected)
        for dim in v.dims:
            np.testing.assert_array_equal(ours.coords[dim], expected[dim])
    np.testing.assert_array_equal(
        db.query(f"v.sortby(v[1], ascending={ascending})"), v.sortby(v[1], ascending)
    )
    for key, complaint in (x, "takes vectors"), (x[0, :2], "not fit"), (x[0, ::-1], "other labels"):
        with pytest.raises(tensordb.Error, match=complaint):
            x.sortby(key)
