"""HDF5 and NetCDF, the CF conventions, and appending file by file."""

import json
import math

import cftime
import h5py
import ml_dtypes
import netCDF4
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import xarray as xr
from files import (
    assert_same,
    attributes,
    load,
    random_bits,
    random_values,
    read,
    save,
)
from harness import DTYPES, same_bits, tool
from tensordb import Error

pytestmark = pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
NUMPY_DTYPES = [dtype for dtype in DTYPES if dtype != ml_dtypes.bfloat16]
STORAGE = [
    {},
    {"chunks": (2, 3)},
    {"chunks": (2, 3), "compression": "gzip"},
    {"chunks": (4, 2), "compression": "gzip", "shuffle": True},
    {"chunks": (4, 2), "compression": "gzip", "fletcher32": True},
]


def opened(path, **options):
    return xr.load_dataset(
        path, decode_times=False, decode_timedelta=False, decode_coords=False, **options
    )


def test_hdf5_of_every_dtype_and_storage(store, tmp_path):
    arrays = {"scalar": np.array(2.5), "g/h/empty": np.zeros((0, 2), np.int8)}
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=512) as file:
        file.update(arrays)
        for dtype in NUMPY_DTYPES:
            values = random_bits(dtype, (5, 7))
            for i, storage in enumerate(STORAGE):
                file.create_dataset(f"{dtype}/{i}", data=values, **storage)
                arrays[f"{dtype}/{i}"] = values
            values = arrays[f"{dtype}/big"] = random_values(dtype, (5, 7))
            file[f"{dtype}/big"] = values.astype(dtype.newbyteorder(">"))
        holes = file.create_dataset(
            "holes", (9, 9), "f4", chunks=(4, 4), compression=1, fillvalue=7
        )
        holes[5, 5] = 1
        file.create_dataset("unwritten", (3,), "i2", fillvalue=3)
        file.create_dataset("enum", data=[1, 5], dtype=h5py.enum_dtype({"a": 1, "b": 5}, "i2"))
        arrays |= {
            name: np.array(file[name][...].tolist(), file[name].dtype.str)
            for name in ("holes", "unwritten", "enum")
        }
    assert sorted(load(store, tmp_path / "a.h5")) == sorted(arrays)
    with h5py.File(save(store, tmp_path / "b.h5", *arrays)) as back:
        for name, values in arrays.items():
            assert same_bits(back[name][...], values), name


def test_large_chunked_hdf5_under_a_small_budget(tmp_path):
    values = np.random.default_rng(0).integers(0, 9, (19, 300, 410)).astype(np.float32)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset(
            "planes", data=values, chunks=(1, 300, 410), compression=1, shuffle=True
        )
        file.create_dataset("boxes", data=values, chunks=(5, 70, 33), compression=1)
    tool("import", tmp_path / "x.tdb", tmp_path / "a.h5", "--memory", "4M")
    tool("export", tmp_path / "x.tdb", tmp_path / "b.nc", "--memory", "4M")
    for back in opened(tmp_path / "b.nc").values():
        assert_same(back.values, values)
    tool("import", tmp_path / "x.tdb", tmp_path / "a.h5", "--memory", "4M", "--append=1")
    tool("export", tmp_path / "x.tdb", tmp_path / "b.npz")
    for back in np.load(tmp_path / "b.npz").values():
        assert_same(back, np.hstack([values, values]))


