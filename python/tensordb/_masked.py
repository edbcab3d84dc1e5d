"""Masked arrays, whose masked cells become NaN, missing text or a fill value."""

from typing import Any

import numpy as np

from . import _arrays, _core
from ._arrays import Array
from ._errors import RangeError


def _refuse_mask(dtype: np.dtype[Any]) -> RangeError:
    return RangeError(
        f"masked cells cannot be NaN in {dtype}; use store() with fill= or a floating dtype="
    )


def unmask(array: Array) -> Array:
    if not np.ma.is_masked(array):
        return np.asarray(array)
    if array.dtype.kind in "USTO":
        return np.where(np.ma.getmaskarray(array), np.array(None), np.asarray(array, object))
    if array.dtype.kind in "biu":
        raise _refuse_mask(array.dtype)
    return np.asarray(np.ma.filled(array, np.nan))


def unmasked_node(txn: _core.Txn, array: Array, code: int, fill: object) -> _core.Node:
    """A masked array converted as by storing, with `fill`, or else NaN, in its masked cells."""
    if fill is None and _arrays.dtype_of(code).kind in "biu":
        raise _refuse_mask(_arrays.dtype_of(code))
    mask = _arrays.wrap(txn, np.ma.getmaskarray(array))
    values = _core.convert(txn, _arrays.wrap(txn, np.asarray(np.ma.filled(array, 0))), code)
    filler = _arrays.scalar(txn, np.nan if fill is None else fill, code)
    return _core.call(txn, "where", (), (mask, filler, values))
