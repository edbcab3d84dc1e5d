"""Tolerances, and packed data that stays as small as it came."""

import json
import os
import subprocess

import doors
import ml_dtypes
import netCDF4
import numpy as np
import pytest
import scipy.sparse
import tensordb
import tensordb.xarray
import xarray as xr

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]


def field(shape=(6, 40, 50), seed=0):
    t, y, x = np.ogrid[tuple(map(slice, shape))]
    values = 280 + 9 * np.sin(x / 9 + t / 5) * np.cos(y / 7)
    values = values + 0.05 * np.random.default_rng(seed).standard_normal(shape)
    return np.where((x - 20) ** 2 + (y - 15) ** 2 < 90, np.nan, values)


def assert_within(got, written, tolerance):
    got, written = (np.asarray(x).astype(np.float64) for x in (got, written))
    finite = np.isfinite(written)
    np.testing.assert_array_equal(got[~finite], written[~finite])
    assert (abs(got[finite] - written[finite]) <= tolerance).all()


def assert_same_bits(got, expected):
    got = np.asarray(got)
    assert got.dtype == expected.dtype and got.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_value_is_within_it_and_stays_where_it_is(db, dtype):
    rng = np.random.default_rng(1)
    limits = ml_dtypes.finfo(dtype)
    odd = [np.nan, np.inf, -np.inf, limits.max, -limits.max, limits.smallest_subnormal, -0.0]
    for tolerance in [5e-324, 1e-41, 1e-7, 0.0003, 0.025, 0.5, 3, 1e4, 1e38, 1.7e308]:
        with np.errstate(over="ignore", invalid="ignore"):
            steps = rng.standard_normal(4000) * 2.0 ** rng.integers(-3, 34, 4000)
            values = (np.concatenate([steps, np.arange(-500, 500)]) * tolerance).astype(dtype)
        values[: len(odd)] = odd
        first = np.asarray(db.store("x", values, tolerance=tolerance))
        assert_within(first, values, tolerance)
        db["x"][::-1] = first[::-1]
        db.rechunk("x", 700)
        assert_same_bits(db["x"], first)
        assert db["x"].tolerance == tolerance
        assert_within(db.store("wide", first.astype(float), tolerance=tolerance), values, tolerance)
    db.verify()


@pytest.mark.parametrize("sparse", [False, True])
def test_no_kind_of_write_adds_error(place, sparse):
    rng = np.random.default_rng(2)
    model = field().astype("f4")
    x = place.store("x", model, tolerance=0.025, sparse=sparse)
    for turn in range(24):
        new = field(seed=turn)[turn % 6].astype("f4")
        at = rng.choice(40, 5, replace=False)
        if turn % 6 == 0:
            x[1, 2, turn] = model[1, 2, turn] = new[0, 0]
            assert_within(x[1, 2, turn], new[0, 0], 0.025)
            assert float(x[1, 2, turn]) == np.asarray(x)[1, 2, turn]
        elif turn % 6 == 1:
            x[2, ::3] = model[2, ::3] = new[::3]
        elif turn % 6 == 2:
            x[3, at] = model[3, at] = new[at]
        elif turn % 6 == 3:
            x.append(new)
            model = np.concatenate([model, new[None]])
        elif turn % 6 == 4:
            x[1:], model[1:] = x[:-1], model[:-1].copy()
            place.exec("trim(x, 1)")
            model = model[1:]
        elif not sparse:
            x.rechunk(tuple(rng.integers(3, 30, 3)))
        got = np.asarray(x)
        assert_within(got, model, 0.025)
        assert float(np.nanmax(x)) == np.nanmax(got) and float(np.nanmin(x)) == np.nanmin(got)
        assert float(np.nansum(x)) == pytest.approx(np.nansum(got, dtype=float), rel=1e-6)
    assert x.tolerance == 0.025 and len(np.unique(got)) < 500


def test_it_saves_bytes_and_results_do_not_inherit_it(db):
    values = field().astype("f4")
    db["exact"] = values
    x = db.store("x", values, tolerance=0.025)
    assert x.stored_bytes < values.nbytes / 7 < db["exact"].stored_bytes / 2
    rounded = np.asarray(x)
    db.exec("copy = x; x += 1; x = x / 3; store('again', copy / 3, tolerance=0.01)")
    assert [db[name].tolerance for name in ("copy", "x", "again")] == [None, None, 0.01]
    assert_same_bits(db["copy"], rounded)
    assert db["copy"].stored_bytes < values.nbytes / 7
    assert_within(db["again"], rounded / np.float32(3), 0.01)
    db.store("again", values)
    assert_same_bits(db["again"], values)


