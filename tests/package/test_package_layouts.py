"""Loops whose way depends on how cells lie in a tile, against NumPy."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize(
    "shape", [(7, 33, 50), (900, 2, 3), (3, 5, 1500), (5, 4, 64), (70, 70, 17)]
)
@pytest.mark.parametrize("dtype", ["i1", "f4", "c16"])
def test_operands_that_repeat_along_any_axes(db, shape, dtype):
    draw = np.random.default_rng(0)
    db["x"] = x = draw.integers(0, 9, shape).astype(dtype)
    others = [
        draw.integers(0, 9, np.where(kept, shape, 1)).astype(dtype)
        for kept in itertools.product([False, True], repeat=3)
    ]
    for a, b in itertools.combinations(others, 2):
        assert_array_equal((db["x"] - a) * b + 1, (x - a) * b + 1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("fold", ["nansum", "nanmean", "nanvar"])
@pytest.mark.parametrize("odd", [[np.nan], [np.inf], [np.inf, -np.inf]])
def test_rows_whose_first_gap_comes_late(db, fold, odd):
    x = np.random.default_rng(1).normal(size=(40, 77))
    x[20, : len(odd)] = odd
    x[30, 76] = np.nan
    db["x"] = x
    assert_allclose(getattr(np, fold)(db["x"], axis=1), getattr(np, fold)(x, axis=1))


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8", "c16"])
def test_transposing_a_few_long_rows(db, dtype):
    for rows in range(3, 18):
        db[f"x{rows}"] = x = np.arange(rows * 75).reshape(rows, 75).astype(dtype)
        assert_array_equal(db[f"x{rows}"].T, x.T)
