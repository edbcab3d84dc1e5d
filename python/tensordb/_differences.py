"""What differs between two versions of a store."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from . import _arrays, _attributes, _core
from ._arrays import Box, Shape


class Description(NamedTuple):
    """A tensor in one version."""

    shape: Shape
    dtype: np.dtype[Any]
    sparse: bool
    chunks: Shape | None
    fill: Any
    dims: tuple[str | None, ...]
    tolerance: float | None


class Difference(NamedTuple):
    """A tensor, or one of the attributes of a tensor, a group or the store, whose name is ""."""

    name: str
    attribute: str | None
    changes: tuple[str, ...]  # "added", "removed", "values", "shape", "dtype", ...
    old: Any  # a Description, or the attribute's value; None if there is none
    new: Any
    trimmed: Shape | None  # the leading slices that were dropped from each axis
    region: Box | None  # of the new tensor, around the cells that differ
    compared: int  # the cells that both have
    cells: int  # of those, the ones that differ
    missing: int  # of those, the ones that are NaN or missing on one side
    largest: float  # the largest distance between the other numbers
    blocks_read: int


def _description(
    shape: Shape,
    code: int,
    chunks: Shape | None,
    fill: bytes,
    dims: list[str | None],
    tolerance: float,
) -> Description:
    dtype = _arrays.dtype_of(code)
    value = None if code == _arrays.STR else np.frombuffer(fill, dtype)[0]
    return Description(shape, dtype, chunks is None, chunks, value, tuple(dims), tolerance or None)


def _difference(row: tuple[Any, ...]) -> Difference:
    name, attribute, changes, old, new, trimmed, start, stop, *counts = row
    side = _description if attribute is None else _attributes.decode
    region = tuple(map(slice, start, stop)) if counts[1] else None
    sides = old and side(*old), new and side(*new)
    return Difference(name, attribute, tuple(changes), *sides, trimmed or None, region, *counts)


def between(txn: _core.Txn, old: str | None, new: str | None) -> list[Difference]:
    return [_difference(row) for row in _core.diff(txn, old, new)]