def test_storing_the_same_again_changes_nothing_and_diff_tells_a_new_tolerance(db):
    db.store("x", field(), tolerance=0.025)
    db.snapshot("before")
    db.store("x", field(), tolerance=0.025)
    assert db.diff("before") == []
    db["x"] = np.asarray(db["x"])
    assert [difference.changes for difference in db.diff("before")] == [("tolerance",)]


def test_a_fill_value_neither_moves_nor_takes_in_others(db):
    values = np.array([-999.01, -999, -998.9, 5.3] * 40)
    for fill, tolerance in [(-999, 0.5), (-999.01, 0.3)]:
        got = np.asarray(db.store("x", values, fill=fill, tolerance=tolerance))
        assert ((got == fill) == (values == fill)).all() and got[3] != 5.3
    matrix = scipy.sparse.random_array((50, 60), density=0.2, rng=0)
    stored = db.store("s", matrix, tolerance=0.1)
    assert stored.stored_cells == matrix.nnz
    assert_within(stored, matrix.toarray(), 0.1)
    db.verify()


def test_bad_tolerances_are_refused(db):
    db["x"] = np.arange(3.0)
    for bad in (-1, np.nan, np.inf, "0.1", True, 1j):
        with pytest.raises(tensordb.Error, match="a tolerance is a"):
            db.store("x", np.ones(3), tolerance=bad)
    for dtype in (int, bool, complex, str):
        with pytest.raises(tensordb.Error, match="applies to real floats, not to"):
            db.store("x", np.ones(3, dtype), tolerance=0.1)
    with pytest.raises(tensordb.Error, match="applies to real floats, not to int8"):
        db.exec("create('y', 3, int8, tolerance=1)")
    assert list(db) == ["x"] and db["x"].tolist() == [0, 1, 2]


def weather(first=0):
    days = first + np.arange(6) + 0.013
    ramp = np.linspace(0.01, 1.01, 2000).reshape(40, 50)
    return xr.Dataset(
        {
            "t": (("time", "y", "x"), field(seed=first).astype("f4")),
            "height": (("y", "x"), ramp * 7),
            "count": ("time", np.arange(6)),
            "seen": ("time", days, {"units": "days since 2000-01-01"}),
            "edges": (("time", "two"), np.stack([days - 0.4, days + 0.4], 1)),
            "lon": (("y", "x"), ramp * 3, {"units": "degrees_east"}),
        },
        {
            "time": ("time", days, {"units": "days since 2000-01-01", "bounds": "edges"}),
            "y": np.arange(40) / 7,
            "slope": (("y", "x"), ramp),
        },
    )


@pytest.mark.parametrize("through", ["file", "xarray"])
def test_a_datasets_tolerance_spares_its_labels_and_lasts(db, tmp_path, through):
    def write(data, mode="refuse", **options):
        if through == "xarray":
            how = {"append": {"append_dim": "time"}, "update": {"region": "auto"}}.get(mode, {})
            return tensordb.xarray.store(data, db, **how, **options)
        data.to_netcdf(tmp_path / "part.nc", unlimited_dims=["time"])
        db.import_file(tmp_path / "part.nc", if_exists=mode, **options)

    parts = [weather(0), weather(6), weather(12)]
    for _ in range(2):
        write(parts[0], "replace", tolerance=0.025)
    write(parts[1], "append", tolerance=0.025)
    with pytest.raises(tensordb.Error, match=r"'t': .* has a tolerance of 0\.025, not 0\.5"):
        write(parts[2], "append", tolerance=0.5)
    parts[2]["t"] = parts[2].t.astype("f8") + 1e-9
    write(parts[2], "append")
    parts[1]["t"] += 1
    write(parts[1][["t"]], "update")
    whole = xr.concat(parts, "time", data_vars="minimal", coords="minimal", compat="equals")
    assert {name for name in db if db[name].tolerance} == {"t", "height"}
    for name, variable in whole.variables.items():
        assert_within(db[name], variable.values, db[name].tolerance or 0)
    with pytest.raises(tensordb.Error, match="the tolerance applies to no array"):
        write(parts[0][["count"]], "update", tolerance=0.1)
    db.verify()


