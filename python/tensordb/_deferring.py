"""Operations between a tensor and another library's array, which are left to that library.

It may hold labels, units or a graph, of which a tensor knows nothing (NumPy's NEP 13 and 18).
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _callers, _loading
from ._errors import DTypeError
from ._groups import Groups
from ._lazy import Lazy, tensors_in

Binary: TypeAlias = Callable[[Any, Any], Any]


def _is_a(kind: type, module: str, *names: str) -> bool:
    return issubclass(kind, tuple(getattr(sys.modules.get(module), name, ()) for name in names))


def _is_dask(kind: type) -> bool:
    return _is_a(kind, "dask.array", "Array")


def _is_table(kind: type) -> bool:
    return _is_a(kind, "pandas", "Series", "DataFrame")


def _is_labelled(kind: type) -> bool:
    return _is_a(kind, "xarray", "DataArray", "Variable")


def _is_plain(kind: type) -> bool:
    """Whether it is nothing but values, whatever protocols it has."""
    return (
        issubclass(kind, Lazy)
        or _is_a(kind, "sparse", "SparseArray")
        or _is_a(kind, "scipy.sparse", "sparray", "spmatrix")
        or _is_a(kind, "pandas", "Index")
        or _is_a(kind, "pandas.api.extensions", "ExtensionArray")
    )


@functools.lru_cache
def overrides(kind: type, protocol: str = "__array_ufunc__") -> bool:
    usual = getattr(np.ndarray, protocol)
    return getattr(kind, protocol, usual) is not usual and not _is_plain(kind)


@functools.lru_cache
def _is_known(kind: type) -> bool:
    is_usual = issubclass(kind, np.ndarray | np.generic | int | float | complex | Sequence)
    return (is_usual or _is_plain(kind)) and not overrides(kind)


def can_be_written(kind: type) -> bool:
    """Whether a tensor that is changed in place takes it, as an assignment would."""
    is_source = _is_dask(kind) or _is_table(kind) or _is_labelled(kind)
    return is_source or kind.__module__.startswith("tensordb.") or not overrides(kind)


def check_in_place(other: object) -> None:
    if not can_be_written(type(other)):
        raise DTypeError(
            f"a tensor cannot hold the result of an operation with {type(other).__name__}; "
            "write x = x + y, or pass its plain values"
        )


def _block(tensor: Any, key: Any) -> Any:
    return np.asarray(tensor[key])


def _to_dask(tensor: Any) -> Any:
    meta = np.empty((0,) * tensor.ndim, tensor.dtype)
    return sys.modules["dask.array"].from_array(
        tensor.copy(), name=False, getitem=_block, meta=meta
    )


def translated(kinds: Iterable[type], value: Any) -> Any:
    """Dask and pandas would leave the operation to us in turn. For them, `value` with its tensors
    in a form that they know; for any other, None."""
    if any(map(_is_dask, kinds)):
        return _loading.replace_tensors(value, _to_dask)
    if any(map(_is_table, kinds)):
        return _loading.loaded("an operation with a Series or DataFrame", value)
    return None


def by_position(operands: tuple[Any, ...]) -> Any:
    """For xarray, which has lined them up by its own names. A tensor's may be out of date."""
    if len(tensors_in(operands)) < 2:
        return operands
    return _loading.replace_tensors(operands, lambda tensor: tensor.drop_labels())


def operator(own: Binary, ufunc: str, mirror: str, is_reflected: bool = False) -> Binary:
    """`own`, unless the other operand is to do it by its method `mirror`."""

    def deferring(self: Lazy, other: Any) -> Any:
        kind: type = type(other)
        if isinstance(other, Lazy) and _callers.is_xarray():
            return own(*by_position((self, other)))
        if _is_known(kind) or isinstance(self, Groups):
            return own(self, other)
        if ufunc == "matmul" and _is_labelled(kind):  # which xarray has only between its own
            return own(self, other)
        if (stand_in := translated([kind], self)) is not None:
            return getattr(other, mirror)(stand_in)
        if getattr(kind, "__array_ufunc__", True) is None:
            return NotImplemented
        has_a_turn = not is_reflected and hasattr(kind, mirror)
        if has_a_turn and (result := getattr(other, mirror)(self)) is not NotImplemented:
            return result
        if overrides(kind):
            return getattr(np, ufunc)(*((other, self) if is_reflected else (self, other)))
        return own(self, other)

    return deferring
