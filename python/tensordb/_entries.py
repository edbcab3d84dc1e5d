"""The entries of sparse nodes, out and in, as an array for each axis and then one of values."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from . import _arrays, _core
from ._arrays import Array, Shape
from ._errors import DTypeError

BATCH = 1 << 20  # entries whose coordinates are widened to int64 at a time


def fill_of(node: _core.Node, code: int) -> Any:
    """The value of the cells that have no entry."""
    if code == _arrays.STR:
        raise DTypeError("text has no entries; take its blocks(), or compare it to get a mask")
    return np.frombuffer(_core.fill(node), _arrays.dtype_of(code))[0]


def _columns(buffers: list[bytearray], code: int) -> list[Array]:
    columns = [np.frombuffer(buffer, np.int64) for buffer in buffers[:-1]]
    return [*columns, np.frombuffer(buffers[-1], _arrays.dtype_of(code))]


def batches_of(node: _core.Node) -> Iterator[list[Array]]:
    """The entries in row-major order, as many at a time as the library gives."""
    shape, code, _ = _core.form(node)
    cursor = _core.entries(node)
    while _core.next_entries(cursor, buffers := [bytearray() for _ in range(len(shape) + 1)]):
        yield _columns(buffers, code)


def all_of(node: _core.Node, rank: int, code: int) -> list[Array]:
    cursor = _core.entries(node)
    buffers = [bytearray() for _ in range(rank + 1)]
    while _core.next_entries(cursor, buffers):
        pass
    return _columns(buffers, code)


class Entries(NamedTuple):
    """A sparse operand from outside the transaction."""

    shape: Shape
    code: int
    fill: object
    batches: Iterable[list[Array]]

    def load(self, txn: _core.Txn) -> _core.Node:
        types = [np.int64] * len(self.shape) + [_arrays.dtype_of(self.code)]
        batches = (
            tuple(np.require(c[at : at + BATCH], t, ["C", "A"]) for c, t in zip(columns, types))
            for columns in self.batches
            for at in range(0, len(columns[-1]), BATCH)
        )
        fill = _arrays.scalar_bytes(txn, self.fill, self.code)
        return _core.load(txn, (self.code, self.shape, None, True, fill), batches)


def stream_of(node: _core.Node) -> Entries:
    """These can be loaded only once."""
    shape, code, _ = _core.form(node)
    return Entries(shape, code, fill_of(node, code), batches_of(node))


def copy_of(node: _core.Node) -> Entries:
    entries = stream_of(node)
    return entries._replace(batches=list(entries.batches))
