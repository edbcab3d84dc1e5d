"""Storing a value under a name: in one call if it is at hand, and otherwise block by block."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import _arrays, _core, _operands, _sources, _sparse
from ._arrays import Box, Shape
from ._attributes import Attributes
from ._errors import Error
from ._lazy import Owner


class Layout(NamedTuple):
    """What the caller asked for. None leaves a part as the value has it."""

    code: int | None
    chunks: Shape | None
    sparse: bool | None
    fill: object


def store(tx: Owner, name: str, value: Any, layout: Layout) -> None:
    if _operands.is_buildable(tx, value):
        _store_whole(tx, name, value, layout)
    else:
        dims = _sources.dims_of(value)
        value = _sources.unwrap(value)
        if _sparse.is_sparse(value) or not _sources.is_sliceable(value):
            _store_whole(tx, name, value, layout)
        elif (source := _sources.Source(value)).is_large or _sources.is_dask(value):
            _store_blocks(tx, name, source, layout)
        else:
            _store_whole(tx, name, source.whole(), layout)
        if dims and any(dims):
            _core.set_dims(tx._txn(), name, tuple(dims))


def store_all(tx: Owner, values: dict[str, Any]) -> None:
    """What is at hand goes first and in one call: all or none, and from the store as it was."""
    txn = tx._txn()
    nodes = {name: _operands.as_node(tx, txn, x) for name, x in values.items() if _at_hand(tx, x)}
    _core.store_many(txn, tuple(nodes), tuple(nodes.values()))
    for name, value in values.items():
        if name not in nodes:
            store(tx, name, value, Layout(None, None, None, None))


def _at_hand(tx: Owner, value: Any) -> bool:
    """Whether `value` is stored as one node, with nothing to do afterwards."""
    if _operands.is_buildable(tx, value):
        return True
    is_whole = _sparse.is_sparse(value) or not _sources.is_sliceable(value)
    return is_whole and not _sources.dims_of(value)


def _store_whole(tx: Owner, name: str, value: Any, layout: Layout) -> None:
    node = _operands.as_node(tx, tx._txn(), value, layout.code, layout.fill)
    shape, code, was_sparse = _core.form(node)
    sparse = was_sparse if layout.sparse is None else layout.sparse
    if sparse and layout.fill is not None:
        node = _core.call(
            tx._txn(), "tosparse", (), (node, _arrays.scalar(tx._txn(), layout.fill, code))
        )
    elif sparse != was_sparse:
        node = _core.call(tx._txn(), "tosparse" if sparse else "todense", (), (node,))
    if sparse or layout.fill is None:
        _core.store(name, node, layout.chunks)
        return
    dims = _core.dims(node)
    with _draft(tx, name, shape, layout._replace(code=code, sparse=False)) as draft:
        _core.assign(_core.ref(tx._txn(), draft), (), node)
    if any(dims):
        _core.set_dims(tx._txn(), name, tuple(dims))


def _store_blocks(tx: Owner, name: str, source: _sources.Source, layout: Layout) -> None:
    code = layout.code or _arrays.code_of(source.dtype)
    made = layout._replace(code=code)
    sample = getattr(source.value, "_meta", None)  # an empty block of a Dask array
    if _sparse.is_sparse(sample) and layout.sparse is not False:
        fill = getattr(sample, "fill_value", 0) if layout.fill is None else layout.fill
        made = made._replace(sparse=True, fill=fill)
    with _draft(tx, name, source.shape, made) as draft:
        txn = tx._txn()

        def write(box: Box, values: Any) -> None:
            node = _operands.as_node(tx, txn, values, code, layout.fill)
            _core.assign(_core.ref(txn, draft), box, node)

        source.send(write, _core.describe(tx._txn(), draft)[0])


def create(tx: Owner, name: str, shape: Shape, layout: Layout) -> None:
    assert layout.code
    fill = _arrays.scalar_bytes(tx._txn(), 0 if layout.fill is None else layout.fill, layout.code)
    _core.create(tx._txn(), name, (layout.code, shape, layout.chunks, bool(layout.sparse), fill))


@contextlib.contextmanager
def _draft(tx: Owner, name: str, shape: Shape, layout: Layout) -> Iterator[str]:
    """A tensor to fill. An old one stays until then, since the source may fail or be reading it."""
    txn = tx._txn()
    draft = f"{name[:40]}.{os.urandom(8).hex()}" if _core.exists(txn, name) else name
    create(tx, draft, shape, layout)
    try:
        yield draft
    except BaseException:
        with contextlib.suppress(Error):  # a transaction that cannot drop it cannot commit either
            _core.drop(txn, draft)
        raise
    if draft != name:
        if _core.form(old := _core.ref(txn, name))[0] == shape:
            _core.set_dims(txn, draft, tuple(_core.dims(old)))
        Attributes(tx, draft).update(Attributes(tx, name))
        _core.drop(txn, name)
        _core.rename(txn, draft, name)
