"""NumPy's keyword arguments to the analyses, on dense and sparse operands."""

import datetime
import pickle

import numpy as np
import pytest
import scipy.sparse
import tensordb
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=[False, True], ids=["dense", "sparse"])
def put(request, tmp_path):
    with tensordb.open(tmp_path / "x.tdb", memory=1 << 18) as db:

        def store(values):
            db["x"] = db.call("tosparse", values) if request.param else values
            return db["x"]

        yield store


def mostly_zeros(shape, dtype="f8", seed=0):
    draw = np.random.default_rng(seed)
    return (draw.integers(1, 40, shape) * (draw.random(shape) < 0.6)).astype(dtype)


def assert_same(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        assert isinstance(ours, tensordb.Tensor)
        assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9, strict=True)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
@pytest.mark.parametrize(
    "options",
    [
        {"mode": "maximum", "stat_length": 2},
        {"mode": "mean", "stat_length": ((1, 3), (2, 50))},
        {"mode": "median"},
        {"mode": "linear_ramp"},
        {"mode": "linear_ramp", "end_values": (5, -3)},
        {"mode": "reflect", "reflect_type": "odd"},
        {"mode": "symmetric", "reflect_type": "odd"},
        {"mode": "symmetric", "reflect_type": "even"},
    ],
    ids=str,
)
def test_every_mode_of_pad(put, options, dtype):
    x = put(values := mostly_zeros((4, 3), dtype))
    widths = 2, ((0, 1), (4, 2)), (16, 32)
    assert_same(
        [np.pad(x, width, **options) for width in widths],
        [np.pad(values, width, **options) for width in widths],
    )


def test_an_odd_reflection_reads_only_the_cells_that_it_shows(put):
    values = np.array([1, 0, 4, np.nan])
    options = {"pad_width": (2, 0), "mode": "reflect", "reflect_type": "odd"}
    assert_array_equal(put(values).pad(**options), np.pad(values, **options))


@pytest.mark.parametrize("shape", [(40, 3), (9, 2, 2), (30,), (5, 1), (3, 13), (0, 2), (3, 0)])
@pytest.mark.parametrize("missing", [False, True])
def test_unique_slices(put, shape, missing):
    values = np.random.default_rng(1).choice([0, 0, 0, 0, 2, -1, np.nan if missing else 0], shape)
    x = put(values)
    for axis in None, 0, -1:
        for equal_nan in True, False:
            options = {"axis": axis, "equal_nan": equal_nan}
            assert_same(
                np.unique(x, True, True, True, **options),
                np.unique(values, True, True, True, **options),
            )


def test_unique_rows_of_text_and_of_a_huge_matrix(db):
    db["words"] = np.array([["b", "a"], ["a", "z"], ["b", "a"]])
    assert db["words"].unique(axis=0).tolist() == [["a", "z"], ["b", "a"]]
    db["s"] = scipy.sparse.coo_array(([1, 1, -2], ([0, 7, 9], [5, 5, 10**11])), (1000, 10**12))
    _, firsts, counts = db["s"].unique(axis=0, return_index=True, return_counts=True)
    assert (firsts.tolist(), counts.tolist()) == ([9, 1, 0], [1, 997, 2])


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_weighted_covariances(put, dtype):
    values = mostly_zeros((50, 4), dtype) * (1 + 2j if dtype == "c16" else 1)
    values[:, 1] += 1e9
    x, counts, weights = put(values), np.arange(50) % 4, np.linspace(0, 3, 50)
    for options in (
        {"fweights": counts},
        {"aweights": weights},
        {"fweights": counts, "aweights": weights, "ddof": 2},
        {"aweights": weights, "bias": True},
    ):
        assert_same([np.cov(x.T, **options)], [np.cov(values.T, **options)])


def test_the_other_keywords(put):
    x = put(values := mostly_zeros((6, 5), "u1"))
    for call in (
        lambda f, x: f.sort(x, 0, kind="stable"),
        lambda f, x: f.argsort(x, axis=0, kind="mergesort", order=None),
        lambda f, x: f.median(x, axis=0, out=None, overwrite_input=False),
        lambda f, x: f.percentile(x, [[10, 20], [50, 90]], axis=1, keepdims=True),
        lambda f, x: f.isin(x, [0, 7], kind="sort"),
        lambda f, x: f.histogram(x, 4, density=None)[0],
        lambda f, x: f.diff(x, axis=0, prepend=0),
        lambda f, x: f.corrcoef(x, dtype="float32"),
        lambda f, x: f.pad(x > 20, 1, "mean"),
    ):
        assert_same([call(tensordb, x)], [call(np, values)])
    assert_array_equal(x.pad({1: (1, 2)}), np.pad(values, ((0, 0), (1, 2))))
    assert_array_equal(x.isin({0, 7}), np.isin(values, [0, 7]))
    assert_array_equal(x.sum(dim=1), values.sum(axis=1))


