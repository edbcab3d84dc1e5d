"""Ordinary xarray code in the engine, against the same code on arrays in RAM."""

import gc
import importlib.util
import math
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import scipy.special  # noqa: F401
import tensordb
import xarray as xr

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DAYS, NY, NX = 430, 6, 8
Lazy = tensordb.xarray.ChunkManager().array_cls


def sample():
    rng = np.random.default_rng(0)
    t = rng.normal(280, 5, (DAYS, NY, NX)).round(2)
    t[rng.random(t.shape) < 0.05] = t[:, 0, 0] = np.nan
    cube = ("time", "lat", "lon")
    variables = {
        "t": (cube, t, {"units": "K"}),
        "f": (cube, rng.normal(size=t.shape).astype("f4")),
        "n": (("lon", "time"), rng.integers(0, 9, (NX, DAYS), "i2")),
        "index": ("time", rng.normal(size=DAYS)),
        "region": (cube[1:], rng.integers(0, 4, (NY, NX))),
    }
    times = pd.date_range("2003-11-20", periods=DAYS, unit="ns")
    coords = {"time": times, "lat": np.linspace(50, -50, NY), "lon": np.arange(NX) * 45.0}
    return xr.Dataset(variables, coords, {"title": "sample"})


RAM = sample()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("engine") / "x.tdb"
    tensordb.xarray.store(RAM, path)
    with tensordb.open(path) as db:
        db["t"].rechunk((50, 4, 8))
    return path


@pytest.fixture
def ds(path):
    return tensordb.xarray.open(path)


def assert_same(found, expected):
    """Lazy, and then equal in values, dtypes, labels and attributes."""
    found, expected = (
        x.to_dataset(name=x.name or "_") if isinstance(x, xr.DataArray) else x
        for x in (found, expected)
    )
    assert all(isinstance(x.data, Lazy) for x in found.data_vars.values())
    found = found.compute()
    xr.testing.assert_allclose(found, expected, rtol=2e-5, atol=2e-5)
    assert found.attrs == expected.attrs
    for name, x in expected.variables.items():
        assert (found[name].dtype, found[name].attrs) == (x.dtype, x.attrs)


def points(*positions):
    return xr.DataArray(list(positions), dims="point")


def assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def gapped(x):
    return x.isel(time=np.r_[0:30, 100:DAYS])


def anomalies(x, climatology=lambda x: x):
    return x.groupby("time.month") - climatology(x.groupby("time.month").mean())


def weights(ds):
    return np.cos(np.deg2rad(ds.lat))


def smoothed(x):
    kernel = xr.DataArray([1.0, 2, 4, 3, 1], dims="window")
    return x.rolling(time=5, center=True).construct("window").weighted(kernel).mean("window")


def peaks(x):
    options = {"input_core_dims": [["time"]], "output_core_dims": [[], []]}
    return xr.apply_ufunc(lambda v: (v.max(-1), v.argmax(-1)), x, dask="parallelized", **options)


