"""Whatever a user passes as an argument or a key, in the few forms that a graph is built from."""

from __future__ import annotations

import operator
from typing import Any, TypeAlias

import numpy as np

from . import _arrays, _copies, _core, _masked, _sources, _sparse, _text, _values
from ._errors import BoundsError, NotFoundError, StaleError
from ._lazy import Lazy, Owner, tensors_in
from ._values import PLAIN, SEQUENCES, Builder, Value

Key: TypeAlias = tuple[Any, ...]

# Building a value again costs its whole chain, which the node that it has may have remembered.
LONGEST_REBUILT = 4

_SCALARS = np.generic, int, float, complex, str


def is_buildable(owner: Owner, value: object) -> bool:
    """Whether `value` is a tensor that can be built in a transaction of `owner`, and not copied."""
    if not isinstance(value, Lazy):
        return False
    if value._owner is owner or value._owner is owner._store:
        return True
    has_recipe = not isinstance(value._content, Value) or value._content.builder is not None
    return value._owner._is_scratch and has_recipe


def build(owner: Owner, builder: Builder, *args: Any) -> Value:
    """`builder(txn, *args)`, where later changes to the arguments do not show."""
    txn = _txn_for(owner, args)
    return owner._value(txn, builder, capture(owner, txn, args, copy=True))


def build_several(owner: Owner, *args: Any) -> Value | tuple[Value, ...]:
    """`build()` with `_core.call`, for a function that may give a tuple."""
    txn = _txn_for(owner, args)
    return _values.of_call(txn, capture(owner, txn, args, copy=True), not owner._is_transaction)


def _txn_for(owner: Owner, args: tuple[Any, ...]) -> _core.Txn:
    """On a store: the reader that has all the operands already, if there is one."""
    if owner._is_transaction:
        return owner._txn()
    readers = set()
    for tensor in tensors_in(args):
        content = tensor._content
        if tensor._owner is owner and not isinstance(content, tuple):
            readers.add(content and content.node and _core.txn_at_hand(content.node))
    return (len(readers) == 1 and readers.pop()) or owner._txn()


def capture(owner: Owner, txn: _core.Txn, value: Any, copy: bool) -> Any:
    """A form that `_values.lower` takes. With `copy`, later changes to an array do not show."""
    if isinstance(value, SEQUENCES):
        items = [x if type(x) in PLAIN else capture(owner, txn, x, copy) for x in value]
        return items if isinstance(value, list) else tuple(items)
    if is_buildable(owner, value):
        if value._name is not None and value._owner is owner:
            return owner._stored(txn, value._name)
        fixed = value._fixed()
        return _arrays.of_cell(fixed) if isinstance(fixed, tuple) else fixed
    if type(value) in PLAIN or isinstance(value, _SCALARS):
        return value
    if _arrays.is_dict(value):
        return {key: capture(owner, txn, x, copy) for key, x in value.items()}
    data = capture_data(owner, _sources.unwrap(value), copy)
    if not _sources.is_labelled(value):
        return data
    return Value(None, _copies.restore, (data, *_sources.labels_of(value)), 1)


def capture_data(owner: Owner, value: Any, copy: bool) -> Any:
    """The entries or the array of anything, read now."""
    if _text.is_pandas_categorical(value):
        return _text.from_pandas(value)
    if isinstance(value, Lazy) and value._form()[1] == _arrays.STR:
        node = value._node()
        return _text.copy_of(node) if _core.text_kind(node) else _arrays.read(node)
    if _sparse.is_sparse(value):
        return _sparse.entries_of(value, copy)
    return _sources.hold(value, owner.path, copy)


def as_operand(owner: Owner, txn: _core.Txn, value: Any) -> Any:
    """A node or a number, for a value that is to be written at once."""
    if type(value) in PLAIN:
        return value
    captured = capture(owner, txn, value, copy=False)
    if isinstance(captured, Value) and captured.builder and captured.steps > LONGEST_REBUILT:
        captured.shorten()
    try:
        return _values.lower(txn, (captured,))[0]
    except (NotFoundError, StaleError):
        if not isinstance(captured, Value):
            raise
        # It reads a snapshot that is gone by name, and that only its own reader still has.
        return _values.lower(txn, (capture_data(owner, value, copy=False),))[0]


def as_node(
    owner: Owner, txn: _core.Txn, value: Any, code: int | None = None, fill: object = None
) -> _core.Node:
    """The same as a node, converted to the dtype `code`."""
    if (
        isinstance(value, np.ma.MaskedArray)
        and np.ma.is_masked(value)
        and value.dtype.kind not in "USTO"
    ):
        return _masked.unmasked_node(txn, value, code or _arrays.code_of(value.dtype), fill)
    node = as_operand(owner, txn, value)
    if not isinstance(node, _core.Node):
        return _core.call(txn, "array", (), (node, code and _arrays.name_of(code)))
    return _core.convert(txn, node, code) if code else node


def in_order(value: Any, dims: list[str | None]) -> Any:
    """`value` with its axes in the order of `dims`, if those name them all."""
    given = getattr(value, "dims", ())
    if given and None not in given and len(set(given) & set(dims)) == len(given):
        return value.transpose(*dict.fromkeys(dim for dim in dims if dim in given))
    return value


def as_key(owner: Owner, txn: _core.Txn, key: Any) -> Key:
    items, is_plain = subscript(key)
    return items if is_plain else _values.lower(txn, capture(owner, txn, items, copy=False))


def subscript(key: Any) -> tuple[Key, bool]:
    """The items of a key, and whether they are all integers, slices, `...` or None."""
    if (items := _core.plain_key(key)) is not None:
        return items, True
    items = tuple([_index(item) for item in (key if isinstance(key, tuple) else (key,))])
    return items, all(type(item) in PLAIN for item in items)


def _index(item: Any) -> Any:
    if type(item) is int or item is None or item is ...:
        return item
    if isinstance(item, slice):
        parts = (item.start, item.stop, item.step)
        return slice(*[None if part is None else operator.index(part) for part in parts])
    if isinstance(item, Lazy) or _sparse.is_sparse(item):
        return item
    if _sources.is_labelled(item) and item.dtype == bool:
        return item
    if hasattr(item, "__index__") and not isinstance(item, bool | np.bool_ | np.ndarray):
        return operator.index(item)
    array = np.asarray(item)
    if array.size == 0 and not isinstance(item, np.ndarray):
        return array.astype(np.intp)
    if array.dtype.kind not in "biu":
        raise BoundsError(
            "an index is an integer, a slice, ..., None, or an array of integers or booleans, "
            f"not {array.dtype if array.ndim else repr(item)}"
        )
    return array