@pytest.mark.parametrize("dim", ["time", "axis", "window", "length", "x", "by"])
def test_a_dict_names_dimensions_whatever_they_are_called(db, dim):
    values = np.arange(24.0).reshape(4, 6)
    x = db.store("a", values, dims=("row", dim))
    pairs = values.reshape(4, 3, 2).sum(axis=2)
    assert_array_equal(x.coarsen({dim: 2}).sum(), pairs)
    assert_array_equal(x.rolling({dim: 2}).sum()[:, 1::2], pairs)
    assert_array_equal(x.rolling(3, dim, center={dim: True}).mean()[:, 1:-1], values[:, 1:-1])
    assert_array_equal(x.roll({dim: 1}), np.roll(values, 1, 1))
    assert_array_equal(x.shift({dim: 1})[:, 1:], values[:, :-1])
    assert_array_equal(x.pad({dim: (1, 2)}), np.pad(values, ((0, 0), (1, 2))))
    assert_array_equal(x.delete(slice(1, None, 2), dim), values[:, ::2])
    assert x.rename_dims({dim: "t"}).dims == ("row", "t")
    with pytest.raises(tensordb.DTypeError, match="keys"):
        x.coarsen({1: 2})


def test_tensors_in_dicts_and_lists_are_fixed_and_pickle(db):
    x, rows = db.store("a", np.arange(6).reshape(3, 2), dims=("i", "j")), db.store("rows", [2, 0])
    picked, joined = tensordb.isel(x, {"i": rows}), tensordb.stack([rows, rows + 1])
    rows[0] = 1
    tensordb.isel(x, {"i": 2})[...] = -1
    for copy in lambda value: value, lambda value: pickle.loads(pickle.dumps(value)):
        assert copy(picked).tolist() == [[4, 5], [0, 1]]
        assert copy(joined).tolist() == [[2, 0], [3, 1]]
    assert x.tolist() == [[0, 1], [2, 3], [-1, -1]]


def test_selection_is_the_same_as_a_function_and_a_method(db):
    db.store("time", [0, 1, 2], dims="time", attrs={"units": "days since 2001-01-01"})
    x, day = db.store("a", [5, 6, 7], dims="time"), datetime.date(2001, 1, 2)
    assert tensordb.sel(x, time=day) == x.sel(indexers={"time": day}) == x.sel(time=day) == 6
    with pytest.raises(tensordb.DTypeError, match="one dict"):
        x.isel({"time": 0}, time=1)
    with pytest.raises(tensordb.InvalidError, match="step"):
        x.sel(time=slice(None, day, 0))
    with pytest.raises(tensordb.NotFoundError, match="no dimension 'tim'"):
        x.rolling(time=3, center={"tim": True})
    db.exec("assert slice(1, 2) == slice(1, 2); assert slice(1) != slice(2)")


def test_a_raster_of_the_dataset_is_found_under_a_keyword_or_with_its_axes(db):
    values, zones = np.arange(12.0).reshape(2, 2, 3), np.array([[0, 1, 1], [0, 0, 1]])
    x = db.store("a", values, dims=("t", "lat", "lon"))
    db.store("region", zones, dims=("lat", "lon"))
    sums = np.stack([values[:, zones == zone].sum(axis=1) for zone in (0, 1)], axis=1)
    assert x.groupby(zone="region").sum().dims == ("t", "zone")
    for groups in x.groupby(zone="region"), x.groupby("region", (1, 2)), x.groupby("region", 1):
        assert_array_equal(groups.sum(), sums)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pad(x, 1, 'edge', stat_length=2)", "no stat_length in mode 'edge'"),
        ("pad(x, 1, end_values=2)", "no end_values in mode 'constant'"),
        ("pad(x, 1, 'mean', stat_length=0)", "stat_length is at least 1"),
        ("pad(x, 1, 'reflect', reflect_type='flat')", "'even' or 'odd'"),
        ("cov(x, fweights=[1, 2])", "there are 3 observations"),
        ("cov(x, fweights=[1, 2, 0.5])", "fweights are whole"),
        ("cov(x, aweights=[1, -2, 1])", "weight -2"),
        ("sort(x, kind='descending')", "kind"),
        ("sort(x, order='descending')", "descending=True"),
        ("unique(x, axis=2)", "axis 2"),
        ("sliding_window_view(x, 2, 0, writeable=True)", "writeable"),
        ("x.rolling(2).percentile(150)", "to 100, not 150"),
        ("x.groupby([0, 1]).percentile(150)", "to 100, not 150"),
    ],
)
def test_bad_keywords_are_named(db, text, message):
    db["x"] = np.ones((2, 3))
    with pytest.raises(tensordb.Error, match=message):
        db.query(text).compute()
