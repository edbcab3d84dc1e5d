"""xarray. The engine is given as its class, since the package is not installed here."""

import gzip
import multiprocessing
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensordb
import xarray as xr
from tensordb.xarray import Backend, store
from writers import Writer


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
        store(dataset, db.path, mode="w")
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
    later = weather.assign_coords(time=weather.time + np.timedelta64(1, "ns"))
    store(later.isel(site=[2, 1, 0]), db, append_dim="time")
    both = xr.concat([weather, later], "time", data_vars="minimal").sortby("time")
    xr.testing.assert_identical(opened(db), both)


def test_groups(db, weather):
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs={"k": 1}), "/a/b": weather})
    store(tree, db)
    xr.testing.assert_identical(opened(db, group="a/b"), weather)
    xr.testing.assert_identical(xr.open_datatree(db.path, engine=Backend), tree)
    with pytest.raises(KeyError, match="no group"):
        opened(db, group="c")
    db["bare"] = np.ones((2, 3))
    assert opened(db).bare.dims == ("bare_dim_0", "bare_dim_1")


def test_groups_that_have_only_attributes_or_nothing(db):
    groups = {"/a/b": xr.Dataset(attrs={"k": 1}), "/c": xr.Dataset({"v": 1}), "/c/d/e": None}
    tree = xr.DataTree.from_dict(groups)
    store(tree, db)
    xr.testing.assert_identical(xr.open_datatree(db.path, engine=Backend), tree)


def test_text_of_every_kind(db):
    dataset = xr.Dataset(
        {
            "flag": ("x", np.array([b"1", b"4", b"1"])),
            "gap": ("x", np.array(["a", None, "None"], object)),
            "raw": ("x", np.array([b"a", np.nan, b""], object)),
            "grid": (("x", "y"), [["a"], ["é"], [""]]),
            "one": "word",
            "kind": ("x", pd.Categorical(["b", None, "a"], ["b", "a", "z"], ordered=True)),
        },
        {"x": pd.CategoricalIndex(["u", "v", "w"])},
    )
    store(dataset, db)
    back = opened(db)
    assert not back.grid.variable._in_memory
    xr.testing.assert_identical(back, dataset)
    assert (back.flag.dtype, back.kind.dtype) == (dataset.flag.dtype, dataset.kind.dtype)
    assert np.asarray(db["gap"]).tolist() == ["a", None, "None"]