def test_xarray_takes_a_tolerance_for_each_variable(db):
    tensordb.xarray.store(weather().chunk(time=2), db, tolerance={"t": 0.1, "height": 0.001})
    assert {name: db[name].tolerance for name in db if db[name].tolerance} == {
        "t": 0.1,
        "height": 0.001,
    }
    assert_within(db["t"], weather().t, 0.1)
    for name, why in [("y", "coordinates"), ("count", "real floats"), ("q", "no variable")]:
        with pytest.raises(tensordb.Error, match=why):
            tensordb.xarray.store(weather(), db, group="g", tolerance={name: 0.1})


def test_the_tool_takes_and_shows_it(db, tmp_path):
    def info(*args):
        environment = {k: v for k, v in os.environ.items() if k != "LD_PRELOAD"}
        line = [doors.TOOL, "info", db.path, *args]
        return subprocess.check_output(line, text=True, env=environment)

    tool = doors.Tool(db)
    np.save(tmp_path / "a.npy", field())
    tool.run("import", tmp_path / "a.npy", "--tolerance", "0.025")
    assert_within(db["a"], field(), 0.025)
    assert "tolerance 0.025\n" in info()
    assert json.loads(info("--json"))["tensors"][0]["tolerance"] == 0.025
    for bad in ("-1", "nan"):
        with pytest.raises(doors.Refused, match="a tolerance is a finite number"):
            tool.run("import", tmp_path / "a.npy", "--replace", f"--tolerance={bad}")


def test_rounding_past_a_valid_range_masks_nothing_in_an_export(db, tmp_path):
    db.store("ice", np.ones(4), tolerance=0.3, attrs={"valid_max": 1.0})
    assert float(db["ice"][0]) > 1
    db.export(tmp_path / "ice.nc")
    with netCDF4.Dataset(tmp_path / "ice.nc") as file:
        assert file["ice"][:].count() == 4


def write_packed(path, first, days, real, axes=("time", "y", "x")):
    """Returns its values as xarray unpacks them."""
    values = field((days, 64, 96), first) + first
    low, high = np.nanmin(values), np.nanmax(values)
    data = xr.Dataset({"t": (("time", "y", "x"), values)}, {"time": first + np.arange(days)})
    packing = {"scale_factor": real((high - low) / 65000), "add_offset": real((high + low) / 2)}
    data.transpose(*axes).to_netcdf(
        path, encoding={"t": {"dtype": "i2", "_FillValue": -32767, **packing}}
    )
    return xr.load_dataset(path).t.values


@pytest.mark.parametrize(
    "real, through, days, axis",
    [
        (np.float32, "file", 1, 0),
        (np.float64, "file", 7, 0),
        (np.float64, "file", 7, 2),
        (np.float32, "xarray", 7, 0),
        (np.float64, "xarray", 3, 0),
    ],
)
def test_packed_files_stay_as_small_as_their_integers(place, tmp_path, real, through, days, axis):
    parts, raw = [], 0
    axes = np.roll(["time", "y", "x"], axis).tolist()
    for first in range(0, 21, days):
        path = tmp_path / f"{first}.nc"
        parts.append(write_packed(path, first, days, real, axes))
        place.import_file(path, prefix=f"raw{first}/", raw=True)
        raw += place[f"raw{first}/t"].stored_bytes
        if through == "file":
            place.import_file(path, prefix="all/", if_exists="append", append_dim="time")
        else:
            with xr.open_dataset(path) as data:
                tensordb.xarray.store(data, place, group="all", append_dim="time")
    whole, t = np.concatenate(parts, axis), place["all/t"]
    assert_same_bits(t, whole)
    assert t.stored_bytes <= 1.1 * raw
    t[3, 4, 5] = whole[3, 4, 5] = 1.234
    t.rechunk(np.roll((16, 32, 96), axis).tolist())
    assert_same_bits(t, whole)
    assert t.stored_bytes <= 1.1 * raw


def test_a_scale_that_no_longer_fits_changes_no_value(db, tmp_path):
    write_packed(tmp_path / "t.nc", 0, 3, np.float64)
    changed = xr.load_dataset(tmp_path / "t.nc")
    changed.t.values[1:] *= 1.001
    changed.t.values[0, 0, :3] = np.inf, -0.0, 1e300
    tensordb.xarray.store(changed, db)
    assert_same_bits(db["t"], changed.t.values)
    db.verify()