CASES = """
ds.t * 2 - ds.f / ds.index + ds.n ** 2
np.sqrt(abs(ds.f)) + scipy.special.gammaln(ds.t)
ds.t.T - ds.t
ds.t.isel(lat=slice(NY), lon=slice(NY)) * ds.region.isel(lon=0)
ds.sel(time="2004-02", lat=slice(30, -30))
ds.isel(time=[5, 3, 3], lon=[7, 0], lat=-1)
ds.t.isel(lat=points(1, 4, 2), lon=points(0, 7, 7))
ds.t.isel(time=points(1, 4, 2), lon=points(0, 7, 7))
ds.t.sel(lat=points(9.0, -33.0), lon=points(50.0, 91.0), method="nearest")
ds.t.isel(time=ds.f.argmax("time"))
ds.f.idxmax("time")
ds.t.idxmin("lon")
ds.t.isel(lat=ds.region.variable % 3, lon=ds.region.variable)
ds.f.idxmax("time").isnull()
ds.t.where(ds.f > 0).fillna(ds.index)
ds.n.where(ds.region.max("lat") > 1, -1)
ds.t.where(ds.lat > 0, drop=True)
ds.mean("time")
ds.sum(("lat", "lon"), min_count=3)
ds.std("time", ddof=1)
ds.t.count("time")
ds.t.median("lon")
ds.t.cumsum("time")
ds.t.quantile([0.1, 0.9], "time")
ds.f.quantile(0.5, ("lat", "lon"), method="nearest")
ds.groupby("time.month").mean()
ds.groupby("time.season").std(ddof=1)
ds.groupby("time.month").max(...)
ds.groupby("time.month").count()
ds.groupby("time.month").quantile([0.2, 0.5])
ds.t.groupby("time.dayofyear").median()
ds.t.groupby("time.month").mean(("time", "lon"), skipna=False, keep_attrs=False)
ds.t.groupby("time.month").sum(min_count=40)
ds.t.groupby("time.year").first()
ds[["t", "n"]].resample(time="MS").last()
ds.t.resample(time="MS").first(skipna=False)
ds.t.groupby(ds.region).last()
ds.t.groupby(ds.region) - ds.t.groupby(ds.region).mean()
ds.t.groupby(["time.year", "time.month"]).min()
(ds.t > 290).groupby("time.month").any()
ds.n.groupby("time.month").sum()
ds.t.groupby(ds.region).mean()
ds.t.groupby(ds.region.T.where(ds.region > 0)).var()
ds.groupby("region").mean()
ds.t.groupby_bins("lat", [-60, -55, 0, 40]).mean()
ds.t.groupby("time.month").map(lambda x: x - x.mean("time"))
anomalies(ds.t)
anomalies(ds[["t", "f"]], lambda x: x.compute())
ds.resample(time="MS").mean()
gapped(ds.t).resample(time="MS").max()
gapped(ds.n).resample(time="10D").sum()
ds.t.rolling(time=7).mean()
ds.f.rolling(time=6, center=True, min_periods=2).mean()
ds.t.rolling(time=5, center=True, min_periods=3).max()
ds.t.rolling(lon=3, min_periods=1).min()
ds.t.rolling(time=4, min_periods=2).sum()
ds.t.rolling(time=4, min_periods=2).std()
ds.t.rolling(time=6, center=True, min_periods=1).var(ddof=1)
ds.t.rolling(time=4, center=True, min_periods=2).median(keep_attrs=False)
ds.t.rolling(time=4, min_periods=1).max(skipna=False)
ds.t.rolling(time=3, min_periods=4).sum()
ds.t.rolling({"lat": 2, "time": 4}, center={"lat": False, "time": True}, min_periods=3).std()
ds[["t", "f", "n"]].rolling(time=3, min_periods=1).mean()
ds.t.rolling(lat=3, lon=2, min_periods=2).mean()
ds.n.rolling(time=3).mean()
ds.t.rolling(time=500, min_periods=9).mean()
smoothed(ds.t)
ds.t.coarsen(lat=2, lon=4).mean()
ds.t.coarsen(time=7, boundary="trim").sum()
ds.t.coarsen(lat=4, lon=3, boundary="pad").max()
ds.t.weighted(weights(ds)).mean(("lat", "lon"))
ds.f.weighted(ds.region).std("lon")
xr.corr(ds.t, ds.index, "time")
xr.cov(ds.t, ds.f, "time")
ds.t.diff("time", 2)
ds.n.shift(time=3)
ds.f.pad(lat=2, mode="mean")
ds.f.pad(lat=(2, 0), lon=1, mode="linear_ramp", end_values=0)
ds.f.pad(lon=2, mode="median", stat_length=3)
ds.t.roll(lon=3, roll_coords=True)
ds.t.differentiate("lat") + ds.t.integrate("lon")
xr.concat([ds.t.isel(time=slice(9)), RAM.t.isel(time=slice(9, 20))], "time")
xr.merge([ds.t.isel(lat=[0, 1]), ds.f.isel(lat=[1, 2])], join="outer")
ds.n.reindex(lon=[45.0, 1.0, 0.0])
ds.t.sortby("lat").stack(cell=("lat", "lon")).unstack()
ds.t.interp(lat=[-12.0, 7.5], lon=[10.0, 20.0])
ds.t.interp(lat=points(-12.0, 7.5), lon=points(10.0, 20.0))
ds.t.assign_coords(time=np.arange(DAYS)).polyfit("time", 2)
peaks(ds.f)[0] + peaks(ds.f)[1]
assigned(ds.t, {"lat": [4, 1], "lon": slice(2, 5)}, ds.index)
assigned(ds.n, {"lon": points(1, 4), "time": points(0, 7)}, 99)
xr.zeros_like(ds.t) + xr.full_like(ds.n, 3)
""".strip().splitlines()


