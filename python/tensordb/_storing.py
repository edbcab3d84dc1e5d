"""Storing a value under a name: in one call if it is at hand, and otherwise block by block."""

from __future__ import annotations

import sys
from typing import Any

from . import _arrays, _core, _operands, _sources, _sparse
from ._arrays import Shape
from ._attributes import Attributes
from ._lazy import Owner
from ._writer import Dims, Layout, Mode, Remedy, Writer, hinting, tolerance_of

__all__ = ["Layout", "create", "store", "store_all", "tolerance_of"]


def store(tx: Owner, name: str, value: Any, layout: Layout) -> None:
    if _operands.is_buildable(tx, value):
        _store_whole(tx, name, value, layout)
    elif _has_labels(name, value):
        _store_labelled(tx, name, value, layout)
    else:
        dims = _sources.dims_of(value)
        value = _sources.unwrap(value)
        if _sparse.is_sparse(value) or not _sources.is_sliceable(value):
            _store_whole(tx, name, value, layout)
        elif (source := _sources.Source(value)).is_large or _sources.is_dask(value):
            with Writer(tx, Mode.ASSIGN) as writer:
                writer.add_source(name, source, _dims_kept(tx, name, source.shape), layout)
        else:
            _store_whole(tx, name, source.whole(), layout)
        if dims and any(dims):
            with tx._finishing():
                _core.set_dims(tx._txn(), name, tuple(dims))


def store_all(tx: Owner, values: dict[str, Any]) -> None:
    """What is at hand goes first and in one call: all or none, and from the store as it was."""
    txn = tx._txn()
    nodes = {name: _operands.as_node(tx, txn, x) for name, x in values.items() if _at_hand(tx, x)}
    _core.store_many(txn, tuple(nodes), tuple(nodes.values()))
    for stored, name in enumerate([name for name in values if name not in nodes], len(nodes)):
        with tx._finishing(stored > 0):
            store(tx, name, values[name], Layout())


def _at_hand(tx: Owner, value: Any) -> bool:
    """Whether `value` is stored as one node, with nothing to do afterwards."""
    if _operands.is_buildable(tx, value):
        return True
    is_whole = _sparse.is_sparse(value) or not _sources.is_sliceable(value)
    return is_whole and not _sources.dims_of(value)


def _has_labels(name: str, value: Any) -> bool:
    """Whether it is a DataArray with coordinates, and is not to be one of them."""
    module = sys.modules.get("xarray")
    if module is None or not isinstance(value, module.DataArray):
        return False
    return bool(value.xindexes) and name.rpartition("/")[2] not in value.dims


def _store_labelled(tx: Owner, name: str, array: Any, layout: Layout) -> None:
    """As a dataset, so that it brings its coordinates or is lined up with the stored ones."""
    from . import _variables

    group, _, stem = name.rpartition("/")
    dims, value = tuple(map(str, array.dims)), _sources.unwrap(array)
    with (
        hinting({Remedy.MODE: "see tensordb.xarray.store"}),
        Writer(tx, Mode.OVERWRITE, group) as to,
    ):
        for dim, labels in _variables.labels_of(array):
            to.add(
                dim, _operands.as_node(tx, tx._txn(), labels.value), (dim,), None, labels.time_units
            )
            to.annotate(dim, labels.attrs)
        if _sparse.is_sparse(value) or array.variable._in_memory:
            node = _laid_out(tx, value if _sparse.is_sparse(value) else array.values, layout)
            _, code, sparse = _core.form(node)
            to.add(stem, node, dims, layout._replace(code=code, sparse=sparse))
        else:
            to.add_source(stem, _sources.Source(value), dims, layout)
        to.annotate(stem, Attributes(tx, name) if _core.exists(tx._txn(), name) else {})


def _laid_out(tx: Owner, value: Any, layout: Layout) -> _core.Node:
    node = _operands.as_node(tx, tx._txn(), value, layout.code, layout.fill)
    _, code, was_sparse = _core.form(node)
    sparse = was_sparse if layout.sparse is None else layout.sparse
    if sparse and layout.fill is not None:
        node = _core.call(
            tx._txn(), "tosparse", (), (node, _arrays.scalar(tx._txn(), layout.fill, code))
        )
    elif sparse != was_sparse:
        node = _core.call(tx._txn(), "tosparse" if sparse else "todense", (), (node,))
    return node


def _store_whole(tx: Owner, name: str, value: Any, layout: Layout) -> None:
    node = _laid_out(tx, value, layout)
    shape, code, sparse = _core.form(node)
    takes_fill = layout.fill is not None and not sparse
    stores_first = not takes_fill or any(_core.dims(node))  # only that call heeds labels
    if stores_first:
        _core.store(name, node, layout.chunks, 0.0 if takes_fill else layout.tolerance)
        node = _core.ref(tx._txn(), name)
    if takes_fill:
        with tx._finishing(stores_first), Writer(tx, Mode.ASSIGN) as writer:
            dims = _dims_kept(tx, name, shape)
            writer.add(name, node, dims, layout._replace(code=code, sparse=False))


def _dims_kept(tx: Owner, name: str, shape: Shape) -> Dims:
    """The names of the axes outlast values of the same shape."""
    old = _core.ref(tx._txn(), name) if _core.exists(tx._txn(), name) else None
    return tuple(_core.dims(old)) if old and _core.form(old)[0] == shape else (None,) * len(shape)


def create(tx: Owner, name: str, shape: Shape, layout: Layout) -> None:
    _core.create(tx._txn(), name, layout.schema(tx._txn(), shape))
