"""Values that were read out of the library, and keep what else it knew of them."""

from __future__ import annotations

import contextlib
from typing import Any

from . import _arrays, _core, _entries, _text
from ._errors import NotFoundError, StaleError

LABELS_KNOWN, LABELS_LOST = 1, 2  # of tdb_label_state


def values_of(node: _core.Node) -> object:
    _, code, sparse = _core.form(node)
    if _core.text_kind(node):
        return _text.copy_of(node)
    return _entries.copy_of(node) if sparse and code != _arrays.STR else _arrays.read(node)


def describe(node: _core.Node) -> tuple[Any, ...]:
    """The arguments of `restore` that follow the values."""
    txn = _core.txn_of(node)
    assert txn
    dims, labels = _core.dims(node), []
    for axis, state in enumerate(_core.label_states(node)):
        if state == LABELS_KNOWN:
            vector = _core.call(txn, "coord", (), (node, axis))
            labels.append((axis, values_of(vector), _core.origin(vector)))
        elif state == LABELS_LOST:
            labels.append((axis, None, None))
    return tuple(dims), _core.origin(node), tuple(labels)


def _with_origin(txn: _core.Txn, node: _core.Node, origin: Any) -> _core.Node:
    """The values outlast that tensor, and are then bare numbers."""
    if origin:
        with contextlib.suppress(NotFoundError, StaleError):
            return _core.call(txn, "with_attrs", (), (node, _core.ref_in(txn, *origin)))
    return node


def restore(txn: _core.Txn, values: _core.Node, dims: Any, origin: Any, labels: Any) -> _core.Node:
    node = _with_origin(txn, _core.with_dims(txn, values, dims), origin)
    for axis, vector, its_origin in labels:
        described = vector and _with_origin(txn, vector, its_origin)
        node = _core.call(txn, "with_labels", (), (node, described, axis))
    return node