@pytest.mark.parametrize("code", CASES)
def test_it_stays_lazy_and_agrees(ds, code):
    with xr.set_options(use_flox=False, use_numbagg=False, use_bottleneck=False):
        expected = eval(code, globals(), {"ds": RAM})
    assert_same(eval(code, globals(), {"ds": ds}), expected)


@pytest.mark.parametrize("limit", [None, 1])
def test_filling_needs_no_other_package(ds, limit):
    table = RAM.t.isel(lat=1).to_pandas()
    for way in "ffill", "bfill":
        found = getattr(ds.t.isel(lat=1), way)("time", limit)
        assert isinstance(found.data, Lazy)
        np.testing.assert_array_equal(found, getattr(table, way)(limit=limit))


def test_ranks_need_no_other_package(ds):
    for pct in False, True:
        found = ds.t.isel(lat=1).rank("time", pct=pct)
        assert isinstance(found.data, Lazy)
        np.testing.assert_allclose(found, RAM.t.isel(lat=1).to_pandas().rank(pct=pct))


@pytest.fixture
def few_labels(monkeypatch):
    monkeypatch.setattr(tensordb._keys, "MOST_LABELS", 20)
    monkeypatch.setattr(tensordb._adapters, "MOST_PICKS", 20)


@pytest.mark.parametrize(
    "code",
    """
ds.t.groupby(ds.region).mean()
ds.t.groupby(RAM.region.T.where(RAM.region > 0)).quantile([0.1, 0.5])
ds[["t", "index", "region"]].groupby("region").std(ddof=1)
ds.f.groupby(ds.t.round(-1)).count()
ds.t.groupby(ds.f > 0) - ds.t.groupby(ds.f > 0).mean()
ds.t.groupby_bins(ds.f, [-20, -10, 0, 1, 3]).sum(min_count=1)
ds.t.groupby_bins(ds.f, 4).max()
ds.t.groupby_bins(ds.n, [1, 3, 7], include_lowest=True).count()
ds.f.groupby_bins(ds.t.round(), [275, 280, 283], right=False).count()
ds.t.groupby_bins(ds.index, [-2, 0, 1]).mean()
ds.set_coords("region").t.groupby(["time.month", "region"]).mean()
ds.t.groupby(["time.year", "time.month"]).mean()
ds.f.isel(lon=ds.f.argmax("lon"))
""".strip().splitlines(),
)
def test_many_labels_stay_lazy(ds, few_labels, monkeypatch, code):
    with xr.set_options(use_flox=False, use_numbagg=False, use_bottleneck=False):
        expected = eval(code, globals(), {"ds": RAM})
    monkeypatch.setattr(Lazy, "loaded", None)
    assert_same(eval(code, globals(), {"ds": ds}), expected)


@pytest.mark.parametrize(
    "code",
    ["g.first()", "g.map(lambda x: x - x.mean())", "g[1]", "list(g)[2][1]", "g.reduce(np.nanmax)"],
)
def test_many_labels_are_loaded_to_go_through_the_groups(ds, few_labels, code):
    with xr.set_options(use_flox=False):
        found, expected = (eval(code, globals(), {"g": x.t.groupby(x.region)}) for x in (ds, RAM))
    assert_same(found, expected)


