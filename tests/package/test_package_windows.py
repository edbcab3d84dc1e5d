"""Rolling windows, scans and the functions that move cells, beside xarray, pandas and NumPy."""

import numpy as np
import pandas as pd
import pytest
import tensordb
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DIMS = ("time", "lat", "lon")


def with_gaps(shape, share=0.1, dtype="f8"):
    draw = np.random.default_rng(0)
    return np.where(draw.random(shape) < share, np.nan, draw.normal(size=shape)).astype(dtype)


@pytest.fixture
def cube(db):
    """As a tensor and as a DataArray."""
    coords = {"time": np.arange(20) * 10, "lat": [0, 1, 3, 4, 8.0], "lon": np.arange(6) * 60}
    array = xr.DataArray(with_gaps((20, 5, 6)), coords, DIMS)
    with db.write() as tx:
        for name, values in {**array.coords, "a": array}.items():
            tx[name] = values.values
            tx[name].dims = values.dims
    return db["a"], array


def assert_same(tensor, array):
    assert_allclose(np.asarray(tensor), array.values, atol=1e-12)
    assert tensor.dims == array.dims
    for dim in array.dims:
        assert_array_equal(tensor.coords[dim], array.coords[dim])


# ---- Rolling ----


@pytest.mark.parametrize("name", "sum mean var std min max median prod count".split())
@pytest.mark.parametrize(
    "options",
    [
        {"time": 4},
        {"time": 4, "center": True, "min_periods": 2},
        {"lon": 5, "center": True, "min_periods": 1},
        {"lat": 2, "lon": 3, "min_periods": 4, "center": True},
    ],
)
def test_the_nan_forms_are_xarrays(cube, name, options):
    a, array = cube
    own = name if name == "count" else "nan" + name
    assert_same(getattr(a.rolling(**options), own)(), getattr(array.rolling(**options), name)())


def test_positions_and_options(db, cube):
    a, array = cube
    assert_same(a.rolling(time=5).nanargmax(), array.rolling(time=5).argmax())
    assert_same(a.rolling(5, axis=0).nanstd(ddof=1), array.rolling(time=5).std(ddof=1))
    mixed = array.rolling(lat=3, lon=3, center={"lat": True}, min_periods=1).mean()
    assert_same(a.rolling((3, 3), (1, 2), 1, (True, False)).nanmean(), mixed)
    query = "a.rolling(lat=3, lon=3, center={'lat': True}, min_periods=1).nanmean()"
    assert_same(db.query(query), mixed)


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "midpoint", "hazen"])
def test_quantiles(cube, method):
    a, array = cube
    got = a.rolling(time=6, min_periods=1).nanpercentile([10, 75], method=method)
    padded = np.pad(array.values, [(5, 0), (0, 0), (0, 0)], constant_values=np.nan)
    windows = sliding_window_view(padded, 6, 0)[:, :2, :2]
    assert_allclose(got[..., :2, :2], np.nanpercentile(windows, [10, 75], -1, method=method))
    assert got.dims == ("quantile", *DIMS)


def hard_to_rank(rows, dtype):
    """A lane for each way in which numbers may crowd together, lie apart or be missing."""
    draw = np.random.default_rng(0)
    steps, noise, limits = np.arange(rows), draw.normal(size=rows), np.finfo(dtype)
    lanes = [
        noise,
        steps,
        -steps,
        steps % 2,
        steps * (-1) ** steps,
        np.zeros(rows),
        np.full(rows, np.nan),
        np.maximum(noise, 0) ** 9,
        draw.choice([-np.inf, -1, -0.0, 0, limits.smallest_subnormal, np.inf], rows),
        np.where(steps % 97, 1 + draw.integers(0, 999, rows) * limits.eps, limits.max),
        np.sign(noise) * 2.0 ** draw.integers(limits.minexp, limits.maxexp, rows),
        np.where(draw.random(rows) < 0.4, np.nan, noise),
        np.where(steps % 1500 < 700, np.nan, noise),
    ]
    return np.stack(lanes + lanes[:6], axis=1).astype(dtype)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", [2, 31, 64, 257, 700])
