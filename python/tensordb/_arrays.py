"""NumPy's dtypes and arrays, as the extension takes and gives them."""

import functools
import importlib
import itertools
import math
import operator
import os
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core
from ._errors import DTypeError, OutOfMemoryError

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
Box: TypeAlias = tuple[slice, ...]
Cell: TypeAlias = tuple[bytes, int]  # one value, and the code of its dtype

_NAMES = list(itertools.takewhile(bool, map(_core.dtype_name, itertools.count(1))))
_PHYSICAL_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def name_of(code: int) -> str:
    return str(_NAMES[code - 1])


@functools.cache
def dtype_of(code: int) -> np.dtype[Any]:
    if name_of(code) == "bfloat16":
        importlib.import_module("ml_dtypes")  # which teaches NumPy the name
    return np.dtype(name_of(code))


def code_of(dtype: DTypeLike) -> int:
    if isinstance(dtype, str) and dtype in _NAMES:
        return _NAMES.index(dtype) + 1
    return _code_of(np.dtype(dtype))


@functools.cache
def _code_of(dtype: np.dtype[Any]) -> int:
    name = dtype.name
    if name not in _NAMES:
        raise DTypeError(f"a tensor holds numbers or booleans, and cannot have the dtype {name}")
    return _NAMES.index(name) + 1


def lengths(values: ShapeLike) -> Shape:
    if isinstance(values, np.ndarray):
        values = values.tolist()
    if isinstance(values, Iterable):
        return tuple(map(operator.index, values))
    return (operator.index(values),)


def optional_lengths(values: ShapeLike | None) -> Shape | None:
    return None if values is None else lengths(values)


def of_cell(cell: Cell) -> Array:
    return np.ndarray((), dtype_of(cell[1]), bytearray(cell[0]))


def wrap(txn: _core.Txn, array: Array) -> _core.Node:
    """Only a memmap is an operand for longer than one call without having been copied."""
    is_fixed = not isinstance(array, np.memmap)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return _core.wrap(txn, array, code_of(array.dtype), is_fixed)


def room_for(node: _core.Node) -> Array:
    shape, code, _ = _core.form(node)
    dtype = dtype_of(code)
    size = math.prod(shape) * dtype.itemsize
    if size > _PHYSICAL_MEMORY:
        raise OutOfMemoryError(
            f"{dtype} of shape {shape} takes {size / 2**30:,.1f} GiB as a dense array, more than "
            "this machine's memory; take a part of it, store it, or go through its blocks()"
        )
    return np.empty(shape, dtype)


def read(node: _core.Node) -> Array:
    _core.read(node, out := room_for(node))
    return out


def scalar(txn: _core.Txn, value: object, code: int) -> _core.Node:
    """One value, converted as by storing."""
    if isinstance(value, np.generic | np.ndarray):
        value = wrap(txn, np.asarray(value))
    return _core.call(txn, "array", (), (value, name_of(code)))


def scalar_bytes(txn: _core.Txn, value: object, code: int) -> bytes:
    return read(scalar(txn, value, code)).tobytes()