def test_many_labels_group_dates_too(ds, few_labels):
    dates = {"when": ("lat", RAM.time.values[:NY])}
    with xr.set_options(use_flox=False):
        found, expected = (x[["t"]].assign(dates).groupby(x.region).max() for x in (ds, RAM))
    xr.testing.assert_equal(found.compute(), expected)


@pytest.mark.parametrize(
    "code",
    [
        "ds.time.where(ds.f > 0).dt.month",
        'ds.time.where(ds.f > 0).min("time")',
        "ds.t.groupby(ds.f > 0).first()",
        "np.nanpercentile(ds.t, 5)",
        'ds.t.reduce(scipy.special.logsumexp, "time")',
        'ds.t.reduce(np.fft.fft, "time")',
    ],
)
def test_what_must_load_heeds_the_budget(path, code):
    ds = tensordb.xarray.open(path, memory=1 << 17)
    with pytest.raises(tensordb.OutOfMemoryError, match="compute"):
        eval(code)
    assert np.asarray(ds.t).shape == ds.t.values.shape == RAM.t.shape


def test_what_only_flox_would_allow(ds):
    groups = ds.set_coords("region").t.groupby(region=xr.groupers.UniqueGrouper(labels=[3, 1, 7]))
    found = groups.mean(("lat", "lon"), method="cohorts")
    means = [RAM.t.where(RAM.region == label).mean(("lat", "lon")) for label in (3, 1, 7)]
    assert_same(found, xr.concat(means, pd.Index([3, 1, 7], name="region")).T)


def passes(x):
    return int(re.search(r"read t(?: (\d+) times)?;", x.data.explain())[1] or 1)


@pytest.mark.parametrize(
    ("code", "words", "count"),
    [
        ('ds.t.groupby("time.dayofyear").mean()', "nanmean in 366 groups", 1),
        ('ds.t.groupby("time.month").map(lambda x: x.std("time"))', "nanvar in 12 groups", 1),
        ('ds.t.resample(time="MS").sum(min_count=1)', "nansum in 15 groups", 1),
        ('ds.t.resample(time="MS").first()', "in 15 groups", 2),
        ("ds.t.groupby(ds.region).map(lambda x: x.max(x.dims[-1]))", "nanmax in 4 groups", 1),
        ("anomalies(ds.t).std()", "nanmean in 12 groups", 2),
        ("ds.t.rolling(time=30, min_periods=20).mean()", "rolling", 1),
        ("ds.t.coarsen(lat=2, lon=2).mean()", "nanmean in 12 groups", 1),
        ('ds.t.weighted(weights(ds)).mean(("lat", "lon"))', "nansum", 1),
        ("smoothed(ds.t)", "convolve", 2),
    ],
)
def test_plans(ds, code, words, count):
    result = eval(code)
    assert words in result.data.explain()
    assert passes(result) == count, result.data.explain()


def test_a_correlation_takes_two_passes(tmp_path):
    t = xr.DataArray(np.random.default_rng(0).random((70, 40, 40)), dims=RAM.t.dims, name="t")
    tensordb.xarray.store(t, tmp_path / "x.tdb")
    index = t.mean(("lat", "lon"))
    found = xr.corr(tensordb.xarray.open(tmp_path / "x.tdb").t, index, "time")
    assert passes(found) == 2
    assert_same(found, xr.corr(t, index, "time"))


@pytest.mark.parametrize(
    "code",
    [
        'ds.t.sel(time=ds.time.dt.season == "DJF")',
        'ds.t.sortby("time", ascending=False)',
        "ds.t.isel(time=slice(20, -20)).reindex(time=ds.time)",
    ],
)
def test_long_runs_of_picks_stream(path, code):
    found = eval(code, globals(), {"ds": tensordb.xarray.open(path, memory=1 << 19)})
    assert "gather" not in found.data.explain()
    assert_same(found, eval(code, globals(), {"ds": RAM}))


