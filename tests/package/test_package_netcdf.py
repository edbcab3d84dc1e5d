"""NetCDF in and out, as xarray, netCDF4 and CDO see it, through the tool and through Python."""

import os
import re
import subprocess
import warnings
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import tensordb
import tensordb.xarray
import xarray as xr

pytestmark = pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
TOOL = Path(tensordb.__file__).parents[2] / "tensordb"
PLAIN_ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}


def run(*command):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=PLAIN_ENVIRONMENT, check=False
    )
    assert done.returncode == 0, done.stderr
    return done


def cdo(*args):
    return run("cdo", "-s", *args).stdout.split()


class Tool:
    def __init__(self, db, path):
        self.db, self.path = db, path

    def load(self, file, raw=False):
        said = run(TOOL, "import", self.path, file, *["--raw"] * raw).stderr
        return {name: int(n) for n, name in re.findall(r"masked (\d+) cells? of '(.*?)'", said)}

    def export(self, name, *tensors):
        run(TOOL, "export", self.path, self.path.parent / name, *tensors)
        return self.path.parent / name

    def query(self, name, text):
        run(TOOL, "query", self.path, text, "-o", self.path.parent / name)
        return self.path.parent / name


class Python(Tool):
    def load(self, file, raw=False):
        masked = {}
        self.db.import_file(file, raw=raw, on_masked=masked.__setitem__)
        return masked

    def export(self, name, *tensors):
        self.db.export(self.path.parent / name, tensors or None)
        return self.path.parent / name

    def query(self, name, text):
        self.db.export(self.path.parent / name, self.db.query(text))
        return self.path.parent / name


@pytest.fixture(params=[Tool, Python])
def way(request, db, tmp_path):
    return request.param(db, tmp_path / "test.tdb")


@pytest.fixture
def python_way(db, tmp_path):
    return Python(db, tmp_path / "test.tdb")


def written(path, kind="NETCDF4", **variables):
    """Each variable is (dtype, stored values, attributes), on a dimension one longer than those."""
    with netCDF4.Dataset(path, "w", format=kind) as file:
        for name, (dtype, values, attrs) in variables.items():
            file.createDimension(f"{name}_n", len(values) + 1)
            fill = attrs.pop("_FillValue", None)
            variable = file.createVariable(name, dtype, (f"{name}_n",), fill_value=fill)
            variable[:-1] = values
            variable.setncatts(attrs)
    return path


def assert_same_in_netcdf4(path, source):
    with netCDF4.Dataset(path) as got, netCDF4.Dataset(source) as want, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert got.variables.keys() == want.variables.keys()
        for a, b in [(got, want), *((got[name], want[name]) for name in want.variables)]:
            added = {*a.ncattrs()} - {*b.ncattrs()}
            assert not added or (added == {"_FillValue"} and np.isnan(b[...]).any())
            for key in b.ncattrs():
                np.testing.assert_array_equal(a.getncattr(key), b.getncattr(key), strict=True)
        for name, variable in want.variables.items():
            a, b = got[name][...], variable[...]
            assert (got[name].dimensions, got[name].dtype) == (variable.dimensions, variable.dtype)
            if b.dtype.kind == "f" and b.ndim:
                a, b = np.ma.masked_invalid(a), np.ma.masked_invalid(b)
            np.testing.assert_array_equal(np.ma.getmaskarray(a), np.ma.getmaskarray(b))
            np.testing.assert_array_equal(np.ma.compressed(a), np.ma.compressed(b))


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_the_default_fill_and_valid_ranges_mask_as_in_netcdf4(way, tmp_path, kind):
    f4, i2 = np.float32, np.int16
    path = written(
        tmp_path / "a.nc",
        kind,
        unwritten=("f4", [1, 3], {}),
        counts=("i4", [1, 3], {}),
        packed=("i2", [10, 30, 32000], {"valid_range": i2([0, 100]), "scale_factor": f4(0.5)}),
        above=("f8", [-1, 0, 9], {"valid_min": 0.0, "_FillValue": -5.0}),
        below=("i2", [1, 7, 8], {"valid_max": i2(7), "missing_value": i2(1)}),
        unsigned=("i1", [1, -56, -5], {"_Unsigned": "true", "valid_range": np.int8([2, -50])}),
    )
    masked = way.load(path)
    assert masked == {
        "unwritten": 1,
        "counts": 1,
        "packed": 2,
        "above": 1,
        "below": 2,
        "unsigned": 2,
    }
    with netCDF4.Dataset(path) as file:
        for name in masked.keys() - {"unsigned"}:
            np.testing.assert_array_equal(way.db[name], file[name][:].astype(float).filled(np.nan))
    np.testing.assert_array_equal(way.db["unsigned"], [np.nan, 200, np.nan, 129])
    assert (np.nanmean(way.db["unwritten"]), np.nanmax(way.db["packed"])) == (2, 15)
    with netCDF4.Dataset(way.export("b.nc")) as back:
        for name in masked:
            np.testing.assert_array_equal(back[name][:].astype(float).filled(np.nan), way.db[name])


