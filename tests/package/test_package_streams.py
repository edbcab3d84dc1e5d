"""Data that is held elsewhere, in and out."""

import tracemalloc

import h5py
import netCDF4
import numpy as np
import pytest
import tensordb
from numpy.testing import assert_array_equal

VALUES = np.random.default_rng(2).random((30, 41, 7)).astype(np.float32)


class Sliceable:
    shape, dtype = VALUES.shape, VALUES.dtype

    def __init__(self, fail_at=None):
        self.sizes, self.fail_at = [], fail_at

    def __getitem__(self, key):
        if len(self.sizes) == self.fail_at:
            raise ConnectionError("the source is gone")
        self.sizes.append(VALUES[key].size)
        return VALUES[key]


@pytest.fixture(params=["memmap", "big-endian memmap", "h5py", "zarr", "netCDF4"])
def outside(request, tmp_path):
    """An empty array in another library's file."""
    path, shape, chunks = tmp_path / "outside", VALUES.shape, (7, 9, 4)
    if "memmap" in request.param:
        yield np.memmap(path, ">f4" if "big" in request.param else "f4", "w+", shape=shape)
    elif request.param == "zarr":
        import zarr

        yield zarr.create_array(path, shape=shape, chunks=(16, 16, 4), dtype="f4")
    elif request.param == "h5py":
        with h5py.File(path, "w") as file:
            yield file.create_dataset("v", shape, "f4", chunks=chunks)
    else:
        with netCDF4.Dataset(path, "w") as file:
            dims = [file.createDimension(name, n) for name, n in zip("tyx", shape)]
            yield file.createVariable("v", "f4", dims, chunksizes=chunks)


def test_out_and_in_again(db, outside, small_blocks):
    db.store("a", VALUES, chunks=(4, 8, 7))
    for tensor, expected in (db["a"] * 2, VALUES * 2), (db["a"], VALUES):
        tensor.copy_to(outside)
        assert_array_equal(outside[...], expected)
    db.store("b", outside, chunks=(5, 5, 5))
    db["a"][::-1] = outside
    db["a"].append(outside)
    assert_array_equal(db["b"].compute(), VALUES, strict=True)
    assert_array_equal(db["a"], np.concatenate([VALUES[::-1], VALUES]))
    assert not (db["b"] - outside).any()
    assert db["b"].dims == (("t", "y", "x") if hasattr(outside, "dimensions") else (None,) * 3)


def test_a_source_with_dtypes_of_its_own(db):
    source = Sliceable()
    source.dtype = "another library's float"
    assert_array_equal(db.store("a", source).compute(), VALUES, strict=True)


def test_a_source_is_read_once_and_in_parts(db, small_blocks):
    source = Sliceable()
    db.store("a", source, chunks=(4, 8, 7), dtype="f8")
    assert sum(source.sizes) == VALUES.size > 4 * max(source.sizes)
    assert_array_equal(db["a"].compute(), VALUES.astype("f8"), strict=True)


@pytest.mark.plain_only
def test_a_large_source_is_never_held_whole(db, tmp_path):
    with h5py.File(tmp_path / "large.h5", "w") as file:
        source = file.create_dataset("v", (64, 1024, 1024), "f4", chunks=(1, 256, 256), fillvalue=3)
        tracemalloc.start()
        db["a"] = source
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < source.nbytes / 3
    assert db["a"].sum() == 3 * 64 * 2**20


def test_a_failing_source_changes_nothing(db, small_blocks):
    db.store("a", np.ones_like(VALUES), attrs={"units": "K"}, dims=("t", "y", "x"))
    with db.write() as tx:
        for name in "a", "new":
            with pytest.raises(ConnectionError):
                tx.store(name, Sliceable(fail_at=2), chunks=(4, 8, 7))
        with pytest.raises(ConnectionError):
            tx["a"][...] = Sliceable(fail_at=2)
    assert list(db) == ["a"] and (db["a"] == 1).all()
    db["a"] = Sliceable()
    assert (list(db), db["a"].attrs, db["a"].dims) == (["a"], {"units": "K"}, ("t", "y", "x"))
    assert_array_equal(db["a"], VALUES)


def test_storing_from_inside_a_walk_over_an_hdf5_file(db, tmp_path, small_blocks):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["a"], file["scalar"], file["empty"] = VALUES, 2.5, np.zeros((0, 3))
        file.visititems(db.__setitem__)  # h5py holds its global lock meanwhile
    assert_array_equal(db["a"], VALUES)
    assert (db["scalar"].item(), db["empty"].shape) == (2.5, (0, 3))


def test_masked_cells(db):
    floats = np.ma.masked_array([1, 1e20, 3], [0, 1, 0], "f4")
    integers = np.ma.masked_array([1, 2, 3], [0, 1, 0], "i2")
    db["f"] = floats
    assert_array_equal(db["f"].compute(), np.array([1, np.nan, 3], "f4"), strict=True)
    assert_array_equal(db.store("h", floats, dtype="f2"), [1, np.nan, 3])
    assert_array_equal(db.store("i", integers, dtype="f4"), [1, np.nan, 3])
    assert_array_equal(db.store("i", integers, fill=-1).compute(), integers.filled(-1), strict=True)
    assert_array_equal(db["i"] + floats, [2, np.nan, 6])
    db["f"][:] = integers[[1, 0, 2]]
    db["f"][2] = np.ma.masked
    assert_array_equal(db["f"], [np.nan, 1, np.nan])
    for action, message in (
        (lambda: db.store("j", integers), "fill="),
        (lambda: db["i"] + integers, "fill="),
        (lambda: db.store("j", integers, fill=0.5), "0.5"),
    ):
        with pytest.raises(tensordb.RangeError, match=message):
            action()


def test_a_stored_fill_is_the_tensors_own(db, small_blocks):
    db.store("a", [1.0], dims=["x"], attrs={"k": 1})
    db.store("a", db["a"] + 1, fill=np.nan).resize(2)
    assert_array_equal(db["a"], [2, np.nan])
    assert (db["a"].dims, db["a"].attrs) == (("x",), {"k": 1})
    assert db.store("b", Sliceable(), fill=7).fill == 7
    assert db.store("s", [5, 5, 0], sparse=True, fill=5).stored_cells == 1


def test_a_packed_netcdf_variable_is_unpacked(db, tmp_path, small_blocks):
    with netCDF4.Dataset(tmp_path / "x.nc", "w") as file:
        variable = file.createVariable("v", "i2", [file.createDimension("x", 5000)], fill_value=-1)
        variable.scale_factor = 0.5
        variable[:4000] = np.arange(4000) / 2
        db["v"] = variable
    assert_array_equal(db["v"], np.r_[np.arange(4000) / 2, [np.nan] * 1000])


def test_the_land_in_real_sea_temperatures_is_nan(db, ostia, small_blocks):
    with netCDF4.Dataset(ostia) as file:
        db["sst"] = file["surface_temperature"]
        expected = file["surface_temperature"][:]
    assert expected.mask.any()
    assert_array_equal(db["sst"].compute(), expected.filled(np.nan), strict=True)
    assert db["sst"].dims == ("time", "latitude", "longitude")
