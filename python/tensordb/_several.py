"""Several results from one pass."""

from __future__ import annotations

from typing import Any

from . import _arrays, _core
from ._errors import DTypeError
from ._tensor import Tensor
from ._values import Value


def compute(*tensors: Tensor) -> tuple[Any, ...]:
    """What `compute()` gives for each, reading what they have in common only once."""
    by_txn: dict[_core.Txn, dict[int, _core.Node]] = {}
    for place, tensor in enumerate(tensors):
        if not isinstance(tensor, Tensor):
            raise DTypeError(f"compute takes tensors, not {type(tensor).__name__}")
        txn, node = tensor._open()
        by_txn.setdefault(txn, {})[place] = node
    results: dict[int, Any] = {}
    for txn, group in by_txn.items():
        nodes = tuple(group.values())
        if any(sparse or code == _arrays.STR for _, code, sparse in map(_core.form, nodes)):
            for place, node in zip(group, _core.persist_many(txn, nodes)):
                results[place] = Tensor(tensors[place]._owner, None, Value(node)).compute()
        else:
            arrays = tuple(map(_arrays.room_for, nodes))
            _core.read_many(txn, nodes, arrays)
            results.update(zip(group, arrays))
    return tuple(results[place] for place in range(len(tensors)))