@pytest.mark.parametrize(("q", "method"), [(0, "lower"), (0.5, "higher"), (1, "nearest")])
def test_quantiles_pick_the_very_cell(db, dtype, length, q, method):
    db["a"] = values = hard_to_rank(1600, dtype)
    db["turned"] = values.T.copy()
    padded = np.pad(values, [(length - 1, 0), (0, 0)], constant_values=np.nan)
    windows = np.sort(sliding_window_view(padded, length, 0))
    counts = (~np.isnan(windows)).sum(-1, keepdims=True)
    places = np.ceil((counts - 1) * q).astype(int)
    expected = np.take_along_axis(windows, places, -1)[..., 0]
    got = db["a"].rolling(length, 0, min_periods=1).nanquantile(q, method=method).compute()
    assert_array_equal(got, expected)
    assert not np.signbit(got[got == 0]).any()
    full = db["turned"].rolling(length, 1).quantile(q, method=method).compute()
    assert_array_equal(full.T, np.where(counts[..., 0] == length, expected, np.nan))


@pytest.mark.parametrize("length", [30, 300, 20_000])
def test_medians_between_ranks_that_lie_far_apart(db, length):
    steps = np.arange(100_000.0)
    db["a"] = values = np.stack([steps * (-1) ** steps, steps % 2, np.sin(steps)], axis=1)
    expected = pd.DataFrame(values).rolling(length, min_periods=1).median()
    got = db["a"].rolling(length, 0, min_periods=1).median().compute()
    assert_allclose(got, expected, atol=1e-15)


@pytest.mark.parametrize(
    ("shape", "axis", "chunks", "memory"),
    [
        ((700, 40), 0, (8, 20), 1 << 18),
        ((24, 700), 1, (12, 16), 1 << 18),
        ((700, 3), 0, (50, 3), 1 << 16),
        ((40_000,), 0, None, 0),
    ],
)
@pytest.mark.parametrize("length", [3, 30, 301, 1000, 7001])
def test_windows_longer_than_chunks_tiles_and_the_axis(
    tmp_path, shape, axis, chunks, memory, length
):
    values = with_gaps(shape, dtype="f4")
    frame = pd.DataFrame(np.moveaxis(values, axis, 0).astype("f8"))
    theirs = frame.rolling(length, min_periods=2, center=length == 301)
    with tensordb.open(tmp_path / "x.tdb", memory=memory or None) as db:
        db.store("a", values, chunks=chunks)
        ours = db["a"].rolling(length, axis, min_periods=2, center=length == 301)
        for name in "mean", "min", "var", "median":
            options = {"ddof": 1} if name == "var" else {}
            got = np.moveaxis(getattr(ours, "nan" + name)(**options).compute(), axis, 0)
            assert_allclose(got.reshape(frame.shape), getattr(theirs, name)(), atol=1e-6, rtol=1e-6)
        whole = db["a"].rolling(length, axis, min_periods=1).nanargmax().compute()
    lane = np.moveaxis(values, axis, -1).reshape(-1, shape[axis])[-1]
    for end in 3, shape[axis] // 2, shape[axis] - 1:
        start = max(end + 1 - length, 0)
        place = start + np.nanargmax(lane[start : end + 1]) - (end + 1 - length)
        assert np.moveaxis(whole, axis, -1).reshape(-1, shape[axis])[-1, end] == place


def test_long_windows_along_two_axes(tmp_path):
    values = with_gaps((100, 110))
    with tensordb.open(tmp_path / "x.tdb", memory=1 << 19) as db:
        db.store("a", values, chunks=(4, 4))
        windows = db["a"].rolling((70, 80), min_periods=1)
        variance, place = windows.nanvar().compute(), windows.nanargmin().compute()
    for i, j in (69, 79), (80, 109), (99, 93):
        block = values[i - 69 : i + 1, j - 79 : j + 1]
        assert variance[i, j] == pytest.approx(np.nanvar(block))
        assert place[i, j] == np.nanargmin(block)


