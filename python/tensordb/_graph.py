"""How Python values become nodes of the library's graph.

A tensor of a transaction is a node. A tensor of a store is a recipe, which is built again in the
transaction of each evaluation. Either way the library alone decides shapes, dtypes and values.
"""

from __future__ import annotations

import itertools
import operator
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from . import _arrays, _core, _sparse, _streams
from ._errors import BoundsError, StaleError

if TYPE_CHECKING:
    from ._catalog import Catalog
    from ._transaction import Transaction

Builder: TypeAlias = Callable[..., _core.Node]

Cell: TypeAlias = list[Any]  # holds the key of one cell of a stored tensor, which needs no node

ANY_TENSOR = ""  # stands for every name, after a write that may have touched any
PLAIN = frozenset([int, float, bool, complex, str, slice, type(None), type(...)])
clock = itertools.count(1)

# The functions whose results go on showing the current data of a stored tensor.
VIEWS = frozenset(
    "narrow reshape flatten ravel squeeze expand_dims unsqueeze transpose permute permute_dims "
    "swapaxes moveaxis flip broadcast_to diagonal".split()
)


def names_in(text: str) -> tuple[str, ...]:
    """Every name that a text in the language may mention."""
    return tuple(
        word.strip("`\"'") for word in re.findall(r"""`[^`]*`|"[^"]*"|'[^']*'|\w+""", text)
    )


class Recipe(NamedTuple):
    builder: Builder
    args: tuple[Any, ...]
    operands: tuple[Lazy, ...]
    steps: int
    # A computed value is stale once the thread that built it has written a tensor that it reads.
    reads: tuple[str, ...] = ()
    born: int = 0
    written: dict[str, int] | None = None


class Lazy:
    """What a tensor is made of. `_base` names the stored tensor that it is, or is a view of."""

    __slots__ = ("__weakref__", "_base", "_owner", "_value")

    def __init__(
        self, owner: Catalog, value: _core.Node | Recipe | Cell | None, base: str | None
    ) -> None:
        self._owner = owner
        self._value = value  # None for a stored tensor, which is looked up at each use
        self._base = base

    def _node(self, tx: Transaction) -> _core.Node:
        value = self._value
        if value is None:
            assert self._base is not None
            return _core.ref(tx._txn, self._base)
        if isinstance(value, _core.Node):
            return value
        if isinstance(value, Recipe):
            return _cook(tx, self)
        assert self._base is not None
        return _core.select(tx._txn, _core.ref(tx._txn, self._base), subscript(value[0])[0])

    def _form(self) -> tuple[_arrays.Shape, int, bool]:
        if isinstance(self._value, _core.Node):
            return _core.form(self._value)
        with self._owner._reading() as tx:
            return _core.form(self._node(tx))


def check_fresh(recipe: Recipe) -> None:
    if not recipe.written:
        return
    for name in recipe.reads:
        if max(recipe.written.get(name, 0), recipe.written.get(ANY_TENSOR, 0)) > recipe.born:
            raise StaleError(
                f"'{name}' was written after this expression was built from it; "
                "build it again, or compute it before the write"
            )


def _cook(tx: Transaction, tensor: Lazy) -> _core.Node:
    """Build each recipe under `tensor` once, without recursion, since chains can be long."""
    built: dict[int, _core.Node] = {}
    pending = [(tensor, False)]
    while pending:
        top, ready = pending.pop()
        recipe = top._value
        if not isinstance(recipe, Recipe) or id(top) in built:
            continue
        if ready or recipe.steps == 1:
            check_fresh(recipe)
            built[id(top)] = recipe.builder(tx._txn, *lower(tx, recipe.args, built))
        else:
            pending.append((top, True))
            pending += [(operand, False) for operand in recipe.operands]
    return built[id(tensor)]


def tensors_in(values: tuple[Any, ...] | list[Any]) -> Iterator[Lazy]:
    for value in values:
        if isinstance(value, Lazy):
            yield value
        elif isinstance(value, tuple | list):
            yield from tensors_in(value)


def capture(owner: Catalog, value: Any, copy: bool) -> Any:
    """An argument in a form that `lower` takes. With `copy`, later changes to it do not show."""
    if type(value) in PLAIN or isinstance(value, np.generic):
        return value
    if isinstance(value, tuple | list):
        return tuple([capture(owner, item, copy) for item in value])
    if isinstance(value, Lazy) and owner._can_build(value._owner):
        return value
    if isinstance(value, int | float | complex | str):
        return value
    value = _streams.unwrap(value)
    if _sparse.is_sparse(value):
        return _sparse.Entries.of(value, copy)
    return _streams.hold(value, owner.path, copy)


def lower(
    tx: Transaction, values: tuple[Any, ...], built: dict[int, _core.Node]
) -> tuple[Any, ...]:
    """Captured arguments as the extension takes them."""
    return tuple([value if type(value) in PLAIN else _lower(tx, value, built) for value in values])


def _lower(tx: Transaction, value: Any, built: dict[int, _core.Node]) -> Any:
    if isinstance(value, Lazy):
        return built.get(id(value)) or value._node(tx)
    if isinstance(value, _sparse.Entries):
        return value.load(tx._txn)
    if isinstance(value, tuple):
        return lower(tx, value, built)
    if isinstance(value, np.ndarray | np.generic):
        return _arrays.wrap(tx._txn, np.asarray(value))
    return value


def subscript(key: Any) -> tuple[tuple[Any, ...], bool]:
    """The items of an index, and whether they are all of the kinds that give a view."""
    items = key if isinstance(key, tuple) else (key,)
    for item in items:
        if type(item) is not int:
            items = tuple([_index(item) for item in items])
            return items, all(type(item) in PLAIN for item in items)
    return items, True


def _index(item: Any) -> Any:
    if type(item) is int or item is None or item is ...:
        return item
    if isinstance(item, slice):
        parts = (item.start, item.stop, item.step)
        return slice(*[None if part is None else operator.index(part) for part in parts])
    if isinstance(item, Lazy) or _sparse.is_sparse(item):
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
