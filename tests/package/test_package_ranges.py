"""Attributes that bound a tensor's values, when those are replaced."""

import netCDF4
import numpy as np
import pytest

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


@pytest.mark.parametrize("statement", ["t = t[::-1]", "t = t[:0]", "t[0, 0] = -1", "t = ['a']"])
def test_ranges_stay_unless_all_the_values_are_replaced_by_ones_outside(db, statement):
    db.store("t", KELVIN, attrs=RANGES)
    db.exec(statement)
    assert set(db["t"].attrs) == set(RANGES)


def test_a_range_that_marks_cells_as_missing_stays(db):
    db.store("raw", [5, -999, 7], attrs={"valid_min": 0, "valid_max": "high"})
    db.exec("raw = raw[1:]")
    assert dict(db["raw"].attrs) == {"valid_min": 0, "valid_max": "high"}
