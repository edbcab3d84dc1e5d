"""Tensors as arrays, for code that has no other way to take them. Nobody asked for that memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core
from ._arrays import is_dict
from ._errors import DTypeError, OutOfMemoryError
from ._lazy import Lazy


def replace_tensors(value: Any, replace: Callable[[Any], Any]) -> Any:
    if isinstance(value, Lazy):
        return replace(value)
    if type(value) in (list, tuple):
        return type(value)([replace_tensors(item, replace) for item in value])
    if is_dict(value):
        return {key: replace_tensors(item, replace) for key, item in value.items()}
    return value


def check_fit(user: str, tensors: list[Any]) -> None:
    """Refuse those that `user` could only take as dense arrays, or beyond the memory budget."""
    if any(tensor.sparse for tensor in tensors):
        raise DTypeError(
            f"{user} would make a sparse tensor dense; call todense() first if that is meant"
        )
    size = sum(tensor.nbytes for tensor in tensors)
    budget = max((_core.memory(tensor._owner._txn()) for tensor in tensors), default=0)
    if size > budget:
        raise OutOfMemoryError(
            f"{user} is not lazy and would load {size / 2**20:,.1f} MiB, more than the memory "
            f"budget of {budget / 2**20:,.1f} MiB. Pass np.asarray(x) or x.compute() if that is "
            "meant, take a part of x, go through its blocks(), or open the store with more `memory`"
        )


def loaded(user: str, value: Any) -> Any:
    """With each tensor in it as an array. Those are read-only, since a write would be lost."""
    tensors: dict[int, Any] = {}
    replace_tensors(value, lambda tensor: tensors.setdefault(id(tensor), tensor))
    check_fit(user, list(tensors.values()))
    arrays = {key: np.asarray(tensor) for key, tensor in tensors.items()}
    for array in arrays.values():
        array.flags.writeable = False
    return replace_tensors(value, lambda tensor: arrays[id(tensor)])