def test_raw_keeps_every_number_and_python_warns_otherwise(db, tmp_path):
    path = written(tmp_path / "a.nc", a=("i2", [10, 32000], {"valid_max": np.int16(100)}))
    db.import_file(path, raw=True)
    np.testing.assert_array_equal(db["a"], np.int16([10, 32000, -32767]), strict=True)
    with pytest.warns(UserWarning, match="masked 2 cells of 'a'"):
        db.import_file(path, prefix="g/")


def test_ranges_that_are_not_of_the_stored_numbers(python_way, tmp_path):
    unpacked = {"valid_range": np.float32([105, 110]), "scale_factor": 0.5, "add_offset": 100.0}
    path = written(
        tmp_path / "a.nc",
        unpacked=("i2", [9, 10, 20, 21], unpacked),
        byte=("i1", [-3, 4], {"valid_range": np.int16([0, 255])}),
    )
    assert python_way.load(path) == {"unpacked": 3}
    np.testing.assert_array_equal(python_way.db["unpacked"], [np.nan, 105, 110, np.nan, np.nan])
    np.testing.assert_array_equal(python_way.db["byte"], np.int8([-3, 4, -127]), strict=True)


def test_a_vast_variable_counts_its_unwritten_cells_without_reading_them(python_way, tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("n", 10**6)
        for dtype in ("f4", "i2"):
            file.createVariable(dtype, dtype, ("n", "n"), chunksizes=(100, 100))[5, :3] = 7
    assert python_way.load(tmp_path / "a.nc") == {"f4": 10**12 - 3, "i2": 10**12 - 3}


def test_an_integer_that_equals_the_default_fill_comes_back(python_way):
    python_way.db["a"] = values = np.uint16([0, 65535])
    python_way.db.import_file(python_way.export("a.nc"), prefix="back/")
    np.testing.assert_array_equal(python_way.db["back/a"], values, strict=True)


def test_resizing_a_variable_with_missing_values_adds_nan(way, tmp_path):
    way.load(
        written(tmp_path / "a.nc", a=("i2", [1], {"_FillValue": np.int16(9)}), b=("f4", [1], {}))
    )
    way.db.exec("resize(a, (3,)); resize(b, (3,))")
    np.testing.assert_array_equal([way.db["a"], way.db["b"]], [[1, np.nan, np.nan]] * 2)


@pytest.mark.parametrize("raw", [False, True])
def test_packing_and_the_dtypes_of_attributes_come_back(way, tmp_path, raw):
    f4 = np.float32
    attrs = {"_FillValue": np.int16(-9), "scale_factor": f4(0.5), "add_offset": f4(273.15)}
    path = written(
        tmp_path / "a.nc",
        packed=("i2", [1, 300], attrs | {"valid_min": np.int16(0)}),
        flags=("i1", [1, 2], {"flag_values": np.int8([1, 2]), "weight": np.float64(0.5)}),
    )
    way.load(path, raw)
    assert_same_in_netcdf4(way.export("b.nc"), path)
    with h5py.File(way.export("b.h5")) as file:
        assert file["flags"].attrs["flag_values"].dtype == np.int8


def test_values_that_no_longer_fit_their_packing_are_exported_as_they_are(python_way, tmp_path):
    attrs = {"_FillValue": np.int16(-9), "scale_factor": 0.5, "valid_max": np.int16(10)}
    python_way.load(written(tmp_path / "a.nc", a=("i2", [1, 2], attrs)))
    for changed in (0.3, -4.5, 50, 1e9):
        python_way.db["a"][0] = changed
        with netCDF4.Dataset(python_way.export("b.nc")) as file:
            assert file["a"][:].tolist() == [changed, 1, None]


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_characters_are_joined_where_xarray_joins_them(way, tmp_path, kind):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w", format=kind) as file:
        file.createDimension("n", 3)
        file.createDimension("length", 5)
        file.createVariable("value", "f4", ("n",))[:] = 1
        file.createVariable("flag", "S1", ("n",))[:] = np.array([1, 4, 1], "S1")
        names = np.array([b"ash", b"", "é é".encode()], "S5").view("S1").reshape(3, 5)
        file.createVariable("site", "S1", ("n", "length"))[:] = names
        file.createVariable("crs", "S1").grid_mapping_name = "latitude_longitude"
    way.load(path)
    for name in ("flag", "site"):
        expected = np.strings.decode(xr.load_dataset(path)[name].values, "utf-8")
        assert np.asarray(way.db[name]).tolist() == expected.tolist()
    back = xr.load_dataset(way.export("b.nc"))
    xr.testing.assert_identical(back.drop_vars("flag"), xr.load_dataset(path).drop_vars("flag"))
    assert back["flag"].values.tolist() == ["1", "4", "1"]


@pytest.mark.parametrize("name", ["a.nc", "a.nc3"])
def test_text_goes_out_as_text_and_a_gap_stays_a_gap(way, name):
    words = {"whole": [["ash", ""], ["é", "?"]], "gaps": ["", None, "?", "elm"], "one": "x y"}
    way.db.update({key: np.array(value, object) for key, value in words.items()})
    back = xr.load_dataset(path := way.export(name))
    way.db.import_file(path, prefix="back/")
    for key, value in words.items():
        assert np.where(back[key].isnull(), None, back[key]).tolist() == value
        missing = np.asarray(np.isnan(way.db[f"back/{key}"]))
        assert np.where(missing, None, np.asarray(way.db[f"back/{key}"], object)).tolist() == value


@pytest.mark.parametrize("name", ["a.nc", "a.nc3"])
@pytest.mark.plain_only
def test_cdo_reads_what_lies_along_a_coordinate_of_text(way, name):
    coords = {"time": pd.date_range("2024-06-01", periods=2), "site": ["ash", "Zürich", ""]}
    given = xr.Dataset({"t": (("time", "site"), np.arange(6.0).reshape(2, 3))}, coords)
    tensordb.xarray.store(given, way.db)
    path = way.export(name)
    assert cdo("showdate", path) == ["2024-06-01", "2024-06-02"]
    assert list(map(float, cdo("output", "-timmean", path))) == list(given.t.mean("time"))
    xr.testing.assert_identical(xr.load_dataset(path), given)


@pytest.mark.parametrize("name", ["out.nc", "out.h5"])
def test_groups_without_variables_go_in_and_out(way, tmp_path, name):
    groups = {"/": xr.Dataset({"v": 1, "w": 2}), "/a/b": xr.Dataset(attrs={"k": 1}), "/e/f": None}
    (tree := xr.DataTree.from_dict(groups)).to_netcdf(tmp_path / "tree.nc")
    way.load(tmp_path / "tree.nc")
    with h5py.File(way.export(name)) as file:
        assert (file["a/b"].attrs["k"], dict(file["e/f"].attrs)) == (1, {})
    with h5py.File(way.export(name, "v")) as file:
        assert list(file) == ["v"]
    with xr.open_datatree(way.path, engine=tensordb.xarray.Backend) as stored:
        xr.testing.assert_identical(stored, tree)


def test_latin_1_and_strings_that_were_never_written(python_way, tmp_path):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w") as file:
        file.createDimension("n", 2)
        file.createDimension("length", 3)
        file.createVariable("short", str, ("n",))[0] = "x"
        word = file.createVariable("word", "S1", ("n", "length"))
        word[:] = np.array(["été".encode("latin-1"), b"a"]).view("S1").reshape(2, 3)
        word._Encoding = "ISO-8859-1"
    python_way.load(path)
    xr.testing.assert_identical(xr.load_dataset(python_way.export("b.nc")), xr.load_dataset(path))


def test_lengths_of_time_over_32_bits_go_to_netcdf3(python_way):
    python_way.db.store("wait", np.array([1, 2 * 10**12 + 1]), attrs={"units": "nanoseconds"})
    with netCDF4.Dataset(python_way.export("a.nc3")) as file:
        assert file["wait"][:].tolist() == [1, 2 * 10**12 + 1]


def store_dates(db, dates, unit, bounds_unit):
    def counted(dates, unit):
        name = {"s": "seconds", "us": "microseconds", "ns": "nanoseconds"}[unit]
        attrs = {"units": f"{name} since 1970-01-01", "calendar": "proleptic_gregorian"}
        return dates.astype(f"M8[{unit}]").view("i8"), attrs

    edges = np.stack([dates, dates + np.timedelta64(6, "h")], axis=1)
    with db.write() as tx:
        numbers, attrs = counted(dates, unit)
        tx.store("time", numbers, dims=["time"], attrs=attrs | {"bounds": "edges"})
        numbers, attrs = counted(edges, bounds_unit)
        tx.store("edges", numbers, dims=["time", "two"], attrs=attrs)
        tx.store("a", np.ones((len(dates), 2, 2)), dims=["time", "y", "x"])
    return edges


@pytest.mark.parametrize(
    ("name", "unit", "clock"),
    [
        ("a.nc", "us", "00:00"),
        ("a.nc3", "ns", "12:30:01"),
        ("a.nc3", "s", "12:30:01"),
        ("a.nc", "ns", "01:00:00.5"),
    ],
)
@pytest.mark.plain_only
def test_cdo_reads_stored_dates_and_their_bounds(way, name, unit, clock):
    days = ["2024-06-01", "2024-06-02", "2100-03-01"]
    dates = np.array([f"{day}T{clock}" for day in days[: 2 if "." in clock else 3]], "M8[ns]")
    edges = store_dates(way.db, dates, unit, "us")
    path = way.export(name, "a")
    assert cdo("showdate", path) == days[: len(dates)]
    back = xr.load_dataset(path)
    np.testing.assert_array_equal(back["time"], dates)
    np.testing.assert_array_equal(back["edges"], edges)
    with netCDF4.Dataset(path) as file:
        assert file.dimensions["time"].isunlimited()
        assert "units" not in file["edges"].ncattrs()


@pytest.mark.parametrize("name", ["a.nc", "a.nc3"])
def test_no_nanosecond_is_lost(python_way, name):
    dates = np.array(
        ["2024-06-01T00:00:00.123456789", "NaT", "2024-06-03T01:02:03.000000007"], "M8"
    )
    store_dates(python_way.db, dates, "ns", "ns")
    np.testing.assert_array_equal(xr.load_dataset(python_way.export(name))["time"], dates)


def float_times(path, numbers, units, dtype, calendar="standard"):
    attrs = {"units": units, "calendar": calendar, "bounds": "edges"}
    edges = np.add.outer(numbers, [0, 0.1]).astype(dtype)
    cells = np.ones((len(numbers), 2, 2))
    variables = {"a": (("time", "y", "x"), cells), "edges": (("time", "two"), edges)}
    xr.Dataset(variables, {"time": ("time", edges[:, 0], attrs)}).to_netcdf(path)
    return path


@pytest.mark.parametrize(
    ("numbers", "units", "dtype", "calendar"),
    [
        ([0.1, 0.7, 400.3], "days since 2000-01-01", "f4", "standard"),
        ([-9000.1, 1 / 3, 7 / 3, 90000.1], "hours since 2000-01-01", "f4", "standard"),
        ([60000.1, 60400 + 1 / 24], "days since 1850-01-01", "f8", "standard"),
        ([0.1, 0.7, 40000.3], "days since 0001-01-01", "f4", "noleap"),
    ],
)
@pytest.mark.plain_only
def test_cdo_reads_dates_that_xarray_made_of_floats(db, tmp_path, numbers, units, dtype, calendar):
    source = float_times(tmp_path / "in.nc", numbers, units, dtype, calendar)
    given = xr.load_dataset(source)
    tensordb.xarray.store(given, db)
    assert xr.load_dataset(db.path, engine=tensordb.xarray.Backend).time.attrs == given.time.attrs
    for name in "a.nc", "a.nc3":
        db.export(tmp_path / name)
        assert cdo("showtimestamp", tmp_path / name) == cdo("showtimestamp", source)
        back = xr.load_dataset(tmp_path / name)
        np.testing.assert_array_equal(back.time, given.time)
        np.testing.assert_array_equal(back.edges, given.edges)
        assert back.time.attrs == given.time.attrs


@pytest.mark.plain_only
def test_cdo_reads_floats_that_were_appended_in_other_units(db, tmp_path):
    files = [
        float_times(tmp_path / f"{year}.nc", [0.1, 0.7], f"days since {year}-01-01", "f4")
        for year in (2000, 2020)
    ]
    for file in files:
        db.import_file(file, if_exists="append", append_dim="time")
    db.export(path := tmp_path / "a.nc")
    assert cdo("showtimestamp", path) == [t for file in files for t in cdo("showtimestamp", file)]
    given = np.concatenate([xr.load_dataset(file).time for file in files])
    assert abs(xr.load_dataset(path).time.values - given).max() < np.timedelta64(1, "us")


@pytest.mark.parametrize("units", ["days since 20240601", "Hours since 2024-06-01 22:00 -02:00"])
def test_a_reference_date_is_spelled_so_that_cdo_reads_it(python_way, units):
    with python_way.db.write() as tx:
        tx.store("time", np.array([1.0]), dims=["time"], attrs={"units": units})
        tx.store("a", np.ones((1, 2, 2)), dims=["time", "y", "x"])
    assert cdo("showdate", python_way.export("a.nc")) == ["2024-06-02"]


@pytest.fixture
def field(tmp_path):
    """On a curved grid without coordinates of its own, as ocean models have it."""
    random = np.random.default_rng(0)
    time = pd.date_range("2001-01-01", periods=4)
    t = xr.DataArray(random.random((4, 3, 5)), dims=("time", "y", "x"), attrs={"units": "K"})
    dataset = xr.Dataset(
        {"t": t.assign_attrs(grid_mapping="crs"), "other": ("n", [1, 2])},
        {
            "time": ("time", time, {"bounds": "time_bnds"}),
            "lat": (("y", "x"), random.random((3, 5)), {"bounds": "lat_bnds"}),
            "run": ("time", ["a", "b", "c", "d"]),
            "height": 2.0,
        },
    )
    dataset["time_bnds"] = ("time", "two"), np.stack([time, time + pd.Timedelta(days=1)], axis=1)
    dataset["lat_bnds"] = ("y", "x", "four"), random.random((3, 5, 4))
    dataset["crs"] = (), 0, {"grid_mapping_name": "latitude_longitude"}
    dataset.to_netcdf(tmp_path / "field.nc", encoding={"time": {"units": "days since 2001-01-01"}})
    return tmp_path / "field.nc"


@pytest.mark.parametrize(
    ("text", "like"),
    [
        ("t", lambda d: d),
        ("t[1:3, ::-1, 2:]", lambda d: d.isel(time=[1, 2], y=[2, 1, 0], x=[2, 3, 4])),
        ("t[[3, 0]][:, 1]", lambda d: d.isel(time=[3, 0], y=1)),
        ("t[2].T", lambda d: d.isel(time=2).assign(t=d.t[2].T)),
        (
            "t[:, 1:] - mean(t, axis=0)[1:]",
            lambda d: d.assign(t=d.t - d.t.mean("time")).isel(y=[1, 2]),
        ),
        (
            "t.rolling(time=2).mean()",
            lambda d: d.assign(t=d.t.rolling(time=2).mean()),
        ),
        (
            "t.resample(time='2D').max()",
            lambda d: d.drop_dims(["time", "two"]).assign(
                t=d.t.drop_vars("run").resample(time="2D").max()
            ),
        ),
        ("max(t, axis=0)", lambda d: d.drop_dims(["time", "two"]).assign(t=d.t.max("time"))),
        ("max(t, axis=2)", lambda d: d.drop_dims(["x", "four"]).assign(t=d.t.max("x"))),
    ],
)
def test_a_value_takes_its_coordinates_along(python_way, field, text, like):
    python_way.load(field)
    path = python_way.query("out.nc", text)
    expected = like(xr.load_dataset(field, decode_coords="all").drop_vars("other"))
    got = xr.load_dataset(path, decode_coords="all")
    xr.testing.assert_allclose(got.rename({"result": "t"} if "result" in got else {}), expected)


def test_one_variable_is_a_compressed_cf_file(way, field):
    way.load(field)
    expected = xr.load_dataset(field, decode_coords="all").drop_vars("other")
    xr.testing.assert_identical(
        xr.load_dataset(way.export("t.nc", "t"), decode_coords="all"), expected
    )
    with netCDF4.Dataset(way.query("q.nc", "t[1:]")) as file:
        assert file["result"].filters()["zlib"] and file["result"].units == "K"
    with h5py.File(way.query("q.h5", "t[1:]")) as file:
        assert file["time"][:].tolist() == [1, 2, 3]
    assert np.load(way.query("q.npz", "t[1:]"))["time"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "text",
    ["t[1:, 1:] - t[:-1, :-1]", "t[:, [2, 0, 1]][0] * 1", "concatenate([t[:, 1:], t[:, :1]], 1)"],
)
def test_cells_that_have_moved_lose_their_latitudes(python_way, field, text):
    python_way.load(field)
    back = xr.load_dataset(python_way.query("out.nc", text), decode_coords="all")
    assert "lat" not in back.variables and "height" in back.coords


def test_values_with_other_labels_get_dimensions_of_their_own(db, field, tmp_path):
    db.import_file(field)
    t = db["t"]
    db.export(tmp_path / "a.nc", {"a": t[:2], "b": t[2:], "c": t[2:] * 2, "d": t[1:3] - t[:2]})
    back, source = xr.load_dataset(tmp_path / "a.nc"), xr.load_dataset(field)
    assert [back[name].dims[0] for name in "abcd"] == ["time", "time_2", "time_2", "d_dim0"]
    np.testing.assert_array_equal(back["time_2"], source["time"][2:])
    np.testing.assert_array_equal(back[back["time_2"].attrs["bounds"]], source["time_bnds"][2:])


@pytest.mark.parametrize("form", ["netcdf", "netcdf-plain"])
def test_chunks_of_every_size_and_edge(tmp_path, form):
    random = np.random.default_rng(0)
    arrays = {
        "rows": random.integers(0, 99, (3, 70, 33), np.int16),
        "long": random.random((2, 2500)),
        "bytes": random.integers(0, 99, 9000, np.uint8),
        "e\u0301": np.arange(3.0),
        "empty": np.zeros((2, 0), np.float32),
    }
    with tensordb.open(tmp_path / "x.tdb", memory=1 << 16) as db:
        db.update(arrays)
        db.export(tmp_path / "a.nc", format=form)
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        for name, values in arrays.items():
            variable = file[name.replace("e\u0301", "é")]
            np.testing.assert_array_equal(variable[:].data, values, strict=True)
            assert variable.filters()["zlib"] == (form == "netcdf")


@pytest.mark.parametrize(
    ("name", "masked"),
    [
        ("netcdf/iris_ostia_monthly.nc", {}),
        ("netcdf/iris_nemo_1m_20150101-20150201_grid-T.nc", {}),
        ("netcdf/iris_toa_brightness_stereographic.nc", {}),
        ("labelled/issue672.nc", {"azi_angle_trip": 12}),
        ("labelled/test_gold.nc", {}),
    ],
)
@pytest.mark.plain_only
def test_public_files_are_equal_in_their_readers(way, ostia, tmp_path, name, masked):
    source = ostia.parents[1] / name
    assert way.load(source) == masked
    path = way.export("out.nc")
    assert_same_in_netcdf4(path, source)
    expected = xr.load_dataset(source)
    with netCDF4.Dataset(source) as file:
        for variable in masked:  # xarray heeds no valid range
            expected[variable].values[file[variable][:].mask] = np.nan
    xr.testing.assert_identical(xr.load_dataset(path), expected)
    if "gold" in name:  # which crashes CDO
        return
    assert cdo("showdate", path) == cdo("showdate", source)
    cdo("fldmean", path, tmp_path / "got.nc")
    cdo("fldmean", source, tmp_path / "want.nc")
    xr.testing.assert_equal(
        *(xr.load_dataset(tmp_path / mean, decode_times=False) for mean in ("got.nc", "want.nc"))
    )