def test_hdf5_keeps_attributes_and_dimension_names(store, tmp_path):
    kept = {
        "units": "°C",
        "n": 2**63 + 1,
        "range": [-math.inf, 0.1],
        "on": True,
        "tags": ["a", "b"],
        "one": [3],
    }
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["g/a"], file["g/t"] = np.zeros((2, 3)), [1, 2]
        file["g/a"].attrs.update(kept | {"gap": np.nan, "fixed": np.bytes_("ab")})
        file["g/t"].make_scale()
        file["g/a"].dims[0].attach_scale(file["g/t"])
        file["g/a"].dims[1].label = "x"
        file.attrs["title"], file["g"].attrs["level"] = "top", 1
    load(store, tmp_path / "a.h5")
    attributes(store, "g/t").update({"object": {"k": None}})
    load(store, save(store, tmp_path / "b.h5", "g/a", "g/t"), prefix="again/")
    for prefix in ("", "again/"):
        got = dict(attributes(store, f"{prefix}g/a"))
        assert math.isnan(got.pop("gap")) and got == kept | {"fixed": "ab"}
        assert [store.tx[f"{prefix}g/{name}"].dims for name in "at"] == [("t", "x"), ("t",)]
        assert attributes(store, prefix) == {"title": "top"}
        assert attributes(store, f"{prefix}g/") == {"level": 1}
    with h5py.File(tmp_path / "b.h5") as back:
        assert [dim.label for dim in back["g/a"].dims] == ["t", "x"]
        assert back["g/t"].attrs["object"] == '{"k": null}'


def test_a_second_file_does_not_overwrite_the_attributes_of_the_store(store, tmp_path):
    skipped = []
    for name in ("a", "b"):
        xr.Dataset({name: 1}, attrs={"title": name}).to_netcdf(tmp_path / "f.nc")
        load(store, tmp_path / "f.nc", skipped=skipped)
    assert attributes(store, "") == {"title": "a"} and "'title'" in skipped[0]
    load(store, tmp_path / "f.nc", if_exists="replace")
    assert attributes(store, "") == {"title": "b"}


@pytest.mark.parametrize("extension", ["h5", "nc"])
def test_no_file_makes_us_read_another(store, tmp_path, extension):
    (tmp_path / "other.bin").write_bytes(b"private!")
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["data"] = [7]
    with h5py.File(tmp_path / f"a.{extension}", "w") as file:
        file["ok"] = [1]
        file["link"] = h5py.ExternalLink(tmp_path / "other.h5", "/")
        file["soft"] = h5py.SoftLink("/link/data")
        file.create_dataset("stored", (8,), "u1", external=[(tmp_path / "other.bin", 0, 8)])
        layout = h5py.VirtualLayout((1,), "i8")
        layout[:] = h5py.VirtualSource(tmp_path / "other.h5", "data", (1,))
        file.create_virtual_dataset("virtual", layout)
        file["loop"] = file["/"]
    skipped = []
    assert load(store, tmp_path / f"a.{extension}", skipped=skipped) == ["ok"]
    assert [text.split("'")[1] for text in skipped] == ["link", "soft", "stored", "virtual"]


def test_a_path_that_looks_like_an_address_is_a_path(tmp_path):
    (tmp_path / "file:" / "folder").mkdir(parents=True)
    name = "file://folder/a#mode=nczarr,file.nc"
    tool("exec", "x.tdb", "a = arange(3)", cwd=tmp_path)
    tool("export", "x.tdb", name, cwd=tmp_path)
    assert (tmp_path / name).is_file()
    tool("import", "x.tdb", name, "--as", "b", cwd=tmp_path)
    assert tool("query", "x.tdb", "sum(b)", cwd=tmp_path).stdout == "3\n"


