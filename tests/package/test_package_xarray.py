"""xarray. The engine is given as its class, since the package is not installed here."""

import multiprocessing
import os
import pickle

import numpy as np
import pandas as pd
import pytest
import tensordb
import xarray as xr
from tensordb.xarray import Backend, store


def opened(db, **options):
    return xr.open_dataset(db.path, engine=Backend, **options)


@pytest.fixture
def weather():
    values = np.random.default_rng(4).random((4, 3, 50)).astype("f4")
    values[0, 0] = np.nan
    return xr.Dataset(
        {
            "t": (("time", "site", "x"), values, {"units": "K", "range": np.array([0.0, 1.0])}),
            "valid": ("site", [True, False, True]),
            "lag": ("time", pd.to_timedelta([1, 2, None, 4], "min")),
            "code": ("site", np.array([b"a", b"", b"xyz"])),
            "note": ("time", ["a", "b", "c", "longer"]),
            "crs": ((), np.int32(7)),
        },
        {
            "time": pd.date_range("2020-01-01 00:00:01", periods=4, freq="6h"),
            "site": ["Oslo", "Zürich", ""],
            "height": ("site", [1, 2, 3]),
        },
        {"title": "weather"},
    )


def test_a_dataset_comes_back_identical(db, weather, small_blocks):
    before = weather.copy(deep=True)
    for dataset in weather, weather.chunk(time=1), weather.isel(time=slice(0, 0)):
        version = db.version
        store(dataset, db.path)
        assert db.version == version + 1
        xr.testing.assert_identical(opened(db), dataset)
    xr.testing.assert_identical(weather, before)


def test_real_sea_temperatures_come_back_identical(db, ostia, small_blocks):
    with xr.open_dataset(ostia) as original:
        store(original, db)
        assert not original.surface_temperature.variable._in_memory
        xr.testing.assert_identical(opened(db), original)


def test_an_imported_netcdf_file_opens_as_the_file_does(db, ostia):
    db.import_file(ostia)
    with xr.open_dataset(ostia) as original:
        xr.testing.assert_identical(opened(db), original)


def test_other_calendars_and_stale_packing(db):
    times = xr.date_range("2000-02-29", periods=3, calendar="360_day", use_cftime=True)
    dataset = xr.Dataset({"v": ("time", [0.123, 1e9, np.nan])}, {"time": times})
    dataset.v.encoding = {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -1}
    store(dataset, db)
    xr.testing.assert_identical(opened(db), dataset)


def test_times_are_exact_whatever_their_old_units(db):
    for unit in "s", "ns":
        times = np.array([0, 3601, "NaT", 10**9 + 1], f"M8[{unit}]")
        dataset = xr.Dataset(
            {"free": ("x", times), "daily": ("x", times), "gap": ("x", times - times[0])}
        )
        dataset.daily.encoding = (
            {"units": "days since 1900-01-01", "dtype": "f4"} if unit == "s" else {}
        )
        store(dataset, db)
        xr.testing.assert_identical(opened(db), dataset)


def test_variables_are_lazy_and_of_one_version(db, weather):
    store(weather, db)
    with opened(db) as dataset, opened(db, chunks={}) as chunked:
        db["t"][:] = 0
        for picks in (
            {"time": -1},
            {"time": [2, 0], "site": 1, "x": [5, 5, 1]},
            {"x": slice(40, 3, -7)},
        ):
            xr.testing.assert_identical(dataset.t.isel(picks), weather.t.isel(picks))
        assert not dataset.t.variable._in_memory
        xr.testing.assert_identical(chunked.compute(), weather)
    assert db.info().readers == 0


def test_a_pickled_dataset_keeps_its_version(db, weather):
    store(weather, db)
    with opened(db) as dataset:
        pickled = pickle.dumps(dataset)
        copy = pickle.loads(pickled)
    db["t"][:] = 0
    db["t"][:] = 1
    xr.testing.assert_identical(pickle.loads(pickled), weather)
    xr.testing.assert_identical(copy, weather)
    copy.close()
    with pytest.raises(tensordb.StaleError, match="'t' has changed"):
        pickle.loads(pickled).load()


def test_a_dataset_that_was_closed_reads_what_has_not_changed(db, weather):
    store(weather, db)
    with opened(db) as dataset:
        pickled = pickle.dumps(dataset)
    db["other/a"] = db["other/b"] = 1
    db.close()
    tensordb.compact(db.path)
    xr.testing.assert_identical(pickle.loads(pickled), weather)
    xr.testing.assert_identical(dataset, weather)


def test_a_dataset_is_never_read_from_another_store_at_its_path(db, weather):
    store(weather, db)
    with opened(db) as dataset:
        pickled = pickle.dumps(dataset)
    db.close()
    os.remove(db.path)
    store(weather.assign(t=weather.t + 1), db.path)
    with pytest.raises(tensordb.StaleError, match="replaced"):
        pickle.loads(pickled).load()


def total_of_inherited(name):
    return float(inherited[name].sum())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_read_a_dataset_after_later_commits(db, weather):
    global inherited
    store(weather, db)
    with opened(db) as inherited, multiprocessing.get_context("fork").Pool(2) as pool:
        db["other/a"] = 1
        db["t"][:] = db["t"][:] = 0
        assert pool.map(total_of_inherited, "tt") == [float(weather.t.sum())] * 2


def test_appending_beside_an_open_dataset_takes_the_space_of_the_data(db):
    rows = np.random.default_rng(0).random((601, 32))
    db.store("a", rows[:1], dims=("time", "x"))
    with opened(db) as dataset:
        for row in rows[1:]:
            db.append("a", row)
        assert db.info().bytes < 2 << 20
        np.testing.assert_array_equal(dataset.a, rows[:1])


def test_a_failure_stores_nothing(db, weather):
    with pytest.raises(TypeError, match="'z' holds objects"):
        store(weather.assign(z=("site", [{}, {}, {}])), db)
    with pytest.raises(TypeError, match="JSON"):
        store(weather.assign_attrs(bad=object()), db)
    assert list(db) == []


def test_appending(db, weather):
    for step in 0, 1:
        store(weather.isel(time=[step]), db, append_dim="time")
    db.snapshot("half")
    store(weather.isel(time=[2, 3]).transpose(), db, append_dim="time")
    xr.testing.assert_identical(opened(db), weather)
    xr.testing.assert_identical(opened(db, at="half"), weather.isel(time=[0, 1]))
    with pytest.raises(ValueError, match="'site'"):
        store(weather.isel(site=[2, 1, 0]), db, append_dim="time")
    later = weather.assign_coords(time=weather.time + np.timedelta64(1, "ns"))
    with pytest.raises(ValueError, match="units"):
        store(later, db, append_dim="time")
    xr.testing.assert_identical(opened(db), weather)


def test_groups(db, weather):
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs={"k": 1}), "/a/b": weather})
    store(tree, db)
    xr.testing.assert_identical(opened(db, group="a/b"), weather)
    xr.testing.assert_identical(xr.open_datatree(db.path, engine=Backend), tree)
    with pytest.raises(KeyError, match="no group"):
        opened(db, group="c")
    db["bare"] = np.ones((2, 3))
    assert opened(db).bare.dims == ("bare_dim_0", "bare_dim_1")