@pytest.mark.parametrize("length", [5, 4000])
def test_a_cell_affects_only_its_own_windows(db, length):
    values = np.full(20_000, 0.5)
    values[[100, 9000, 9001]] = np.inf, 1e300, np.nan
    db["a"] = values
    sums = db["a"].rolling(length).sum().compute()
    touched = pd.Series(values != 0.5).rolling(length).sum() != 0
    assert (sums[~touched] == length / 2).all()
    assert sums[99 + length] == np.inf and sums[9000] == 1e300 and np.isnan(sums[9001])


def test_a_variance_survives_a_large_mean(db):
    noise = np.random.default_rng(0).normal(size=(500, 20))
    db["a"] = noise + 1e9
    expected = sliding_window_view(noise, 50, 0).var(-1)
    assert_allclose(db["a"].rolling(50).var()[49:], expected, rtol=1e-6)


def test_bits_depend_on_neither_threads_nor_slices(tmp_path):
    values, results = with_gaps((3000, 70)), []
    for threads in 1, 3:
        with tensordb.open(tmp_path / f"{threads}.tdb", threads=threads, memory=1 << 22) as db:
            db["a"] = values
            short, long = (db["a"].rolling(n, min_periods=1).nanmean() for n in (30, 1500))
            results.append([short.compute(), long.compute()])
            assert_array_equal(short[2901:17:-7, 3], results[-1][0][2901:17:-7, 3])
    assert_array_equal(*results)


def test_complex_numbers_and_text(db):
    values = with_gaps(30) + 1j * with_gaps(30, 0)[::-1]
    db["z"], db["t"] = values, np.array(["a", None, None, "b", None], object)
    windows = sliding_window_view(values, 4)
    for name in "sum", "nanmean", "std", "nanvar":
        got = getattr(db["z"].rolling(4, min_periods=1), name)()
        assert_allclose(got[3:], getattr(np, name)(windows, -1), atol=1e-12)
    assert_allclose(
        db["z"].ffill(0, 1)[1:], np.where(np.isnan(values[1:]), values[:-1], values[1:])
    )
    assert_allclose(np.nancumprod(db["z"]), np.nancumprod(values))
    assert db["t"].rolling(2, min_periods=0).count().tolist() == [1, 1, 0, 1, 1]
    assert db["t"].ffill(limit=1).tolist() == ["a", "a", None, "b", "b"]
    assert db["t"].shift(1).tolist() == [None, "a", None, None, "b"]
    assert np.pad(db["t"][:1], 1, constant_values="c").tolist() == ["c", "a", "c"]
    assert sliding_window_view(db["t"], 2)[2].tolist() == [None, "b"]


# ---- Scans and moves ----


def test_scans_and_shifts_are_xarrays(cube):
    a, array = cube
    assert_same(a.shift(time=2, lon=-1), array.shift(time=2, lon=-1))
    assert_same(a.roll(lon=2), array.roll(lon=2, roll_coords=True))
    assert_same(a.nancumsum("time"), array.cumsum("time"))
    assert_same(a.nancumprod("lon"), array.cumprod("lon"))
    assert_same(a.gradient(a.coords["lat"], axis="lat"), array.differentiate("lat"))
    frame = pd.DataFrame(array.values.reshape(20, -1))
    for limit in None, 1:
        assert_array_equal(a.ffill("time", limit).reshape(20, -1), frame.ffill(limit=limit))
        assert_array_equal(a.bfill("time", limit).reshape(20, -1), frame.bfill(limit=limit))
    assert_array_equal(a.bfill("time").coords["time"], array.time)


def test_a_product_that_has_reached_zero_does_not_overflow(tmp_path):
    values = np.full(5000, 1e200)
    values[0] = 0
    with tensordb.open(tmp_path / "x.tdb", memory=1 << 16) as db:
        db.store("a", values, chunks=(64,))
        assert not db["a"].cumprod().any()