def test_flox_is_kept_from_our_arrays_only(ds, monkeypatch):
    flox = pytest.importorskip("flox.xarray")
    calls, reduce = [], flox.xarray_reduce
    monkeypatch.setattr(flox, "xarray_reduce", lambda *a, **k: calls.append(1) or reduce(*a, **k))
    expected = RAM.t.groupby("time.month").mean()
    assert len(calls) == 1
    assert_same(ds.t.groupby("time.month").mean(), expected)
    assert len(calls) == 1


def test_every_adapter_finds_its_function(ds):
    for module, path, _ in tensordb._adapters._ADAPTERS:
        found = eval(f"module.{path}", {"module": importlib.import_module(f"xarray.{module}")})
        assert getattr(found, "fget", found).__wrapped__


@pytest.mark.plain_only
def test_without_other_packages(python, path):
    absent = "dask", "flox", "numbagg", "bottleneck"
    program = f"""
        import sys
        from importlib.machinery import PathFinder
        find = PathFinder.find_spec
        PathFinder.find_spec = lambda name, *at: None if name in {absent} else find(name, *at)
        import numpy as np, tensordb, xarray as xr
        ds = xr.open_dataset({str(path)!r}, chunks={{}}, chunked_array_type="tensordb")
        x = ds.t.ffill("time").rolling(time=3).mean().groupby("time.month").max()
        x = x.interp(lat=[0.0]).chunk(month=2).quantile(0.5, "lon")
        assert "source" not in ds.t.quantile(0.5, "time").data.explain()
        print(type(x.data).__name__, float(x.sum()))
    """
    filled = RAM.t.copy(data=RAM.t.to_series().unstack([1, 2]).ffill().values.reshape(RAM.t.shape))
    x = filled.rolling(time=3).mean().groupby("time.month").max().interp(lat=[0.0])
    kind, value = python(program).communicate(timeout=120)[0].split()
    assert (kind, float(value)) == (
        Lazy.__name__,
        pytest.approx(x.quantile(0.5, "lon").sum().item()),
    )


class Counted:
    """A source that counts the cells that are read of it."""

    def __init__(self, values):
        self.values, self.shape, self.dtype, self.cells = values, values.shape, values.dtype, 0

    def __getitem__(self, box):
        self.cells += self.values[box].size
        return self.values[box]


@pytest.mark.parametrize("way", ["compute", "persist", "store", "to_netcdf", "to_zarr"])
@pytest.mark.filterwarnings("ignore:Consolidated")
def test_variables_share_a_pass(tmp_path, way):
    def statistics(x):
        return xr.Dataset({"mean": x.mean("time"), "top": x.max("time"), "std": x.std("lon")})

    source = Counted(RAM.t.values)
    found = statistics(RAM.t.copy(data=Lazy(tensordb._foreign.of_sliceable(source))))
    assert source.cells == 0
    if way in ("compute", "persist"):
        found = getattr(found, way)().compute()
    else:
        target = tmp_path / {"store": "y.tdb", "to_netcdf": "y.nc", "to_zarr": "y.zarr"}[way]
        (tensordb.xarray.store if way == "store" else getattr(xr.Dataset, way))(found, target)
        found = xr.load_dataset(target)
    assert source.cells == RAM.t.size
    xr.testing.assert_allclose(found, statistics(RAM.t))


@pytest.mark.filterwarnings("ignore:Consolidated")
def test_large_results_are_written_in_blocks(path, tmp_path, small_blocks):
    found = tensordb.xarray.open(path, memory=1 << 20)[["t", "n"]] * 2
    found.to_netcdf(tmp_path / "y.nc", encoding={"t": {"_FillValue": -1.0}})
    found.isel(time=slice(200)).to_zarr(tmp_path / "y.zarr")
    found.isel(time=slice(200, None)).to_zarr(tmp_path / "y.zarr", append_dim="time")
    tensordb.xarray.store(found, tmp_path / "y.tdb")
    for name in "y.nc", "y.zarr", "y.tdb":
        xr.testing.assert_equal(xr.load_dataset(tmp_path / name), RAM[["t", "n"]] * 2)


