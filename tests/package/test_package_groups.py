"""groupby, resample, coarsen and histograms, against xarray, pandas and NumPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import tensordb
import tensordb.xarray
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SKIPPING = "sum prod mean var std min max median".split()


def make_cube(times, shape=(6, 10), seed=0):
    draw = np.random.default_rng(seed)
    values = draw.normal(1, 0.1, (len(times), *shape))
    values[draw.random(values.shape) < 0.01] = np.nan
    values[:, 0, :3] = np.nan
    lat, lon = np.linspace(50, -50, shape[0]), np.arange(shape[1]) * 2.5
    return xr.DataArray(values, {"time": times, "lat": lat, "lon": lon}, name="t")


def stored(path, cube, chunks=None, **options):
    tensordb.xarray.store(cube.to_dataset(), path)
    db = tensordb.open(path, **options)
    if chunks:
        db["t"].rechunk(chunks)
    return db


@pytest.fixture(scope="module")
def cube():
    return make_cube(pd.date_range("2003-11-20", periods=800))


@pytest.fixture(scope="module", params=[0, 1 << 17], ids=["default budget", "small budget"])
def t(request, cube, tmp_path_factory):
    path = tmp_path_factory.mktemp("groups") / "cube.tdb"
    with stored(path, cube, (8, 4, 10), memory=request.param or None) as db:
        yield db["t"]


def assert_same(got, expected):
    """Values, names and labels."""
    assert got.dims == expected.dims
    assert_allclose(np.asarray(got), expected.values, rtol=1e-10, atol=1e-12)
    for dim in got.dims:
        if expected[dim].dtype.kind in "fi":
            assert_allclose(np.asarray(got.coords[dim]), expected[dim].values)


def dates_of(x):
    dates = x.coords["time"].dt
    days = zip(dates.year.tolist(), dates.month.tolist(), dates.day.tolist())
    return ["{}-{:02}-{:02}".format(*day) for day in days]


def by_month(cube, name):
    """At each day, a statistic of its month."""
    rows = pd.DataFrame(cube.values.reshape(len(cube), -1), cube.time.values)
    return rows.resample("MS").transform(name).to_numpy().reshape(cube.shape)


@pytest.mark.parametrize("name", SKIPPING)
def test_every_reduction_by_month(t, cube, name):
    ours, theirs = t.groupby("time.month"), getattr(cube.groupby("time.month"), name)
    assert_same(getattr(ours, name)(), theirs(skipna=False))
    assert_same(getattr(ours, "nan" + name)(), theirs(skipna=True))


def test_counts_options_and_other_axes(t, cube):
    ours, theirs = t.groupby("time.month"), cube.groupby("time.month")
    assert_same(ours.count(), theirs.count())
    assert_same(ours.nanstd(ddof=1), theirs.std(ddof=1))
    assert_same(ours.nanmean(axis=("lat", "lon")), theirs.mean(...))
    assert_same(ours.nanmedian(axis="lon"), theirs.median(["time", "lon"]))
    assert_same(tensordb.nanmax(tensordb.groupby(t, "time.month")), theirs.max())
    quantiles = theirs.quantile([0.1, 0.9]).transpose("quantile", ...)
    assert_same(ours.nanquantile([0.1, 0.9]), quantiles)
    assert_allclose(ours.nanpercentile(90), quantiles[1])
    assert t.count().item() == cube.count()


def test_percentiles_are_labelled_by_their_q(t):
    for cells in t.groupby("time.month"), t.coarsen(lat=2), t.rolling(time=3), t:
        assert cells.nanpercentile([10, 90]).coords["quantile"].tolist() == [10, 90]


def test_an_index_is_a_position_in_the_tensor(t, cube):
    sea = cube[:, 1:]
    expected = [sea.where(sea.time.dt.month == m).argmax("time") for m in range(1, 13)]
    assert_array_equal(t[:, 1:].groupby("time.month").nanargmax(), expected)


def test_a_climatology_its_parts_and_its_anomalies(t, cube):
    ours, theirs = t.groupby("time.dayofyear"), cube.groupby("time.dayofyear")
    expected = theirs.mean()
    assert_same(ours.nanmean(), expected)
    assert_same(ours.nanmean()[300:20:-7, 2:], expected[300:20:-7, 2:])
    assert_same(ours - ours.nanmean(), theirs - expected)
    assert_same(ours.nanmean() / ours, expected / theirs)
    assert_same((ours - ours.nanmean())[::-9, 1], (theirs - expected)[::-9, 1])
    assert_same(ours > ours.nanmean(axis="lon"), theirs > theirs.mean(["time", "lon"]))


def test_the_other_operand_lines_up_by_label(t, cube):
    months = cube.time.dt.month.values
    climate = cube.groupby("time.month").mean().values
    ours = t.groupby("time.month").nanmean()
    assert_allclose(t[100:150].groupby("time.month") - ours, (cube - climate[months - 1])[100:150])
    partly = np.where(np.isin(months, [2, 5])[:, None, None], cube - climate[months - 1], np.nan)
    assert_allclose(t.groupby("time.month") - ours[[4, 1]], partly)
    assert_allclose(np.arange(1, 13) * t.groupby("time.month"), cube * cube.time.dt.month)


def test_several_sets_of_labels_give_an_axis_each(t, cube):
    expected = cube.groupby(["time.year", "time.month"]).mean().transpose("year", "month", ...)
    both = t.groupby(("time.year", "time.month"))
    assert_same(both.nanmean(), expected)
    assert_allclose(both - both.nanmean(), cube - by_month(cube, "mean"), atol=1e-12)
    north = t.groupby("time.season", north=t.coords["lat"] > 0).nanmedian()
    expected = cube.assign_coords(north=cube.lat > 0).groupby(["time.season", "north"]).median()
    assert_same(north, expected.transpose("season", "north", "lon"))
    assert north.coords["season"].tolist() == ["DJF", "JJA", "MAM", "SON"]


def test_a_raster_of_regions(t, cube):
    raster = np.random.default_rng(1).choice([np.nan, -3, 7, 7, 7, 20], cube.shape[1:])
    regions = xr.DataArray(raster, dims=("lat", "lon"), name="region")
    ours, theirs = t.groupby(region=raster), cube.groupby(regions)
    assert_same(ours.nanmean(), theirs.mean())
    assert_same(ours.nanmedian(), theirs.median())
    expected = np.full(cube.shape, np.nan)
    for label, means in zip([-3, 7, 20], theirs.mean().values.T):
        expected[:, raster == label] = cube.values[:, raster == label] - means[:, None]
    assert_allclose(ours - ours.nanmean(), expected, atol=1e-12)


def test_labels_that_are_stored_beside_the_tensor(tmp_path, cube):
    raster = np.arange(60).reshape(6, 10) // 25
    cube = cube[:5].assign_coords(region=(("lat", "lon"), raster))
    with stored(tmp_path / "x.tdb", cube) as db:
        assert_same(db["t"].groupby("region").nanmax(), cube.groupby("region").max())
        db["highest"] = db["t"].groupby(db["region"]).nanmax()
        assert db["region_group"].tolist() == [0, 1, 2]


def test_labels_line_up_with_the_tensor_by_their_coordinates(tmp_path, cube):
    raster, belts = np.arange(60).reshape(6, 10) // 25, [0, 0, 0, 0, 1, 2]
    cube = cube[:70].assign_coords(region=(("lat", "lon"), raster), belt=("lat", belts))
    with stored(tmp_path / "x.tdb", cube) as db:
        for key in np.s_[:, ::-1], np.s_[::-2, 2:5, 3:], np.s_[:, [4, 0, 5, 1, 3, 2]]:
            ours, theirs = db["t"][key], cube[key]
            assert_same(ours.groupby("region").nanmax(), theirs.groupby("region").max())
            for name in "region", "belt":
                assert_same(ours.groupby({name: db[name]}).nanmax(), theirs.groupby(name).max())
            expected = theirs.groupby("time.month").max()
            for months in db["time"].dt.month, cube.time.dt.month:
                assert_same(ours.groupby(month=months).nanmax(), expected)
        square = db["t"][:, :, :6].groupby(region=db["region"][:, :6].T, axis=("lat", "lon"))
        assert_same(square.nanmax(), cube[:, :, :6].groupby("region").max())
        later, warm = db["t"][1:], db["t"][:-1, 3, 3] > 1
        with pytest.raises(tensordb.Error, match=r"each 'time'.*drop_labels"):
            later.groupby(warm)
        noons = cube.time.dt.month.assign_coords(time=cube.time + np.timedelta64(12, "h"))
        with pytest.raises(tensordb.Error, match="each 'time'"):
            later.groupby(noons)
        expected = cube[1:].groupby(cube.time[1:].copy(data=cube.values[:-1, 3, 3] > 1)).max()
        assert_allclose(later.groupby(warm.drop_labels()).nanmax(), expected)


FREQUENCIES = "D 5D 36h W 2W W-WED MS 5MS QS QS-DEC 2QS-FEB YS YS-JUL ME 2ME QE-NOV YE".split()


@pytest.mark.parametrize("frequency", FREQUENCIES)
def test_resampling_has_the_bins_of_pandas(t, cube, frequency):
    kept = np.r_[3:100, 240:800]
    series = cube[kept, 3, 3].to_series().resample(frequency)
    ours = t[:, 3, 3][kept].resample(time=frequency)
    assert_allclose(ours.nanmean(), series.mean())
    assert_array_equal(ours.count(), series.count())
    assert pd.to_datetime(dates_of(ours.max())).tolist() == series.max().index.floor("D").tolist()


@pytest.mark.parametrize("calendar", ["noleap", "360_day", "all_leap", "julian"])
def test_resampling_in_other_calendars(tmp_path, calendar):
    times = xr.date_range("1899-12-27T07:00", periods=300, freq="31h", calendar=calendar)
    cube = make_cube(times, (2, 4))
    with stored(tmp_path / "x.tdb", cube) as db:
        for frequency in "7h", "10D", "MS", "QS-DEC":
            ours, theirs = db["t"].resample(time=frequency), cube.resample(time=frequency)
            assert_same(ours.sum(), theirs.sum(skipna=False))
            db[f"{frequency}/t"] = ours.nanmean()
            with xr.open_dataset(
                db.path, engine=tensordb.xarray.Backend, group=frequency
            ) as written:
                xr.testing.assert_allclose(written.t, theirs.mean())


def test_parts_of_a_resampling_read_only_their_days(t, cube):
    ours, theirs = t.resample(time="MS"), cube.resample(time="MS")
    assert_same(ours.nanvar()[3:9:2], theirs.var()[3:9:2])
    assert_same(ours - ours.nanmin(), cube - by_month(cube, "min"))
    assert "read t[11:42" in ours.mean()[1].explain()


@pytest.mark.parametrize("boundary", ["trim", "pad"])
def test_coarsening(t, cube, boundary):
    for blocks in {"lat": 2, "lon": 5}, {"lon": 3}, {"time": 7, "lat": 4}:
        ours, theirs = t.coarsen(blocks, boundary=boundary), cube.coarsen(blocks, boundary)
        assert_same(ours.nanmean(), theirs.mean())
        assert_same(ours.nanmedian(), theirs.median())
        assert_same(ours.nanmax()[1:, ::-1], theirs.max()[1:, ::-1])
    assert dates_of(t.coarsen(time=5).mean())[:2] == ["2003-11-22", "2003-11-27"]


@pytest.mark.parametrize("memory", [None, 1 << 19])
def test_narrow_blocks_across_chunks(tmp_path, memory):
    x = xr.DataArray(np.random.default_rng(7).normal(size=(10, 70, 101)), dims=("a", "b", "c"))
    with tensordb.open(tmp_path / "x.tdb", memory=memory) as db:
        db.store("x", x.values, chunks=(4, 16, 32))
        for lengths in (1, 2, 2), (1, 3, 5), (3, 1, 4), (4, 7, 32):
            ours = db["x"][:, 1:, 2:].coarsen(lengths, boundary="pad")
            theirs = x[:, 1:, 2:].coarsen(dict(zip(x.dims, lengths)), "pad")
            assert_allclose(ours.var(), theirs.var(), atol=1e-14)
            assert_allclose(ours.min()[:, 2:, 1:], theirs.min()[:, 2:, 1:])


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8", "c8"])
@pytest.mark.parametrize("memory", [None, 1 << 19])
def test_rasters_over_any_number_of_leading_rows(tmp_path, dtype, memory):
    """Long runs, short ones and single cells, with strays, in tiles that the edges cut short."""
    draw = np.random.default_rng(3)
    x = draw.integers(-99, 99, (2, 30, 20, 90)).astype(dtype)
    if dtype != "i2":
        x[draw.random(x.shape) < 0.1] = np.nan
    rows, columns = np.indices((20, 90))
    rasters = (
        rows // 7 * 2 + columns // 50,
        rows // 3 * 30 + columns // 3,
        (rows + columns * 7) % 99,
    )
    with tensordb.open(tmp_path / "x.tdb", memory=memory) as db:
        for depth in (1, 4), (1, 7), (2, 8), (1, 21):
            db.store(name := f"x{depth[1]}", x, chunks=(*depth, 8, 64))
            for raster in rasters:
                raster = np.where(rows == 5, np.nan, raster)
                members = [x[:, 1:, raster == label] for label in np.unique(raster[rows != 5])]
                groups = db[name][:, 1:].groupby(raster, axis=(2, 3))
                for fold in ["nansum", "max"] + ["nanvar", "nanmin"] * (dtype != "c8"):
                    expected = np.stack([getattr(np, fold)(cells, -1) for cells in members], -1)
                    assert_allclose(getattr(groups, fold)(), expected, rtol=1e-5)


def test_long_runs_of_many_groups_in_a_tile(db):
    db["x"] = x = np.random.default_rng(4).normal(size=(4, 2400))
    sums = db["x"].groupby(np.arange(2400) // 30 % 40, axis=1).sum()
    assert_allclose(sums, x.reshape(4, 2, 40, 30).sum((1, 3)))


@pytest.mark.parametrize("shape", [(8, 40, 50), (20, 3, 130), (3, 2000, 1)])
def test_every_layout_of_groups_in_a_tile(db, shape):
    """Long runs, ramps, short runs, and cells that are all apart."""
    draw = np.random.default_rng(2)
    db["x"] = x = draw.normal(5, 1, shape).astype("f4")
    for axes in (0,), (1,), (2,), (1, 2), (0, 2):
        places = np.arange(np.prod([shape[axis] for axis in axes]))
        lanes = pd.DataFrame(np.moveaxis(x, axes, range(len(axes))).reshape(len(places), -1))
        for labels in places // 300, places // 31, places % 47, draw.integers(0, 3, len(places)):
            raster = labels.reshape([shape[axis] for axis in axes])
            got = np.moveaxis(np.asarray(db["x"].groupby(raster, axis=axes).var()), axes[0], 0)
            expected = lanes.astype("f8").groupby(labels).var(ddof=0)
            assert_allclose(got.reshape(expected.shape), expected, rtol=1e-5)
            got = np.moveaxis(np.asarray(db["x"].groupby(raster, axis=axes).argmin()), axes[0], 0)
            members = (np.flatnonzero(labels == label) for label in np.unique(labels))
            least = [k[lanes.to_numpy()[k].argmin(0)] for k in members]
            assert_array_equal(got.reshape(expected.shape), least)


@pytest.mark.parametrize("memory", [None, 1 << 18])
def test_many_groups_of_any_labels(tmp_path, memory):
    draw = np.random.default_rng(3)
    values, numbers = draw.normal(size=40_000), draw.integers(0, 9000, 40_000)
    with tensordb.open(tmp_path / "x.tdb", memory=memory) as db:
        db["x"] = values
        for labels in numbers - 50, numbers * 10**12, numbers / 7, numbers > 9, numbers.astype("U"):
            db["labels"] = labels
            got, expected = db["x"].groupby(db["labels"]).mean(), pd.Series(values).groupby(labels)
            assert_allclose(got, expected.mean())
            assert got.coords["labels_group"].tolist() == expected.mean().index.tolist()


def test_categories_keep_their_order_and_text_can_be_reduced(db):
    db["kind"] = pd.Categorical(["b", None, "c", "b"], categories=["c", "unused", "b"])
    db["x"], db["word"] = np.array([1, 2, 4, 8]), np.array(["p", "q", "r", "a"])
    sums = db["x"].groupby(kind=db["kind"]).sum()
    assert (sums.tolist(), sums.coords["kind"].tolist()) == ([4, 9], ["c", "b"])
    assert db["word"].groupby(db["kind"]).min().tolist() == ["r", "a"]
    assert db["kind"].groupby([0, 0, 1, 1]).count().tolist() == [1, 2]
    assert db["x"].groupby(["u", "v", "u", "v"]).max().tolist() == [4, 8]


@pytest.mark.parametrize("memory", [None, 1 << 16])
@pytest.mark.parametrize("name", ["sum", "mean", "var", "min", "count", "median", "argmax"])
def test_sparse_rows_and_columns(tmp_path, memory, name):
    draw = np.random.default_rng(4)
    matrix = scipy.sparse.random_array((300, 200), density=0.02, rng=draw).toarray()
    matrix[:, 7] = matrix[9] = 1
    with tensordb.open(tmp_path / "x.tdb", memory=memory) as db:
        db["s"] = scipy.sparse.coo_array(matrix)
        for axis, groups in (0, 12), (0, 150), (1, 90):
            labels = draw.integers(0, groups, matrix.shape[axis])
            rows = pd.DataFrame(matrix.T if axis else matrix).groupby(labels)
            expected = rows.var(ddof=0) if name == "var" else rows.agg(name.replace("arg", "idx"))
            got = getattr(db["s"].groupby(labels, axis=axis), name)()
            assert got.sparse == (name in ("sum", "mean", "var", "min"))
            assert_allclose(got.T if axis else got, expected, atol=1e-14)


@pytest.mark.parametrize("fill", [0, 2, np.nan])
@pytest.mark.parametrize("name", ["argmin", "argmax", "nanargmin", "nanargmax"])
def test_indices_of_sparse_groups(db, name, fill):
    """Ties with the fill, groups that are full, and cells in no group."""
    draw = np.random.default_rng(6)
    values = draw.choice([fill, fill, -1.0, 1, 2, 3], (12, 5, 6))
    values[:4, :, 0], values[:, 0] = 3, 1 + np.arange(6) % 2 * 2
    values[:3, 1, 1] = np.nan
    db["s"] = db.call("tosparse", values, fill)
    rows = np.array([0, 1, 0, 1, 5, np.nan, 5, 0, 1, 5, 5, np.nan])
    raster = rows[:, None] + np.zeros(5)
    blocks = np.arange(12)[:, None] // 4 + np.zeros(5)
    for groups, labels in (
        (db["s"].groupby(raster, axis=(0, 1)), raster),
        (db["s"].coarsen((4, 5), axis=(0, 1)), blocks),
    ):
        members = [np.flatnonzero(labels == label) for label in np.unique(labels[labels >= 0])]
        expected = [k[getattr(np, name)(values.reshape(60, 6)[k], axis=0)] for k in members]
        assert_array_equal(getattr(groups, name)().reshape(3, 6), expected)
        assert_array_equal(getattr(groups, name)()[:0:-1].reshape(2, 6), expected[:0:-1])


def test_indices_of_a_huge_sparse_tensor_cost_its_entries_and_the_result(db):
    entries = [-1.0, 4, -2], ([0, 8, 2], [5, 5, 7])
    db["s"] = scipy.sparse.coo_array(entries, shape=(200_000, 400_000))
    expected = np.repeat([[0], [1]], 400_000, axis=1)
    expected[0, 5] = 8
    assert_array_equal(db["s"].groupby(np.arange(200_000) % 2).argmax(), expected)


def test_long_sparse_rows_some_of_them_without_a_label(db):
    db["s"] = matrix = scipy.sparse.random_array((60, 900), density=0.3, rng=8)
    labels = np.where(np.arange(60) % 7, np.arange(60) % 4, np.nan)
    expected = pd.DataFrame(matrix.toarray()).groupby(labels).std()
    assert_allclose(db["s"].groupby(labels).std(ddof=1), expected)
    assert_allclose(db["s"].groupby(labels).std(ddof=1)[2:], expected.iloc[2:])


def test_a_huge_sparse_tensor_costs_its_entries(db):
    rows, columns = [0, 1, 1, 999], [5, 5, 10**12 - 1, 7]
    db["s"] = scipy.sparse.coo_array(([1.0, 2, 4, 8], (rows, columns)), shape=(1000, 10**12))
    halves = db["s"].groupby(np.arange(1000) // 500)
    means = halves.mean().to_scipy()
    assert_array_equal(means.coords, [[0, 0, 1], [5, 10**12 - 1, 7]])
    assert_allclose(means.data, [3 / 500, 4 / 500, 8 / 500])
    assert_allclose(halves.var()[0, 5], np.var([1, 2] + [0] * 498))
    assert_array_equal((halves * np.array([10, 100])).to_scipy().data, [10, 20, 40, 800])
    blocks = db["s"].coarsen((2, 1000), axis=(0, 1)).sum().to_scipy()
    assert_array_equal([*blocks.coords, blocks.data], [[0, 0, 499], [0, 10**9 - 1, 0], [3, 4, 8]])
    counts, _ = tensordb.histogram(db["s"][:2], [0, 1, 3, 9])
    assert counts.tolist() == [2 * 10**12 - 3, 2, 1]


@pytest.mark.parametrize("name", ["prod", "count", "median", "nanmean"])
@pytest.mark.parametrize("fill", [0, 2])
def test_blocks_of_a_huge_sparse_tensor_are_sparse(db, name, fill):
    corner = np.array([[1, 3, 0, 0], [0, np.nan, 0, 0], [5, 7, 0, 4], [2, -1, 0, 0]])
    db["s"] = scipy.sparse.coo_array((corner[corner != 0], corner.nonzero()), (10**8, 10**8))
    got = getattr((db["s"] + fill).coarsen((2, 2), axis=(0, 1)), name)()
    function = getattr(np, name, lambda x, axis: (x == x).sum(axis))
    expected = function(np.pad(corner, (0, 2)).reshape(3, 2, 3, 2) + fill, axis=(1, 3))
    assert_array_equal(got[:3, :3], expected)
    assert (got != expected[2, 2]).sum().item() == (expected != expected[2, 2]).sum()


def test_a_histogram_with_huge_sparse_weights(db):
    db["s"] = scipy.sparse.coo_array(([1.0, 2, 4], ([0, 1, 9], [5, 5, 7])), (10**8, 10**8))
    sums, _ = tensordb.histogram(db["s"], [0, 1, 3, 9], weights=db["s"] ** 2)
    assert sums.tolist() == [0, 5, 16]


def test_sparse_rows_are_added_and_scaled_without_a_sort(db):
    db["s"] = matrix = scipy.sparse.random_array((500, 40), density=0.1, rng=5, dtype="f4")
    labels = np.arange(500) % 12
    expected = pd.DataFrame(matrix.toarray()).groupby(labels).sum().to_numpy()
    added = db.call("index_add", np.ones((12, 40), "f4"), labels - 12, db["s"])
    assert_allclose(added, expected + 1, rtol=1e-6)
    assert "sum in 12 groups" in added.explain()
    shares = db["s"].groupby(labels) / db["s"].groupby(labels).sum()
    assert shares.sparse
    assert_allclose(shares, np.nan_to_num(matrix.toarray() / expected[labels]), rtol=1e-6)
    with pytest.raises(IndexError):
        db.call("index_add", np.ones((12, 40), "f4"), labels + 1, db["s"]).compute()


def test_folds_share_a_pass_and_anomalies_take_two(tmp_path, cube):
    with stored(tmp_path / "x.tdb", cube, (8, 4, 10)) as db:
        months = db["t"].groupby("time.month")
        several = months.nanmean() + months.nanstd() + db["t"].nanvar(axis=(0, 2), keepdims=True)
        assert several.explain().count("one of 3 in a pass") == 3
        expected = cube.groupby("time.month").mean() + cube.groupby("time.month").std()
        assert_allclose(several, expected + cube.var(["time", "lon"]))
        assert "read t 2 times" in (months - months.nanmean()).explain()


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_histograms(db, dtype):
    draw = np.random.default_rng(6)
    db["x"] = x = (np.round(draw.normal(0, 30, (90, 70))) / 10).astype(dtype)
    db["w"] = weights = draw.random(x.shape)
    for options in (
        {},
        {"bins": 300},
        {"bins": 30, "range": (-1.5, 1.5)},
        {"bins": [-2, 0, 0.1, 4], "density": True},
        {"bins": 7, "weights": weights},
    ):
        counts, edges = np.histogram(db["x"], **options)
        expected = np.histogram(x, **options)
        assert isinstance(counts, tensordb.Tensor)
        assert (counts.dtype, edges.dtype) == (expected[0].dtype, expected[1].dtype)
        assert_allclose(counts, expected[0])
        assert_array_equal(edges, expected[1])
    assert_array_equal(np.histogram(db["x"], "auto")[0], np.histogram(x, "auto")[0])
    whole = abs(db["x"]).astype("i4").ravel()
    assert_array_equal(np.bincount(whole, minlength=30), np.bincount(whole.compute(), minlength=30))
    assert_allclose(whole.bincount(db["w"].ravel()), np.bincount(whole.compute(), weights.ravel()))


def test_bins_from_a_strided_array(db):
    codes = (np.arange(400_000, dtype="i4") % 150_000)[::-2]
    db["w"] = weights = np.arange(200_000.0)
    assert_array_equal(np.bincount(codes, db["w"]), np.bincount(codes, weights))


def test_threads_do_not_change_the_bits(tmp_path):
    draw = np.random.default_rng(9)
    x, labels = draw.normal(size=(900, 300)), draw.integers(0, 40, 900)
    results = []
    for threads in 1, 3:
        with tensordb.open(tmp_path / "x.tdb", threads=threads, memory=1 << 20) as db:
            db.store("x", x, chunks=(50, 20))
            results.append(db["x"].groupby(labels).var().compute())
    assert_array_equal(*results)
    assert_allclose(results[0], pd.DataFrame(x).groupby(labels).var(ddof=0))


def test_groups_are_values(db):
    db["x"], db["k"] = np.arange(6.0), np.array([1, 1, 2, 2, 1, 2])
    groups = db["x"].groupby(db["k"])
    db["x"][0], db["k"][0] = 100, 2
    assert isinstance(groups, tensordb.Groups)
    assert pickle.loads(pickle.dumps(groups)).sum().tolist() == [5, 10]
    db.exec("let g = x.groupby(k); x[1] = 50; y = g - min(g)")
    assert db["y"].tolist() == [98, 0, 0, 1, 3, 3]


def test_lists_of_labels(db):
    db["x"] = np.array([[1, 2], [4, 8]])
    assert db["x"].groupby([[0, 1], [1, 0]]).sum().tolist() == [9, 6]
    assert db["x"].groupby(([0, 1], [5, 5])).sum().tolist() == [[[1, 2]], [[4, 8]]]


def test_nothing_to_group(db):
    db["x"] = np.ones((3, 2))
    assert db["x"].groupby(np.full(3, np.nan)).max().compute().shape == (0, 2)
    assert db["x"][:0].groupby(np.arange(0)).mean().compute().shape == (0, 2)
    assert db["x"][:, :0].groupby([0, 0, 1]).sum(axis=1).tolist() == [0, 0]
    assert db["x"].coarsen(4, boundary="trim").median().compute().shape == (0, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t.groupby('time.month') + t.groupby('time.month')", "until it is reduced"),
        ("sin(t.coarsen(lat=2))", "coarsen gives no tensor"),
        ("norm(float64(t).groupby('time.month'))", "groupby gives no tensor"),
        ("t.coarsen(lat=2) - 1", "coarsen gives no tensor"),
        ("t.groupby()", "give labels"),
        ("t.groupby([1, 2]).sum()", r"labels of shape \(2,\) do not fit axis 0"),
        ("t.groupby('depth')", "depth"),
        ("t.groupby(lat * 1j)", "complex labels"),
        ("t.groupby(lon=lat)", "two dimensions 'lon'"),
        ("t.groupby(lat > 0).sum(keepdims=True)", "keepdims"),
        ("t.groupby('time.month') - [1, 2]", "there are 12 groups"),
        ("t.groupby('time.month') - t.groupby('time.year').max()", "'year'"),
        ("t.resample(time='3X')", "'3X' is no frequency"),
        ("t.resample(time='0D')", "no frequency"),
        ("t.resample(lat='D')", "time"),
        ("t.resample(height='D')", "height"),
        ("t.coarsen(lat=4)", "blocks of 4 do not divide axis 1"),
        ("t.coarsen(lat=0)", "not 0"),
        ("t.coarsen(2, lat=2)", "not both"),
        ("t.coarsen(lat=2, boundary='wrap')", "boundary"),
        ("bincount([1, -1])", "negative"),
        ("histogram(t)[0]", "give range="),
        ("histogram(t, [2, 1])[0]", "must ascend"),
    ],
)
def test_bad_arguments_are_named(t, text, message):
    with pytest.raises(tensordb.Error, match=message):
        t._owner.query(text).compute()