def test_labels_move_with_their_values_or_go(cube):
    a, array = cube
    assert_same(a.repeat(2, "lat"), array.isel(lat=np.repeat(range(5), 2)))
    assert_same(a.repeat([1, 0, 2, 0, 3], "lat"), array.isel(lat=[0, 2, 2, 4, 4, 4]))
    assert_same(a.delete([0, 3], "lon"), array.drop_isel(lon=[0, 3]))
    assert_same(a.delete(list(range(5, 10)) * 8, "time"), array.drop_isel(time=range(5, 10)))
    for result in (
        a.pad(time=1, mode="wrap")[:-2],
        a.diff(axis="time", prepend=0),
        sliding_window_view(a, 3, 0),
        a.roll(7),
    ):
        assert result.dims[0] == "time" and "time" not in result.coords
    assert_array_equal(a.pad(time=1).coords["lat"], array.lat)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.pad(x, ((1, 2), (0, 9)), "reflect"),
        lambda x: np.pad(x, (2, 1), constant_values=((1, 2), (3, 4))),
        lambda x: np.pad(x, 2, "mean"),
        lambda x: np.pad(x, 1, "maximum"),
        lambda x: np.roll(x, (1, -2), (0, 1)),
        lambda x: np.repeat(x, 3),
        lambda x: np.delete(x, slice(None, None, 2), 1),
        lambda x: np.tril(x, -1) - np.triu(x, 1),
        lambda x: np.diff(x, 2, 0, prepend=0, append=x[:1]),
        lambda x: np.gradient(x, 2, [0, 1, 3, 4, 8], edge_order=2)[1],
        lambda x: np.gradient(x[0]),
        lambda x: np.meshgrid(x[0], x[:, 0], [1, 2])[0],
        lambda x: sliding_window_view(x, (2, 3))[::2],
        lambda x: np.cumprod(x, 1) + np.multiply.accumulate(x),
    ],
)
def test_numpys_functions_stay_lazy(db, function):
    db["a"] = values = np.random.default_rng(0).integers(-9, 9, (4, 5))
    got, expected = function(db["a"]), function(values)
    assert isinstance(got, tensordb.Tensor) and got.dtype == expected.dtype
    assert_allclose(got, expected, atol=1e-13)


def test_numpy_does_the_other_kinds_of_pad(db):
    db["a"] = values = np.arange(5.0)
    for options in {"mode": "linear_ramp"}, {"mode": "reflect", "reflect_type": "odd"}:
        assert_array_equal(np.pad(db["a"], 2, **options), np.pad(values, 2, **options))


LENGTH = 2**30