def test_what_cannot_be_held_is_named_and_the_libraries_stay_quiet(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(ok=[1], latin=[b"caf\xe9"], void=h5py.Empty("f4"))
        file.create_dataset("lists", (2,), h5py.vlen_dtype("i4"))
        file.create_dataset("packed", (99,), "f8", compression=399, allow_unknown_filter=True)
        file.create_dataset("holes", (99, 99), "f4", chunks=(4, 4), compression=1)
    lines = tool("import", tmp_path / "x.tdb", tmp_path / "a.h5").stderr.splitlines()
    assert [line.split("'")[1] for line in lines] == ["latin", "lists", "packed", "void"]


def test_sparse_groups_of_anndata_and_10x(store, tmp_path):
    values = random_values(np.float32, (6, 6), 0.3)
    with h5py.File(tmp_path / "a.h5ad", "w") as file:
        for name, kind in [("X", "csr"), ("layers/raw", "csc"), ("matrix", "csc"), ("old", "csr")]:
            matrix = scipy.sparse.coo_array(values).asformat(kind)
            group = file.create_group(name)
            for part in ("data", "indices", "indptr"):
                group.create_dataset(part, data=getattr(matrix, part), compression="gzip")
            if name == "matrix":
                group.update(shape=values.shape, totals=[1, 2])
            elif name == "old":
                group.attrs.update(h5sparse_format=kind, h5sparse_shape=values.shape)
            else:
                group.attrs.update({"encoding-type": f"{kind}_matrix", "shape": values.shape})
    assert load(store, tmp_path / "a.h5ad") == ["X", "layers/raw", "matrix", "matrix/totals", "old"]
    for name in ("X", "`layers/raw`", "matrix", "old"):
        assert store.is_sparse(name)
        assert_same(store.query(name), values)
    with h5py.File(
        save(store, tmp_path / "b.h5", "matrix", "matrix/totals", cube="X[None]")
    ) as back:
        group = back["matrix"]
        parts = tuple(group[part][...] for part in ("data", "indices", "indptr"))
        assert group.attrs["encoding-type"] == "csr_matrix"
        assert_same(scipy.sparse.csr_array(parts, tuple(group.attrs["shape"])).toarray(), values)
    assert_same(read(store, tmp_path / "b.h5", only="cube"), values[None])


def packed_file(path, kind):
    f4, f8 = np.float32, np.float64
    cases = {
        "plain": ("i2", {}),
        "filled": ("f4", {"_FillValue": f4(3)}),
        "nan": ("f8", {"_FillValue": np.nan}),
        "small": ("i1", {"_FillValue": np.int8(-3)}),
        "wide": ("i4", {"missing_value": np.int32([3, 100])}),
        "single": (
            "i2",
            {"_FillValue": np.int16(-3), "scale_factor": f4(0.1), "add_offset": f4(273.15)},
        ),
        "double": ("i2", {"scale_factor": f8(0.1), "add_offset": f8(-1)}),
        "long": ("i4", {"scale_factor": f4(0.1), "add_offset": f4(2)}),
        "scaled": ("i2", {"scale_factor": f4(0.01), "valid_range": np.int16([-100, 100])}),
        "shifted": ("f4", {"add_offset": f4(0.1)}),
        "unsigned": ("i1", {"_Unsigned": "true", "_FillValue": np.int8(-3)}),
    }
    with netCDF4.Dataset(path, "w", format=kind) as file:
        file.createDimension("time", None)
        file.createDimension("x", 2)
        file.history = "made"
        for name, (dtype, marks) in cases.items():
            variable = file.createVariable(
                name, dtype, ("time", "x"), fill_value=marks.pop("_FillValue", None)
            )
            variable[:] = [[-3, 3], [100, -77]]
            variable.setncatts(marks)
    return path


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA", "NETCDF4"])
def test_netcdf_is_decoded_as_xarray_does_and_only_once(store, tmp_path, kind, raw):
    path = packed_file(tmp_path / "a.nc", kind)
    names = load(store, path, raw=raw)
    for name, expected in opened(path, mask_and_scale=not raw).items():
        assert_same(store.query(f"`{name}`"), expected.values)
        assert store.tx[name].dims == ("time", "x")
    for out in ("b.nc", "b.nc3"):
        back = opened(save(store, tmp_path / out, *names))
        xr.testing.assert_equal(back, opened(path))
        assert back.attrs == {"history": "made"}
    assert ("valid_range" in attributes(store, "scaled")) == raw
    with scipy.io.netcdf_file(tmp_path / "b.nc3", mmap=False) as classic:
        assert classic.variables["plain"][1, 1] == -77


def test_a_float64_missing_value_masks_float32(store, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = np.float32([1, 1e20])
        file["a"].attrs["missing_value"] = 1e20
    assert_same(read(store, tmp_path / "a.h5"), np.float32([1, np.nan]))


def test_masking_never_rounds_an_integer(store, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = [2**53 + 1, -1]
        file["a"].attrs["_FillValue"] = -1
    with pytest.raises(Error, match="9007199254740993 would lose digits"):
        read(store, tmp_path / "a.h5")


def test_netcdf_groups_dtypes_and_short_variables(store, tmp_path):
    dtypes = [d for d in NUMPY_DTYPES if d.kind in "iuf" and d != np.float16]
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("t", None)
        group = file.createGroup("g/h")
        group.setncatts({"limits": [np.nan, np.inf]})
        group.setncattr_string("tags", ["a", "é"])
        group.createDimension("x", 3)
        for dtype in dtypes:
            group.createVariable(str(dtype), dtype, ("t", "x"), zlib=True)[:] = random_values(
                dtype, (4, 3)
            )
        group.createVariable("x", "i2", ("t", "x"))[:] = np.ones((4, 3))
        file.createVariable("short", "f4", ("t",), fill_value=9)[:2] = [1, 2]
    names = load(store, tmp_path / "a.nc")
    assert_same(store.query("short"), np.float32([1, 2, np.nan, np.nan]))
    assert_same(store.query("`g/h/x`"), np.ones((4, 3), np.int16))
    save(store, tmp_path / "b.nc", *names, flag="short > 1")
    back = opened(tmp_path / "b.nc", group="g/h")
    for dtype in dtypes:
        assert_same(back[str(dtype)].values, random_values(dtype, (4, 3)))
    assert back.attrs["tags"] == ["a", "é"]
    assert_same(back.attrs["limits"], np.array([np.nan, np.inf]))
    assert_same(opened(tmp_path / "b.nc")["flag"].values, np.array([False, True, False, False]))
    assert read(store, tmp_path / "b.nc", only="flag").dtype == bool
    assert sorted(load(store, tmp_path / "a.nc", format="hdf5", prefix="_"))[-1] == "_short"


@pytest.mark.parametrize("size", [1, 3000, 5000, 9000])
def test_a_small_netcdf3_with_a_long_header(store, tmp_path, size):
    dataset = xr.Dataset({"a": ("x", [1.0, 2.0])}, attrs={f"k{i}": "x" * size for i in range(3)})
    dataset.to_netcdf(path := tmp_path / "a.nc", engine="scipy")
    assert_same(read(store, path), np.array([1.0, 2.0]))
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(Error, match="cut off"):
        read(store, path)


def test_netcdf_refuses_two_lengths_for_one_dimension(store, tmp_path):
    store.run('a = zeros(2); b = zeros(3); a.dims = ("x",); b.dims = ("x",)')
    with pytest.raises(Error, match="dimension 'x' has length 3, and 2"):
        save(store, tmp_path / "a.nc", "a", "b")


def test_public_netcdf_files_round_trip(store, tmp_path, data):
    for path in sorted(data.glob("netcdf/*")):
        expected = opened(path)
        names = load(store, path, prefix=f"{path.stem}/")
        chosen = {name.partition("/")[2]: store.tx[name] for name in names}
        for name, variable in expected.variables.items():
            assert_same(np.asarray(chosen[name]), variable.values)
        store.tx.export(tmp_path / "b.nc", chosen)
        xr.testing.assert_identical(opened(tmp_path / "b.nc"), expected)


def night(path, times, units="days since 2000-01-01", dtype="f8", unlimited=True, **changes):
    """A file of a few time steps, whose field repeats its times."""
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("x", 2)
        file.createDimension("time", None if unlimited else len(times))
        file.createVariable("x", "f4", ("x",))[:] = changes.get("x", [np.nan, 5])
        time = file.createVariable("time", dtype, ("time",))
        time.setncatts(
            {"units": units, "calendar": changes.get("calendar", "standard"), "bounds": "edges"}
        )
        time[:] = times
        file.createVariable("edges", dtype, ("time", "x"))[:] = np.outer(times, [1, 1])
        field = file.createVariable(
            changes.get("field", "sst"), "f4", ("x", "time") if unlimited else ("time", "x")
        )
        field.units = changes.get("field_units", "K")
        field[:] = np.outer([1, 1], times) if unlimited else np.outer(times, [1, 1])
    return path


@pytest.mark.parametrize("unlimited", [True, False])
def test_nights_extend_the_time_dimension(store, tmp_path, unlimited):
    for times in ([1, 2], [5], [3, 4]):
        load(store, night(tmp_path / "a.nc", times, unlimited=unlimited), if_exists="append")
    expected = np.float32([[1, 2, 3, 4, 5]] * 2)
    assert_same(store.query("sst"), expected if unlimited else expected.T)
    assert_same(store.query("time"), expected[0].astype(float))
    assert_same(store.query("x"), np.float32([np.nan, 5]))
    assert store.tx["edges"].dims == ("time", "x") and attributes(store, "sst") == {"units": "K"}


@pytest.mark.parametrize(
    "calendar", ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]
)
def test_time_units_are_converted(store, tmp_path, calendar):
    first = "hours since 1899-12-30 06:00"
    load(store, night(tmp_path / "a.nc", [0], first, calendar=calendar), if_exists="append")
    others = [
        "days since 2004-03-01",
        "seconds since 1970-1-1T12:30:15.5Z",
        "days since 1500-02-28",
        "minutes since 2100-03-01 00:00:00 -06:00",
    ]
    dates = [cftime.num2date(0, first, calendar)]
    for units in others:
        load(store, night(tmp_path / "a.nc", [90], units, calendar=calendar), if_exists="append")
        stored = cftime.num2date(store.query("time"), attributes(store, "time")["units"], calendar)
        dates.append(cftime.num2date(90, units, calendar))
        assert list(stored) == sorted(dates)
        assert store.query("all(edges[:, 0] == time)")


def test_integer_times_are_converted_exactly(store, tmp_path):
    for year in 1970, 2020:
        path = night(tmp_path / "a.nc", [1], f"nanoseconds since {year}-01-01", "i8")
        load(store, path, if_exists="append")
    assert store.query("time[1]") == np.datetime64("2020-01-01", "ns").astype(np.int64) + 1


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"times": [3, 2]}, "'time': the label 2000-01-03 is already stored"),
        ({"times": [0], "units": "days since 2000-01-02"}, "label 2000-01-02 is already stored"),
        ({"times": [3], "units": "months since 2000-01-01"}, "cannot be converted"),
        ({"times": [3], "calendar": "noleap"}, "calendar is 'noleap'"),
        ({"times": [3], "x": [0, 5]}, "'x': .* differs"),
        ({"times": [3], "field_units": "degC"}, "'sst': its units 'degC'"),
        ({"times": [3], "field": "ice"}, "'ice': .* same variables"),
    ],
)
def test_a_night_that_does_not_fit_is_refused(store, tmp_path, second, cause):
    load(store, night(tmp_path / "a.nc", [1, 2], dtype="i4"), if_exists="append")
    with pytest.raises(Error, match=cause):
        load(store, night(tmp_path / "b.nc", dtype="i4", **second), if_exists="append")


