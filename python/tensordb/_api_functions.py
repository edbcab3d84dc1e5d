"""The array API standard: the functions whose parameters it spells otherwise than the language."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._api_creation import astype, call
from ._errors import InvalidError

# Rearranging


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    return np.broadcast_shapes(*shapes)


def broadcast_arrays(*arrays: Any) -> tuple[Any, ...]:
    shape = broadcast_shapes(*map(np.shape, arrays))
    return tuple(broadcast_to(x, shape) for x in arrays)


def broadcast_to(x: Any, /, shape: tuple[int, ...]) -> Any:
    return call("broadcast_to", x, shape)


def concat(arrays: Sequence[Any], /, *, axis: int | None = 0) -> Any:
    return call("concatenate", arrays, axis)


def expand_dims(x: Any, /, axis: Any = 0) -> Any:
    return call("expand_dims", x, axis)


def flip(x: Any, /, *, axis: Any = None) -> Any:
    return call("flip", x, axis)


def matrix_transpose(x: Any, /) -> Any:
    return call("swapaxes", x, -1, -2)


def meshgrid(*arrays: Any, indexing: str = "xy") -> Any:
    return call("meshgrid", *arrays, indexing=indexing) if arrays else ()


def moveaxis(x: Any, source: Any, destination: Any, /) -> Any:
    return call("moveaxis", x, source, destination)


def permute_dims(x: Any, /, axes: tuple[int, ...]) -> Any:
    return call("transpose", x, axes)


def repeat(x: Any, repeats: Any, /, *, axis: int | None = None) -> Any:
    return call("repeat", x, repeats, axis)


def reshape(x: Any, /, shape: tuple[int, ...], *, copy: bool | None = None) -> Any:
    result = call("reshape", x, shape)
    if copy is False:
        result._is_own = False  # its caller would count on a write to reach x
    return result.copy() if copy else result


def roll(x: Any, /, shift: Any, *, axis: Any = None) -> Any:
    return call("roll", x, shift, axis)


def squeeze(x: Any, /, axis: Any) -> Any:
    return call("squeeze", x, axis)


def stack(arrays: Sequence[Any], /, *, axis: int = 0) -> Any:
    return call("stack", arrays, axis)


def tile(x: Any, repetitions: tuple[int, ...], /) -> Any:
    return call("tile", x, repetitions)


def tril(x: Any, /, *, k: int = 0) -> Any:
    return call("tril", x, k)


def triu(x: Any, /, *, k: int = 0) -> Any:
    return call("triu", x, k)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Any, ...]:
    slices = moveaxis(x, axis, 0)
    return tuple(slices[i, ...] for i in range(len(slices)))


# Indexing, searching and sorting


def take(x: Any, indices: Any, /, *, axis: int | None = None) -> Any:
    return call("take", x, indices, axis)


def take_along_axis(x: Any, indices: Any, /, *, axis: int = -1) -> Any:
    return call("take_along_axis", x, indices, axis)


def nonzero(x: Any, /) -> Any:
    return call("nonzero", x)


def searchsorted(x1: Any, x2: Any, /, *, side: str = "left", sorter: Any = None) -> Any:
    return call("searchsorted", x1, x2, side, sorter)


def where(condition: Any, x1: Any, x2: Any, /) -> Any:
    return call("where", condition, x1, x2)


def clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    return astype(call("clip", x, min, max), x.dtype, copy=False)


def sort(x: Any, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    return call("sort", x, axis, descending)


def argsort(x: Any, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    return call("argsort", x, axis, descending)


# Sets


class UniqueAll(NamedTuple):
    values: Any
    indices: Any
    inverse_indices: Any
    counts: Any


class UniqueCounts(NamedTuple):
    values: Any
    counts: Any


class UniqueInverse(NamedTuple):
    values: Any
    inverse_indices: Any


def unique_all(x: Any, /) -> UniqueAll:
    return UniqueAll(*call("unique", x, True, True, True, equal_nan=False))


def unique_counts(x: Any, /) -> UniqueCounts:
    return UniqueCounts(*call("unique", x, return_counts=True, equal_nan=False))


def unique_inverse(x: Any, /) -> UniqueInverse:
    return UniqueInverse(*call("unique", x, return_inverse=True, equal_nan=False))


def unique_values(x: Any, /) -> Any:
    return call("unique", x, equal_nan=False)


def isin(x1: Any, x2: Any, /, *, invert: bool = False) -> Any:
    return call("isin", x1, x2, invert=invert)


# Sums and products


def sum(x: Any, /, *, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    return call("sum", x, axis, dtype, keepdims)


def prod(x: Any, /, *, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    return call("prod", x, axis, dtype, keepdims)


def std(x: Any, /, *, axis: Any = None, correction: float = 0.0, keepdims: bool = False) -> Any:
    return call("std", x, axis, None, correction, keepdims)


def var(x: Any, /, *, axis: Any = None, correction: float = 0.0, keepdims: bool = False) -> Any:
    return call("var", x, axis, None, correction, keepdims)


def _scan(name: str, x: Any, axis: int | None, dtype: Any, initial: int | None) -> Any:
    if axis is None and x.ndim > 1:
        raise InvalidError(f"a tensor of shape {x.shape} needs an `axis` to accumulate along")
    totals = call(name, x, axis, dtype)
    if initial is None:
        return totals
    widths = [(int(other == (axis or 0) % totals.ndim), 0) for other in range(totals.ndim)]
    return call("pad", totals, widths, constant_values=initial)


def cumulative_sum(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    return _scan("cumsum", x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    return _scan("cumprod", x, axis, dtype, 1 if include_initial else None)


def diff(x: Any, /, *, axis: int = -1, n: int = 1, prepend: Any = None, append: Any = None) -> Any:
    return call("diff", x, n, axis, prepend, append)


def matmul(x1: Any, x2: Any, /) -> Any:
    return call("matmul", x1, x2)


def tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> Any:
    return call("tensordot", x1, x2, axes)


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    return call("vecdot", x1, x2, axis)


__all__ = [
    name
    for name, value in globals().items()
    if name.islower() and name[0] != "_" and getattr(value, "__module__", None) == __name__
]
