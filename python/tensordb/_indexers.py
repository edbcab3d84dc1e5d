"""xarray's two ways of indexing by arrays, for reading a value and for making a changed one.

A key has an item for each axis. In an outer one, each vector picks along its own axis. In a
vectorized one the arrays broadcast to points, whose axes come before those of the slices.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ._functions import call
from ._tensor import Tensor

Key: TypeAlias = tuple[Any, ...]

_ALL = slice(None)


def _is_array(item: Any) -> bool:
    return isinstance(item, np.ndarray | Tensor)


def _to_front(axes: Sequence[int], rank: int) -> list[int]:
    return [*axes, *[axis for axis in range(rank) if axis not in axes]]


def outer(x: Tensor, key: Key) -> Tensor:
    if any(not _is_array(item) and item != _ALL for item in key):
        x = x[tuple(_ALL if _is_array(item) else item for item in key)]
    kept = [item for item in key if not isinstance(item, int)]
    picks = [axis for axis, item in enumerate(kept) if _is_array(item)]
    for axis in sorted(picks, key=lambda axis: kept[axis].size / max(x.shape[axis], 1)):
        x = call("take", x, kept[axis], axis)
    return x


def vectorized(x: Tensor, key: Key) -> Tensor:
    axes = [axis for axis, item in enumerate(key) if _is_array(item)]
    picked = x[key]
    if not axes or not axes[0] or axes[-1] - axes[0] >= len(axes):
        return picked
    rank = picked.ndim - (len(key) - len(axes))  # NumPy leaves these where the arrays were
    moved: Tensor = picked.transpose(_to_front(range(axes[0], axes[0] + rank), picked.ndim))
    return moved


def _sources(shape: tuple[int, ...], key: Key) -> np.ndarray[Any, Any]:
    """For each cell, the last of the points of `key` that names it, or -1."""
    places = np.full(shape, -1)
    named = places[key].shape
    places[key] = np.arange(math.prod(named)).reshape(named)
    return places


def with_outer(x: Tensor, key: Key, values: Tensor) -> Tensor:
    """`x`, with `values` in the cells of `key`."""
    values = values.broadcast_to(outer(x, key).shape)
    values = values[tuple(None if isinstance(item, int) else _ALL for item in key)]
    if not values.size:
        return x
    written: Any = True
    for axis, item in enumerate(key):
        if _is_array(item) or item != _ALL:
            places = _sources((x.shape[axis],), (np.asarray(item) if _is_array(item) else item,))
            if values.shape[axis] > 1:
                values = values.take(np.maximum(places, 0), axis)
            along = (places >= 0).reshape(-1, *[1] * (x.ndim - axis - 1))
            written = x.full_like(written, np.bool_) & along if written is True else written & along
    changed: Tensor = values if written is True else call("where", written, values, x)
    return changed


def with_vectorized(x: Tensor, key: Key, values: Tensor) -> Tensor:
    axes = tuple(axis for axis, item in enumerate(key) if _is_array(item))
    order = _to_front(axes, x.ndim)
    slices = tuple(_ALL if _is_array(item) else item for item in key)
    values = values.broadcast_to(vectorized(x, key).shape)
    if not values.size:
        return x
    part = x[slices].transpose(order)
    places = _sources(part.shape[: len(axes)], tuple(np.asarray(key[axis]) for axis in axes))
    spread = values.reshape(-1, *part.shape[len(axes) :]).take(np.maximum(places, 0), 0)
    written = (places >= 0).reshape(places.shape + (1,) * (x.ndim - len(axes)))
    changed = call("where", written, spread, part)
    return with_outer(x, slices, changed.transpose(np.argsort(order).tolist()))