@pytest.mark.parametrize("chunks", [(DAYS, 2, 3), (1, NY, NX), (7, 5, 5)])
def test_each_chunk_of_a_target_is_written_once(path, small_blocks, chunks):
    class Target:
        shape, values, writes = RAM.t.shape, np.zeros(RAM.t.shape), []

        def __setitem__(self, box, values):
            self.values[box] = values
            self.writes.append(
                math.prod(-(-c.stop // k) - c.start // k for c, k in zip(box, chunks))
            )

    Target.chunks = chunks
    found = anomalies(tensordb.xarray.open(path, memory=1 << 19).t)
    tensordb.xarray.ChunkManager().store(found.data, Target())
    np.testing.assert_allclose(Target.values, anomalies(RAM.t), atol=1e-9)
    assert len(Target.writes) > 1
    assert sum(Target.writes) == math.prod(-(-n // k) for n, k in zip(Target.shape, chunks))


def test_zarr_chooses_its_own_chunks(tmp_path):
    x = xr.DataArray(np.zeros((900, 1000), "f4"), name="x")
    for name, data in ("ram", x), ("ours", x.chunk(chunked_array_type="tensordb")):
        data.to_zarr(tmp_path / name, consolidated=False)
    ram, ours = (xr.open_zarr(tmp_path / name, consolidated=False).x for name in ("ram", "ours"))
    assert ours.encoding["chunks"] == ram.encoding["chunks"] != x.shape


def test_storing_over_what_it_reads(tmp_path):
    tensordb.xarray.store(RAM, path := tmp_path / "x.tdb")
    ds = tensordb.xarray.open(path)
    tensordb.xarray.store(anomalies(ds.t).drop_vars("month"), path)
    with tensordb.open(path) as db:
        db["twice"] = ds.f * 2
    xr.testing.assert_allclose(tensordb.xarray.open(path).t, anomalies(RAM.t).drop_vars("month"))
    xr.testing.assert_equal(tensordb.xarray.open(path).twice, RAM.f * 2)
    assert_same(ds.t, RAM.t)


def test_other_stores_files_and_dask(ds, path, tmp_path, small_blocks):
    tensordb.xarray.store(RAM * 2, tmp_path / "y.tdb")
    RAM.to_netcdf(tmp_path / "y.nc")
    other = tensordb.xarray.open(tmp_path / "y.tdb")
    with xr.open_dataset(tmp_path / "y.nc", chunks={}, chunked_array_type="tensordb") as file:
        found = other.t - ds.t + tensordb.xarray.open(path).f + file.n + RAM.index.chunk(time=99)
        expected = RAM.t + RAM.f + RAM.n + RAM.index
        assert_same(found.drop_attrs(), expected.drop_attrs())
        xr.testing.assert_allclose(pickle.loads(pickle.dumps(found)).compute(), expected)
    mixed, both = ds.assign(f=RAM.f.chunk(time=99)), {"dask": "parallelized"}
    xr.testing.assert_equal(mixed.compute(), RAM)
    assert_same(xr.apply_ufunc(np.add, mixed.t, mixed.f, **both), np.add(RAM.t, RAM.f))
    assert "source" not in (ds.t - tensordb.xarray.open(path).f).data.explain()


def test_packed_variables_are_decoded_in_the_engine(tmp_path):
    attrs = {"scale_factor": 0.5, "add_offset": 10.0, "_FillValue": np.int16(3)}
    with tensordb.open(tmp_path / "x.tdb") as db:
        db["n"] = RAM.n.variable
        db["n"].attrs.update(attrs)
    found = tensordb.xarray.open(tmp_path / "x.tdb").n
    assert "source" not in found.data.explain()
    np.testing.assert_array_equal(found, RAM.n.where(RAM.n != 3) * 0.5 + 10)


def test_a_function_sees_blocks_and_only_those_needed(path, small_blocks):
    ds, shapes = tensordb.xarray.open(path, memory=1 << 19), []

    def spread(lanes):
        shapes.append(lanes.shape)
        return np.ptp(lanes, axis=-1)

    options = {"input_core_dims": [["lon"]], "dask": "parallelized", "output_dtypes": ["f4"]}
    found = xr.apply_ufunc(spread, ds.f, **options)
    assert not shapes
    np.testing.assert_array_equal(found.isel(time=3), np.ptp(RAM.f.values[3], axis=-1))
    assert shapes == [(1, NY, NX)]
    np.testing.assert_array_equal(found, np.ptp(RAM.f.values, axis=-1))
    assert len(shapes) > 3 and sum(shape[0] for shape in shapes) == 1 + DAYS


def test_a_function_that_fails(ds, small_blocks):
    def fail(block):
        raise KeyError("its own")

    options = {"dask": "parallelized", "output_dtypes": [float]}
    with pytest.raises(KeyError, match="its own"):
        xr.apply_ufunc(fail, ds.t, **options).mean().compute()
    with pytest.raises(tensordb.ShapeError, match="the function gave shape"):
        xr.apply_ufunc(np.sum, ds.t, **options).compute()
    assert_same(ds.t, RAM.t)


def test_a_function_outlives_its_name(ds):
    found = xr.apply_ufunc(lambda x: x + 1, ds.f, dask="parallelized") * 2
    ds.close()
    gc.collect()
    np.testing.assert_array_equal(found, (RAM.f + 1) * 2)


def test_a_bare_tensor(db):
    db["a"] = RAM.f.variable
    for tensor in db["a"], db["a"] + 0:
        computed = xr.DataArray(tensor, dims=RAM.f.dims).compute()
        assert isinstance(computed.data, np.ndarray)
        np.testing.assert_array_equal(computed, RAM.f)


def test_dates_of_any_calendar_are_picked_lazily(ds):
    times = xr.date_range("2000", periods=DAYS, calendar="360_day", use_cftime=True)
    found, expected = (x.t.assign_coords(time=times).idxmax("time") for x in (ds, RAM))
    assert isinstance(found.data, Lazy)
    xr.testing.assert_equal(found.compute(), expected)
    xr.testing.assert_equal(found[1:].dt.month, expected[1:].dt.month)


def test_showing_computes_nothing(ds):
    source = Counted(RAM.t.values)
    ds["u"] = RAM.t.copy(data=Lazy(tensordb._foreign.of_sliceable(source)))
    assert "tensordb.array" in repr(ds) and "tensordb.array" in ds.u._repr_html_()
    assert source.cells == 0


def test_plotting(ds):
    pytest.importorskip("matplotlib").use("agg")
    drawn = ds.t.mean("time").plot().get_array()
    np.testing.assert_allclose(drawn.filled(np.nan), RAM.t.mean("time"))


def test_dask_is_still_there_and_gets_large_chunks(path, ds):
    assert xr.open_dataset(path).t.chunks is None
    assert xr.open_dataset(path, chunks={}).t.data.numblocks == (1, 1, 1)
    moved = ds.t.chunk(time=100, chunked_array_type="dask")
    assert moved.data.numblocks == (5, 1, 1)
    xr.testing.assert_equal(moved.compute(), RAM.t)


def test_dates_that_are_not_decoded_are_plain_numbers(db):
    db.store("a", [0, 10], dims=["x"], attrs={"units": "days since 2000-01-01"})
    db.store("b", [24, 48], dims=["x"], attrs={"units": "hours since 2000-01-01"})
    with tensordb.xarray.open(db.path, decode_times=False) as ds:
        assert (ds.a - ds.b).values.tolist() == [-24, -38]
        assert (ds.a < ds.b).values.tolist() == [True, True]
        assert xr.concat([ds.a, ds.b], "x").values.tolist() == [0, 10, 24, 48]
