"""Reads of a store that is not in the system's cache, which ask for their chunks ahead."""

import os

import numpy as np
import pytest
import tensordb
from numpy.testing import assert_array_equal

KEYS = [
    np.s_[:, 9, 9],
    np.s_[::-3, 40, ::-1],
    np.s_[5:, :16, :16],
    np.s_[::50],
    np.s_[7],
    np.s_[:, ::8, ::8],
]


@pytest.mark.parametrize("chunks", [(2, 16, 16), (1, 4, 8), (4, 2**40, 16)])
def test_regions_that_leap_read_the_same_from_a_cold_cache(tmp_path, chunks):
    path = tmp_path / "x.tdb"
    values = np.random.default_rng(0).random((603, 48, 48), np.float32)
    values[100:140] = 0  # these chunks are absent
    with tensordb.open(path) as db:
        db.store("a", values[:600], chunks=chunks)
        db["a"].append(values[600:])
    for key in KEYS:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        with tensordb.open(path, threads=3) as db:
            assert_array_equal(db["a"][key], values[key])
