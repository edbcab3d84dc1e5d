"""Sparse arrays of SciPy and pydata/sparse, in both directions."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from . import _arrays, _core, _graph
from ._arrays import Array, Shape
from ._errors import InvalidError

BATCH = 1 << 20  # entries whose coordinates are widened to int64 at a time


def _is_scipy(value: object) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(value))


def is_sparse(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return False
    if isinstance(value, _graph.Lazy):
        return value._form()[2]
    return _is_scipy(value) or isinstance(
        value, getattr(sys.modules.get("sparse"), "SparseArray", ())
    )


def fill_of(node: _core.Node) -> Any:
    """The value of the cells that have no entry. A dense tensor's entries are its non-zeros."""
    _, code, sparse = _core.form(node)
    return (
        _arrays.read(_core.fill(node))[()] if sparse else np.zeros((), _arrays.dtype_of(code))[()]
    )


def _columns(buffers: list[bytearray], code: int) -> tuple[Array, ...]:
    coordinates = [np.frombuffer(buffer, np.int64) for buffer in buffers[:-1]]
    return (*coordinates, np.frombuffer(buffers[-1], _arrays.dtype_of(code)))


def batches_of(node: _core.Node) -> Iterator[tuple[Array, ...]]:
    """Entries in row-major order: for each batch, an array for each axis and one of values."""
    shape, code, _ = _core.form(node)
    cursor = _core.entries(node)
    while _core.next_entries(cursor, buffers := [bytearray() for _ in range(len(shape) + 1)]):
        yield _columns(buffers, code)


def entries_of(node: _core.Node) -> tuple[Array, ...]:
    shape, code, _ = _core.form(node)
    cursor = _core.entries(node)
    buffers = [bytearray() for _ in range(len(shape) + 1)]
    while _core.next_entries(cursor, buffers):
        pass
    return _columns(buffers, code)


def to_scipy(node: _core.Node) -> Any:
    from scipy.sparse import coo_array

    if (fill := fill_of(node)) != 0:
        raise InvalidError(
            f"SciPy has no fill value but 0, and this one is {fill}; use to_pydata()"
        )
    *coordinates, values = entries_of(node)
    if values.dtype.name in ("float16", "bfloat16"):
        values = values.astype(np.float32)  # the narrowest float that SciPy has
    # Given the entries, the constructor would scan them all several times to check them.
    result = coo_array(_core.form(node)[0], dtype=values.dtype)
    index_dtype = result.coords[0].dtype
    result.coords = tuple(column.astype(index_dtype, copy=False) for column in coordinates)
    result.data = values
    result.has_canonical_format = True
    return result


def to_pydata(node: _core.Node) -> Any:
    from sparse import COO

    shape = _core.form(node)[0]
    *coordinates, values = entries_of(node)
    stacked = np.array(coordinates, np.intp).reshape(len(shape), len(values))
    return COO(stacked, values, shape, has_duplicates=False, sorted=True, fill_value=fill_of(node))


def _streamed(tensor: _graph.Lazy) -> Iterator[Any]:
    """The tensor's node and then its batches, all from one transaction."""
    with tensor._owner._reading() as tx:
        node = tensor._node(tx)
        yield node
        yield from batches_of(node)


class Entries(NamedTuple):
    """A sparse operand from outside the transaction."""

    shape: Shape
    code: int
    fill: object
    batches: Iterable[tuple[Array, ...]]

    @classmethod
    def of(cls, value: Any, copy: bool) -> Entries:
        """Without `copy`, the result can be loaded only once."""
        if isinstance(value, _graph.Lazy):
            stream = _streamed(value)
            node = next(stream)
            shape, code, _ = _core.form(node)
            return cls(shape, code, fill_of(node), list(stream) if copy else stream)
        coo = value.tocoo() if _is_scipy(value) else value.asformat("coo")
        columns = tuple(column.copy() if copy else column for column in (*coo.coords, coo.data))
        fill = getattr(coo, "fill_value", 0)
        return cls(_arrays.lengths(coo.shape), _arrays.code_of(coo.dtype), fill, [columns])

    def load(self, txn: _core.Txn) -> _core.Node:
        types = [np.int64] * len(self.shape) + [_arrays.dtype_of(self.code)]
        batches = (
            tuple(np.require(c[at : at + BATCH], t, ["C", "A"]) for c, t in zip(columns, types))
            for columns in self.batches
            for at in range(0, len(columns[-1]), BATCH)
        )
        fill = _arrays.scalar_bytes(txn, self.fill, self.code)
        return _core.load(txn, (self.code, self.shape, None, True, fill), batches)