def test_hdf5_grows_along_its_unlimited_axis(store, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("log", data=[[1], [2]], maxshape=(2, None))
        file["gain"] = [3, 4]
    for _ in range(2):
        load(store, tmp_path / "a.h5", if_exists="append")
    assert_same(store.query("log"), np.array([[1, 1], [2, 2]]))
    assert_same(store.query("gain"), np.array([3, 4]))


def test_a_named_dimension_can_be_chosen(store, tmp_path):
    for x in (1, 2):
        xr.Dataset({"a": (("y", "x"), [[x], [x]])}, {"x": [x], "y": [7, 8]}).to_netcdf(
            tmp_path / "a.nc"
        )
        load(store, tmp_path / "a.nc", if_exists="append", append_dim="x")
    assert_same(store.query("a"), np.array([[1, 2], [1, 2]]))
    assert_same(store.query("y"), np.array([7, 8]))


@pytest.mark.parametrize(
    "value",
    [
        [10**18 - 1, 10**18, -(2**63)],
        [1, 2**64 - 1],
        [math.inf, -math.inf, 0.5],
        ['NaN \\" Infinity\\', "10000000000000000000"],
        [True, False],
    ],
)
def test_the_language_and_an_export_read_one_attribute_alike(store, tmp_path, value):
    store.put("a", np.ones(2))
    attributes(store, "a").update({"key": value})
    assert json.loads(store.printed("a.attrs['key']", json=True)) == value
    with h5py.File(save(store, tmp_path / "a.h5", "a")) as file:
        assert file["a"].attrs["key"].tolist() == value
