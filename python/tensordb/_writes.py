"""Writing into a stored tensor, through its handle or through a view of it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from . import _arrays, _core, _operands, _sources
from ._errors import Error, InvalidError
from ._lazy import Lazy, Owner, View, owner_for
from ._values import Value


def is_target(tensor: Lazy) -> bool:
    return (tensor._view.handle if tensor._view else tensor)._name is not None


def _refuse(tensor: Lazy) -> InvalidError:
    if tensor._view:
        return InvalidError(
            "this is a view of a tensor that has since been replaced or deleted, so it cannot be "
            "assigned to; take the view again"
        )
    return InvalidError(
        "only a stored tensor, or a slice, transpose or flip of one, can be written through. This "
        "is a cell, a view of a value, a value that nothing keeps, or a tensor that has been "
        "replaced or deleted. Assign with one index, as in x[i, j] = y, or keep a copy() to change"
    )


def _writer_for(tensor: Lazy) -> Owner:
    if tensor._name is None and not is_target(tensor):
        raise _refuse(tensor)
    return tensor._owner


def _target(txn: _core.Txn, tensor: Lazy) -> _core.Node:
    view = tensor._view
    name = (view.handle if view else tensor)._name
    if name is None:
        raise _refuse(tensor)
    node = _core.ref(txn, name)
    for builder, args in view.steps_from(_core.form(node)[0]) if view else ():
        node = builder(txn, node, *args)
    return node


def refresh(tensor: Lazy) -> None:
    """Have a view show the tensor as it is now."""
    owner, view = tensor._owner, tensor._view
    if view is None:
        return
    txn = owner._txn()
    if (name := view.handle._name) is None:
        return
    if owner._is_transaction:
        _show(tensor, _target(txn, tensor))
        return
    value = owner._stored(txn, name)
    assert isinstance(value, Value)
    for builder, args in view.steps_from(_core.form(value.node_in(txn))[0]):
        value = owner._value(txn, builder, (value, *args))
    tensor._content = value


def _show(tensor: Lazy, target: _core.Node) -> None:
    assert tensor._view
    handle, shape, _, steps = tensor._view
    tensor._content = Value(_core.fix(target))
    tensor._view = View(handle, shape, tensor._owner._writes, steps)


def _write(tensor: Lazy, write: Callable[..., None], target: _core.Node, *args: Any) -> None:
    """In a transaction, a view that shows the present lets go of it first. Keeping it would take a
    version for each write, and it is about to show the result anyway."""
    owner, view = tensor._owner, tensor._view
    if not (view and owner._is_transaction):
        return write(target, *args)
    is_current = view.writes == owner._writes - 1
    if is_current:
        tensor._content = Value(target)
    try:
        write(target, *args)
    except BaseException:
        if is_current:
            with contextlib.suppress(Error):  # a transaction that is broken says so at its next use
                _show(tensor, target)
        raise
    _show(tensor, target)


def _in_order(txn: _core.Txn, target: _core.Node, items: tuple[Any, ...], value: Any) -> Any:
    """The order of a DataArray's axes means nothing, whereas a tensor's must be the right one."""
    if not _sources.is_labelled(value):
        return value
    return _operands.in_order(value, _core.dims(_core.select(txn, target, items)))


def assign(tensor: Lazy, key: Any, value: Any) -> None:
    with _writer_for(tensor)._writing() as tx:
        txn, name = tx._txn(), tensor._name
        if name is not None and _core.write_cell(txn, name, _core.plain_key(key), value):
            return
        target, items = _target(txn, tensor), _operands.as_key(tx, txn, key)
        node = _operands.as_node(
            tx, txn, _in_order(txn, target, items, value), _core.form(target)[1]
        )
        _write(tensor, _core.assign, target, items, node)
    _after_commit(tensor)


def _assigned(txn: _core.Txn, x: _core.Node, items: tuple[Any, ...], value: Any) -> _core.Node:
    if not isinstance(value, _core.Node):
        value = _core.call(txn, "array", (), (value, _arrays.name_of(_core.form(x)[1])))
    return _core.assigned(txn, x, items, value)


def assign_to_value(tensor: Lazy, key: Any, value: Any) -> None:
    """It becomes another value, and nothing is written."""
    items, _ = _operands.subscript(key)
    if _sources.is_labelled(value):
        txn, node = tensor._open()
        value = _in_order(txn, node, _operands.as_key(tensor._owner, txn, key), value)
    owner = owner_for(tensor, (items, value))
    tensor._content = _operands.build(owner, _assigned, tensor, items, value)
    tensor._owner = owner


def add_at(tensor: Lazy, key: Any, value: Any) -> None:
    with _writer_for(tensor)._writing() as tx:
        txn = tx._txn()
        target, items = _target(txn, tensor), _operands.as_key(tx, txn, key)
        _write(tensor, _core.add_at, target, items, _operands.as_node(tx, txn, value))
    _after_commit(tensor)


def modify(tensor: Lazy, key: Any, function: str, other: Any) -> None:
    """`tensor[key] = function(tensor[key], other)`, on what is stored when the write begins."""
    with _writer_for(tensor)._writing() as tx:
        txn = tx._txn()
        target, items = _target(txn, tensor), _operands.as_key(tx, txn, key)
        other = _in_order(txn, target, items, other)
        operands = _core.select(txn, target, items), _operands.as_operand(tx, txn, other)
        _write(tensor, _core.assign, target, items, _core.call(txn, function, (), operands))
    _after_commit(tensor)


def _after_commit(tensor: Lazy) -> None:
    if not tensor._owner._is_transaction:
        refresh(tensor)