@pytest.mark.parametrize(
    ("text", "total"),
    [
        ("s.rolling(4, axis=0, min_periods=1).sum()", 4 * (3 + 5) + 2 * 7),
        ("s.rolling((2, 3), min_periods=1).max()", 6 * (3 + 5 + 7)),
        ("s.rolling(2, axis=1, min_periods=1, center=True).median()", 3 + 5 + 7),
        ("s[:9].rolling(30, axis=1).mean()", 3 / 3),
        ("s[9].rolling(2).var()", 2 * 2.5**2),
        ("sliding_window_view(s, 3, axis=1)", 3 * (3 + 5 + 7)),
        ("cumprod(s[:, 9:], axis=1)", 3),
        ("cumsum(s[:, :200], axis=1)", 3 * 191 + 5 * 101 + 7 * 150),
        ("ffill(s, 1) + bfill(s, 0, limit=3)", 2 * (3 + 5 + 7)),
        ("pad(s, 5) + pad(s, 5, 'wrap') - pad(s, 5, 'edge')", 3 + 5 + 2 * 7),
        ("roll(s, (7, -20), (0, 1)) + shift(s, 2, 0, 0)", 2 * (3 + 5) + 7),
        ("repeat(s, 2, 0)", 2 * (3 + 5 + 7)),
        ("delete(s, arange(6, 60), 0)", 3 + 7),
        ("tril(s) + 2 * triu(s)", 7 + 2 * (3 + 5)),
        ("abs(diff(s))", 2 * (3 + 5 + 7)),
        ("abs(gradient(s, axis=1))", 3 + 5 + 7),
    ],
)
def test_work_follows_the_entries(db, text, total):
    db.exec(f"""
        create("s", ({LENGTH}, {LENGTH}), sparse=True)
        s[[5, 9, -2], [9, 99, 50]] = [3, 5, 7]
    """)
    result = db.query(text)
    assert result.sparse
    assert result.nansum().item() == pytest.approx(total)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a.rolling(time=0).mean()", "window is from 1"),
        ("a.rolling(depth=3).mean()", "no dimension 'depth'"),
        ("a.rolling(time=3, min_periods=4).mean()", "min_periods is 4"),
        ("a.rolling(time=3, min_periods=-1).mean()", "'min_periods' of rolling"),
        ("a.rolling((2, 2), axis=(0, 0)).mean()", "axis 0"),
        ("a.rolling().mean()", "'window' of rolling"),
        ("a.rolling(time=3).mean(axis=1)", "takes no axis"),
        ("a.rolling(time=3).sum(dtype=int32)", "cannot be int32"),
        ("a.rolling(time=3).quantile(2)", "from 0 to 1, not 2"),
        ("a.rolling(time=3).quantile(0.5, method='best')", "best"),
        ("(a * 1j).rolling(time=3).max()", "no rolling max of complex"),
        ("a.rolling(time=3) + 1", "until it is reduced"),
        ("ffill(a, 0, -1)", "limit"),
        ("pad(a, -1)", "pad_width"),
        ("pad(a, [1, 2, 3])", "'pad_width' of pad"),
        ("pad(a, 1, 'mirror')", "not 'mirror'"),
        ("pad(a[:0], 1, 'edge')", "axis 0 is empty"),
        ("repeat(a, -1)", "repeats cannot be negative"),
        ("repeat(a, [1, 2], 0)", "repeats of shape"),
        ("delete(a, 20, 0)", "20"),
        ("delete(a, [0.5], 0)", "must be integers"),
        ("diff(a, -1)", "n of diff"),
        ("gradient(a[:1])", "needs 2 cells"),
        ("gradient(a, [1, 2], axis=0)", "coordinates of shape"),
        ("sliding_window_view(a, 21, 0)", "window of 21"),
        ("meshgrid(a[0, 0], indexing='yx')", "indexing"),
    ],
)
def test_bad_arguments_are_named(db, cube, text, words):
    with pytest.raises(tensordb.Error, match=words):
        db.query(text)


@pytest.mark.parametrize("name", ["mean", "sum", "count"])
@pytest.mark.parametrize("least", [1, 5])
def test_sums_over_several_axes_of_a_sparse_tensor_stay_sparse(db, name, least):
    values = np.random.default_rng(0).choice([0, 0, 0, 1.5, 2, np.nan], (14, 15))
    values[3:8, 3:8], values[10, 10] = np.nan, np.inf
    db["s"] = db.call("tosparse", values)
    windows = db["s"].rolling((3, 3), axis=(0, 1), min_periods=least, center=True)
    got = getattr(windows, name if name == "count" else "nan" + name)()
    blocks = np.lib.stride_tricks.sliding_window_view(
        np.pad(values, 1, constant_values=np.nan), (3, 3)
    )
    counts, sums = (blocks == blocks).sum(axis=(2, 3)), np.nansum(blocks, axis=(2, 3))
    expected = {"mean": sums / np.maximum(counts, 1), "sum": sums, "count": counts}[name]
    assert got.sparse
    np.testing.assert_allclose(got, np.where(counts < least, np.nan, expected))


def test_the_mean_of_a_sparse_block_of_nan_is_nan(db):
    values = np.zeros((3, 4), "f4")
    values[0, 0] = np.nan
    windows = db.store("a", values, sparse=True).rolling((2, 3), axis=(0, 1), min_periods=0)
    np.testing.assert_array_equal(windows.nanmean().todense(), values)


def test_one_computed_cell_is_not_taken_for_a_window(db):
    cell = db.store("a", np.array(3)).reshape(1).astype("f4")
    assert_array_equal(np.median(cell, axis=0, keepdims=True), [3])
