"""Attributes that bound a tensor's values, when those are replaced."""

import dask.array
import netCDF4
import numpy as np
import pytest
import xarray as xr

KELVIN = np.float32([[271.3, np.nan], [290, 300.1]])
RANGES = {"valid_range": [270, 320], "valid_max": 320, "actual_range": np.float32([271.3, 300.1])}


@pytest.mark.parametrize("statement", ["t = t - 273.15", "t -= 273.15", "t[:] = t - 273.15"])
def test_new_values_are_not_masked_by_the_range_of_the_old(db, tmp_path, statement):
    db.store("t", KELVIN, dims=["y", "x"], attrs=RANGES | {"note": "kept"})
    db.exec(statement)
    assert set(db["t"].attrs) == {"valid_max", "note"}
    db.export(tmp_path / "t.nc")
    with netCDF4.Dataset(tmp_path / "t.nc") as file:
        np.testing.assert_array_equal(file["t"][:].filled(np.nan), KELVIN - np.float32(273.15))


@pytest.mark.parametrize(
    "statement", ["t = t[::-1]", "t = t[:0]", "t[0, 0] = -1", "t[t > 295] = -999", "t = ['a']"]
)
def test_ranges_stay_unless_all_the_values_are_replaced_by_ones_outside(db, statement):
    db.store("t", KELVIN, attrs=RANGES)
    db.exec(statement)
    assert set(db["t"].attrs) == set(RANGES)


def test_a_range_that_marks_cells_as_missing_stays(db):
    db.store("raw", [5, -999, 7], attrs={"valid_min": 0, "valid_max": "high"})
    db.exec("raw = raw[1:]")
    assert dict(db["raw"].attrs) == {"valid_min": 0, "valid_max": "high"}


@pytest.mark.parametrize("outlier", [321, -999])
def test_an_old_outlier_does_not_keep_a_range_that_would_mask_everything(db, outlier):
    db.store("t", np.float32([271, 280, outlier]), attrs=RANGES)
    db.exec("t = t - 273.15")
    assert set(db["t"].attrs) == {"valid_max"}


@pytest.mark.parametrize("labelled", [False, True])
def test_values_that_come_in_blocks_or_with_labels_drop_it_too(db, labelled):
    db.store("t", KELVIN, dims=["y", "x"], attrs=RANGES)
    values = dask.array.from_array(KELVIN - 273, 1)
    db["t"] = xr.DataArray(values, {"y": [1, 2]}, ["y", "x"]) if labelled else values
    assert set(db["t"].attrs) == {"valid_max"}


@pytest.mark.parametrize(
    ("values", "limits"),
    [(np.float16([0.1, 0.3]), [0.1, 0.3]), (np.uint64([1, 2**60 + 1]), [1, 2**61])],
)
def test_limits_are_compared_in_the_dtype_of_the_values(db, values, limits):
    db.store("t", values, attrs={"valid_range": limits})
    db["t"] = values[::-1]
    assert "valid_range" in db["t"].attrs
    db["t"] = values * 3
    assert "valid_range" not in db["t"].attrs


def test_the_range_of_packed_numbers_is_left_alone(db):
    db.store("t", np.int16([100, 200]), attrs={"scale_factor": 0.1, "valid_range": [0.0, 250.0]})
    db.exec("t += 100")
    assert "valid_range" in db["t"].attrs


def test_an_exported_pad_is_not_masked(db, tmp_path):
    t = db.store("t", np.int16([1, 2, 3]), dims=["x"], attrs={"valid_range": [1, 3]})
    db.export(tmp_path / "t.nc", {"t": np.pad(t, 1)})
    with netCDF4.Dataset(tmp_path / "t.nc") as file:
        assert file["t"][:].tolist() == np.pad([1, 2, 3], 1).tolist()
