"""The array API standard: making tensors. Those that read no store can join any."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _foreign, _functions, _numpy, _sparse
from ._arrays import check_device, lengths
from ._errors import InvalidError
from ._lazy import lead_of
from ._tensor import Tensor

__all__ = [
    "arange",
    "asarray",
    "astype",
    "empty",
    "empty_like",
    "eye",
    "from_dlpack",
    "full",
    "full_like",
    "linspace",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]


def call(name: str, /, *args: Any, device: object = None, **kwargs: Any) -> Any:
    """A function of the language, whose operands need not be tensors. The standard lets a view be
    a copy, so any result can be assigned to."""
    check_device(device)
    lead = lead_of((*args, *kwargs.values()))
    owner = _foreign.scratch() if lead is None else lead._owner
    result = _functions.apply(Tensor, owner, name, args, kwargs)
    if isinstance(result, Tensor):
        result._is_own = result._view is None
    return result


def in_numpy(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """For what the library lacks: operands that fit the memory budget, and tensors as results."""
    result = _numpy.in_numpy(function.__name__, function, args, kwargs)
    return type(result)(*map(asarray, result)) if isinstance(result, tuple) else asarray(result)


def from_numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(function, updated=())(
        lambda *args, **kwargs: in_numpy(function, *args, **kwargs)
    )


def asarray(
    obj: Any, /, *, dtype: Any = None, device: object = None, copy: bool | None = None
) -> Any:
    check_device(device)
    if isinstance(obj, Tensor) and (dtype is None or obj.dtype == dtype):
        return obj.copy() if copy else obj
    if copy is False:
        raise InvalidError("only a tensor of this dtype can be taken without a copy")
    if lead_of([obj]) is None and not (hasattr(obj, "shape") or _sparse.is_sparse(obj)):
        obj = np.asarray(obj, dtype)
    x = call("array", obj)
    return x if dtype is None else astype(x, dtype, copy=False)


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: object = None) -> Any:
    check_device(device)
    is_done = not copy and isinstance(x, Tensor) and x.dtype == dtype
    return x if is_done else call("astype", x, dtype)


def from_dlpack(x: Any, /, *, device: object = None, copy: bool | None = None) -> Any:
    if copy is False and not isinstance(x, Tensor):
        raise BufferError("a tensor never changes by itself, so it cannot share another's memory")
    return asarray(x if isinstance(x, Tensor) else np.from_dlpack(x), device=device, copy=copy)


def arange(
    start: Any, /, stop: Any = None, step: Any = 1, *, dtype: Any = None, device: object = None
) -> Any:
    return call("arange", start, stop, step, dtype, device=device)


def linspace(
    start: Any,
    stop: Any,
    /,
    num: int,
    *,
    dtype: Any = None,
    device: object = None,
    endpoint: bool = True,
) -> Any:
    return call("linspace", start, stop, num, endpoint, dtype, device=device)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: Any = None,
    device: object = None,
) -> Any:
    k = max(min(k, sys.maxsize), -sys.maxsize)
    return call("eye", n_rows, n_cols, k, dtype, device=device)


def full(shape: Any, fill_value: Any, *, dtype: Any = None, device: object = None) -> Any:
    return call("full", lengths(shape), fill_value, dtype, device=device)


def full_like(x: Any, /, fill_value: Any, *, dtype: Any = None, device: object = None) -> Any:
    return call("full_like", x, fill_value, dtype, device=device)


def zeros(shape: Any, *, dtype: Any = None, device: object = None) -> Any:
    return call("zeros", lengths(shape), dtype, device=device)


def zeros_like(x: Any, /, *, dtype: Any = None, device: object = None) -> Any:
    return call("zeros_like", x, dtype, device=device)


def ones(shape: Any, *, dtype: Any = None, device: object = None) -> Any:
    return call("ones", lengths(shape), dtype, device=device)


def ones_like(x: Any, /, *, dtype: Any = None, device: object = None) -> Any:
    return call("ones_like", x, dtype, device=device)


empty, empty_like = zeros, zeros_like
