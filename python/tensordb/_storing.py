"""Storing a value under a name: in one call if it is at hand, and otherwise block by block."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _arrays, _core, _graph, _sparse, _streams
from ._arrays import Box, Shape
from ._errors import Error

if TYPE_CHECKING:
    from ._transaction import Transaction


class Layout(NamedTuple):
    """What the caller asked for. None leaves a part as the value has it."""

    code: int | None
    chunks: Shape | None
    sparse: bool | None
    masked_fill: object


def store(tx: Transaction, name: str, value: Any, layout: Layout) -> None:
    if isinstance(value, _graph.Lazy) and tx._can_build(value._owner):
        _store_whole(tx, name, value, layout)
    else:
        dims = _streams.dims_of(value)
        value = _streams.unwrap(value)
        if _sparse.is_sparse(value) or not _streams.is_sliceable(value):
            _store_whole(tx, name, value, layout)
        elif (source := _streams.Source(value)).nbytes > _streams.BLOCK_BYTES or _streams.is_dask(
            value
        ):
            _store_blocks(tx, name, source, layout)
        else:
            _store_whole(tx, name, source.whole(), layout)
        if dims and any(dims):
            tx._set_dims(name, dims)
    tx._note_written(name)


def _store_whole(tx: Transaction, name: str, value: Any, layout: Layout) -> None:
    node = tx._operand(value, layout.code, layout.masked_fill)
    if layout.sparse is not None and layout.sparse != _core.form(node)[2]:
        node = _core.call(tx._txn, "tosparse" if layout.sparse else "todense", (), (node,))
    _core.store(name, node, layout.chunks)


def _store_blocks(tx: Transaction, name: str, source: _streams.Source, layout: Layout) -> None:
    """An old tensor stays until the new one is whole: the source may fail, or be reading it."""
    draft = f"{name[:40]}.{os.urandom(8).hex()}" if name in tx else name
    code = layout.code or _arrays.code_of(source.dtype)
    sample = getattr(source.value, "_meta", None)  # an empty block of a Dask array
    sparse = _sparse.is_sparse(sample) if layout.sparse is None else layout.sparse
    fill = getattr(sample, "fill_value", 0) if _sparse.is_sparse(sample) else 0
    tensor = tx.create(
        draft, source.shape, _arrays.name_of(code), chunks=layout.chunks, sparse=sparse, fill=fill
    )

    def write(box: Box, values: Any) -> None:
        _core.assign(tensor._node(tx), box, tx._operand(values, code, layout.masked_fill))

    try:
        source.send(write, tensor.chunks)
    except BaseException:
        with contextlib.suppress(Error):  # a transaction that cannot drop it cannot commit either
            _core.drop(tx._txn, draft)
        raise
    if draft != name:
        old = tx[name]
        tx._describe_as(draft, old.dims if old.shape == source.shape else None, old.attrs)
        _core.drop(tx._txn, name)
        _core.rename(tx._txn, draft, name)