def test_characters_are_bytes_both_ways(db, tmp_path):
    dataset = xr.Dataset({"flag": ("x", [b"1", b"4", b"1"]), "code": ("x", [b"ab", b"", b"c"])})
    dataset.to_netcdf(tmp_path / "in.nc")
    db.import_file(tmp_path / "in.nc")
    xr.testing.assert_identical(opened(db), dataset)
    store(dataset, db, mode="w")
    db.export(tmp_path / "out.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "out.nc"), dataset)


def of_release_0_1():
    """What that release's `store` was given for the fixture, a day at a time."""
    return xr.Dataset(
        {
            "t": (("time", "site"), [[1.0, 2.0], [3.0, 4.0]]),
            "code": ("site", [b"a", b"bc"]),
            "note": (("time", "site"), np.array([["", "x"], ["longer", "é"]], object)),
            "title": "one word",
        },
        {"time": pd.date_range("2024-06-01", periods=2), "site": ["elm", "Zü"]},
    )


@pytest.mark.parametrize("way", ["tool", "xarray"])
def test_text_that_release_0_1_stored_as_bytes(tmp_path, way):
    writer, old = Writer(way, tmp_path), of_release_0_1()
    fixture = Path(__file__).parents[1] / "python" / "fixtures" / "format-1-xarray.gz"
    writer.path.write_bytes(gzip.decompress(fixture.read_bytes()))
    writer.holds(old)
    (converted := tmp_path / "new.tdb").write_bytes(writer.path.read_bytes())
    store(xr.load_dataset(converted, engine=Backend), converted, mode="w")
    with tensordb.open(converted, "r") as db:
        assert db["t"].sel(site="Zü").tolist() == [2, 4]

    later = old.assign_coords(time=old.time + np.timedelta64(49, "h"))
    writer.append(later.isel(site=[1, 0]), along="time")
    both = xr.concat([old, later], "time", data_vars="minimal")
    more = both.isel(site=[0]).assign_coords(site=["longer"]).assign(code=("site", [b"def"]))
    writer.append(more, along="site")
    writer.holds(xr.concat([both, more], "site", data_vars="minimal"))


def test_times_with_a_zone_become_utc(db):
    local = pd.date_range("2024-03-31", periods=3, freq="2h", tz="Europe/Oslo")
    store(xr.Dataset({"same": ("time", np.array(list(local), object))}, {"time": local}), db)
    for name in "time", "same":
        np.testing.assert_array_equal(opened(db)[name], local.tz_convert(None))


@pytest.mark.parametrize(
    ("step", "unit"), [("D", "days"), ("6h", "hours"), ("90s", "seconds"), ("ns", "nanoseconds")]
)
def test_dates_are_stored_in_units_that_suit_them(db, step, unit):
    dataset = xr.Dataset(coords={"time": pd.date_range("2024-01-01", periods=3, freq=step)})
    store(dataset, db)
    assert db["time"].attrs["units"].startswith(f"{unit} since 1970-01-01")
    xr.testing.assert_identical(opened(db), dataset)


def test_attributes_keep_their_dtypes(db):
    attrs = {"flag_values": np.int8([1, 2]), "gain": np.float32(0.1), "nested": {"a": [1, None]}}
    store(xr.Dataset({"v": ("x", [1], attrs)}), db)
    back = opened(db).v.attrs
    assert np.asarray(back["flag_values"]).dtype == np.int8 and back["gain"].dtype == np.float32
    assert (back["gain"], back["nested"]) == (attrs["gain"], attrs["nested"])


def test_a_path_in_the_home_folder(tmp_path, monkeypatch, weather):
    monkeypatch.setenv("HOME", str(tmp_path))
    store(weather, "~/x.tdb")
    assert (tmp_path / "x.tdb").exists()
    xr.testing.assert_identical(xr.open_dataset("~/x.tdb", engine=Backend), weather)
    xr.open_datatree("~/x.tdb", engine=Backend).close()


def test_every_store_opens(db):
    db.store("a", np.ones((2, 2)), dims=["x", "x"])
    db.store("b", np.ones(3), dims=["x"])
    db.store("c", np.ones(4), dims=["n"])
    db["n"] = 1
    db.store("month", [0, 1], dims=["month"], attrs={"units": "months since 2000-01-01"})
    db.store("day", [1], dims=["day"], attrs={"units": "days since 2000-01-01"})
    db.store("g/day", [5, 6], dims=["day"])
    db["a/inner"] = 1
    with pytest.warns(xr.SerializationWarning, match="'month' is left"):
        root = opened(db)
    assert [root[name].dims for name in "abc"] == [("x", "x_2"), ("x_3",), ("n_4",)]
    assert root.month.values.tolist() == [0, 1] and root.day == np.datetime64("2000-01-02")
    tree = xr.open_datatree(db.path, engine=Backend, decode_times=False)
    assert tree["g"].day_g.values.tolist() == [5, 6] and tree["a_group"].inner == 1


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("days since 1950-01-01", "days since 1950-01-01"),
        ("d after 1950-1-1", "days since 1950-01-01 00:00:00"),
    ],
)
def test_units_keep_a_usual_spelling(db, given, stored):
    dataset = xr.Dataset(coords={"time": pd.date_range("2024-01-01", periods=3)})
    dataset.time.encoding["units"] = given
    store(dataset, db)
    assert db["time"].attrs["units"] == stored
    xr.testing.assert_identical(opened(db), dataset)


def test_mode_a_keeps_the_sizes(db):
    store(xr.Dataset({"a": ("x", [1, 2, 3])}), db)
    with pytest.raises(ValueError, match="existing dimension 'x'"):
        store(xr.Dataset({"a": ("x", [4, 5])}), db, mode="a")
    assert db["a"].shape == (3,)
    store(xr.Dataset({"a": ("x", [4, 5])}), db)
    assert db["a"].shape == (2,)
