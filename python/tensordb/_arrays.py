"""NumPy's dtypes and arrays, as the extension takes and gives them."""

import datetime
import functools
import importlib
import itertools
import math
import operator
import os
import sys
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core
from ._errors import DTypeError, InvalidError, OutOfMemoryError

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
Box: TypeAlias = tuple[slice, ...]
Cell: TypeAlias = tuple[bytes, int]  # one value, and the code of its dtype

_NAMES = list(itertools.takewhile(bool, map(_core.dtype_name, itertools.count(1))))
STR = _NAMES.index("str") + 1
_TEXTS_AT_ONCE = 1 << 14
_PHYSICAL_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def name_of(code: int) -> str:
    return str(_NAMES[code - 1])


@functools.cache
def dtype_of(code: int) -> np.dtype[Any]:
    if code == STR:
        return np.dtypes.StringDType(na_object=None)
    if name_of(code) == "bfloat16":
        importlib.import_module("ml_dtypes")  # which teaches NumPy the name
    return np.dtype(name_of(code))


def code_of(dtype: DTypeLike) -> int:
    if isinstance(dtype, str) and dtype in _NAMES:
        return _NAMES.index(dtype) + 1
    dtype = np.dtype(dtype)
    return STR if dtype.kind in "USTO" else _code_of(dtype)


@functools.cache
def _code_of(dtype: np.dtype[Any]) -> int:
    name = dtype.name
    if name not in _NAMES:
        raise DTypeError(f"a tensor holds numbers or text, and cannot have the dtype {name}")
    return _NAMES.index(name) + 1


def is_time(value: object) -> bool:
    kinds = datetime.date, datetime.timedelta, np.datetime64, np.timedelta64
    return isinstance(value, kinds) or hasattr(value, "dayofyr")


def is_dict(value: object) -> TypeGuard[dict[Any, Any]]:
    """SciPy's `dok_array` derives from dict, but is an array."""
    return isinstance(value, dict) and not hasattr(value, "shape")


def check_device(device: object) -> None:
    if device not in (None, "cpu"):
        raise InvalidError(f'the only device is "cpu", not {device!r}')


def time_texts(times: Array) -> Array:
    if times.dtype.kind == "M":
        return np.datetime_as_string(times.astype(np.promote_types(times.dtype, "M8[us]")))
    return np.array([time_text(time) for time in times.flat], str).reshape(times.shape)


def time_text(date: Any) -> str:
    """A length of time, or an instant with all its fields. A `datetime.date` is a whole day."""
    if isinstance(date, datetime.timedelta):
        date = date.to_numpy() if hasattr(date, "to_numpy") else np.timedelta64(date)
    if isinstance(date, np.timedelta64):
        return str(date)
    if isinstance(date, np.datetime64):
        return str(date.astype(np.promote_types(date.dtype, "M8[us]")))
    if type(date) is datetime.date or getattr(date, "nanosecond", 0) != 0:
        return str(date.isoformat())
    return str(date.isoformat(timespec="microseconds"))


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


def _load_texts(txn: _core.Txn, array: Array) -> _core.Node:
    flat = array.reshape(-1)
    lists = (flat[at : at + _TEXTS_AT_ONCE].tolist() for at in range(0, flat.size, _TEXTS_AT_ONCE))
    missing = getattr(array.dtype, "na_object", getattr(sys.modules.get("pandas"), "NA", None))
    return _core.load_texts(txn, array.shape, lists, missing)


def _read_texts(node: _core.Node, out: Array) -> None:
    """Words that repeat are fetched once, and copied by NumPy."""
    words = _core.text_words(node) if out.size > _TEXTS_AT_ONCE else None
    if words and _core.form(words)[0][0] < out.size // 2:
        known = np.concatenate([read(words), np.array([None], out.dtype)])
        np.take(known, read(_core.text_codes(node)), out=out, mode="wrap")
        return
    flat, done = out.reshape(-1), 0

    def receive(texts: list[str | None]) -> None:
        nonlocal done
        flat[done : (done := done + len(texts))] = texts

    _core.read_texts(node, receive)


def wrap(txn: _core.Txn, array: Array) -> _core.Node:
    """Only a memmap is an operand for longer than one call without having been copied."""
    if array.dtype.kind in "USTO":
        return _load_texts(txn, array)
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
    out = room_for(node)
    (_read_texts if out.dtype.kind == "T" else _core.read)(node, out)
    return out


def scalar(txn: _core.Txn, value: object, code: int) -> _core.Node:
    """One value, converted as by storing."""
    if isinstance(value, np.generic | np.ndarray):
        value = wrap(txn, np.asarray(value))
    return _core.call(txn, "array", (), (value, name_of(code)))


def scalar_bytes(txn: _core.Txn, value: object, code: int) -> bytes:
    if code != STR:
        return read(scalar(txn, value, code)).tobytes()
    if value not in (0, None):
        raise DTypeError(f"the fill value of text is the missing one, so it cannot be {value!r}")
    return np.int32(-1).tobytes()
