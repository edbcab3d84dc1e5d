"""Values: expressions that no later write changes.

A value is a node of the library's graph, which alone decides shapes, dtypes and results. A node
belongs to one transaction. So a value of a store also has a recipe, by which it is built again in
a writer, on another thread or in another process.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias, cast

import numpy as np

from . import _arrays, _copies, _core, _text
from ._entries import Entries

Builder: TypeAlias = Callable[..., _core.Node]
Recipe: TypeAlias = tuple["Value", Builder, tuple[Any, ...]]

PLAIN = frozenset([int, float, bool, complex, str, slice, type(None), type(...)])
_NESTED = frozenset([tuple, list, dict])

# A union in a call of isinstance() is made anew each time, which is felt in building graphs.
SEQUENCES = tuple, list
_LOADABLE = Entries, _text.Categorical
_NUMPY = np.ndarray, np.generic

# A value keeps its operands, their versions and their arrays. So in a long chain of small values,
# one now and then keeps its result instead.
SMALL_BYTES = 4 << 20
LONGEST_CHAIN = 64


class Value:
    """`builder(txn, *args)` makes `node` again. `steps` is how long a chain leads to it."""

    __slots__ = ("args", "builder", "node", "steps")

    def __init__(
        self,
        node: _core.Node | None,
        builder: Builder | None = None,
        args: tuple[Any, ...] = (),
        steps: int = 0,
    ) -> None:
        self.node = node
        self.builder = builder
        self.args = args
        self.steps = steps

    def __reduce__(self) -> tuple[Any, ...]:
        """A flat list, since pickle would recurse once for each step of a chain."""
        places: dict[Value, _Place] = {}
        recipes = []
        for value, builder, args in _recipes(self, lambda _: False):
            recipes.append((builder, _replace(args, places.__getitem__, Value), value.steps))
            places[value] = _Place(len(places))
        return _from_recipes, (recipes,)

    def is_in(self, txn: _core.Txn) -> bool:
        """One without a recipe is nowhere else, and the library says so if it is taken there."""
        return self.node is not None and (self.builder is None or _core.txn_of(self.node) is txn)

    def node_in(self, txn: _core.Txn) -> _core.Node:
        return self.node if self.node and self.is_in(txn) else _rebuild(txn, self)

    def shorten(self) -> None:
        """Make its result its recipe, if that is small."""
        if self.node and (txn := _core.txn_at_hand(self.node)) and _is_small(self.node):
            self.args = _copies.values_of(self.node), *_copies.describe(self.node)
            self.builder, self.steps = _copies.restore, 1
            self.node = self.builder(txn, *lower(txn, self.args))


def _is_small(node: _core.Node) -> bool:
    if _core.grouped(node):
        return False
    shape, code, sparse = _core.form(node)
    coordinate_bytes = 8 * len(shape) if sparse else 0
    return math.prod(shape) * (_arrays.dtype_of(code).itemsize + coordinate_bytes) <= SMALL_BYTES


def stored(txn: _core.Txn, name: str) -> Value:
    """A tensor as the reader `txn` sees it."""
    return Value(_core.ref(txn, name), _core.ref_in, (name, _core.state(txn)))


def part_in(txn: _core.Txn, name: str, state: tuple[int, int], key: tuple[Any, ...]) -> _core.Node:
    return _core.select(txn, _core.ref_in(txn, name, state), key)


def with_recipe(txn: _core.Txn, builder: Builder, args: tuple[Any, ...]) -> Value:
    node = builder(txn, *lower(txn, args))
    value = Value(node, builder, args, _steps(node, args))
    if value.steps > LONGEST_CHAIN:
        value.shorten()
    return value


def in_writer(txn: _core.Txn, builder: Builder, args: tuple[Any, ...]) -> Value:
    node = builder(txn, *lower(txn, args))
    if (steps := _steps(node, args)) > LONGEST_CHAIN:
        return Value(_core.persist(node), steps=1)
    return Value(_core.fix(node), steps=steps)


def of_call(txn: _core.Txn, args: tuple[Any, ...], recipes: bool) -> Value | tuple[Value, ...]:
    """What a function gives that may give a tuple. The library has fixed its results."""
    nodes: Any = _core.call(txn, *lower(txn, args))
    if not isinstance(nodes, tuple):
        return Value(nodes, _core.call if recipes else None, args * recipes, _steps(nodes, args))
    return tuple(
        Value(node, _result_of if recipes else None, (place, *args) * recipes, _steps(node, args))
        for place, node in enumerate(nodes)
    )


def _result_of(txn: _core.Txn, place: int, *call: Any) -> _core.Node:
    return cast(tuple[_core.Node, ...], _core.call(txn, *call))[place]


def _steps(node: _core.Node, args: tuple[Any, ...]) -> int:
    steps = 0
    for operand in _values_in(args):
        steps = max(steps, operand.steps)
    return steps + 1 if not steps or _is_small(node) else steps


def _values_in(args: Iterable[Any]) -> list[Value]:
    found = []
    for arg in args:
        if (kind := type(arg)) is Value:
            found.append(arg)
        elif kind in _NESTED and arg:
            found += _values_in(arg.values() if kind is dict else arg)
    return found


def _recipes(root: Value, is_known: Callable[[Value], bool]) -> Iterator[Recipe]:
    """Each recipe under `root` once, operands first. Chains are too long for recursion."""
    done: set[Value] = set()
    pending = [root]
    while pending:
        value = pending[-1]
        builder, args = value.builder, value.args
        assert builder
        missing = [x for x in _values_in(args) if x not in done and not is_known(x)]
        pending += missing
        if not missing and pending.pop() not in done:
            done.add(value)
            yield value, builder, args


def _rebuild(txn: _core.Txn, root: Value) -> _core.Node:
    built: dict[Value, _core.Node] = {}
    for value, builder, args in _recipes(root, lambda x: x.is_in(txn)):
        built[value] = builder(txn, *lower(txn, args, built))
    return built[root]


class _Place(int):
    """An operand in a pickle: its position in the list of recipes."""


def _mapped(nested: Any, function: Callable[[Any], Any]) -> Any:
    if type(nested) is dict:
        return {key: function(item) for key, item in nested.items()}
    return type(nested)([item if type(item) in PLAIN else function(item) for item in nested])


def _replace(arg: Any, replace: Callable[[Any], Any], kind: type) -> Any:
    if type(arg) in _NESTED:
        return _mapped(arg, lambda item: _replace(item, replace, kind))
    return replace(arg) if type(arg) is kind else arg


def _from_recipes(recipes: list[tuple[Builder, tuple[Any, ...], int]]) -> Value:
    values: list[Value] = []
    for builder, args, steps in recipes:
        values.append(Value(None, builder, _replace(args, values.__getitem__, _Place), steps))
    return values[-1]


def lower(
    txn: _core.Txn, args: tuple[Any, ...], built: dict[Value, _core.Node] | None = None
) -> tuple[Any, ...]:
    """Captured arguments as the extension takes them."""
    return tuple([arg if type(arg) in PLAIN else _lower(txn, arg, built) for arg in args])


def _lower(txn: _core.Txn, arg: Any, built: dict[Value, _core.Node] | None) -> Any:
    if type(arg) is Value:
        return (built and built.get(arg)) or arg.node_in(txn)
    if isinstance(arg, _LOADABLE):
        return arg.load(txn)
    if isinstance(arg, tuple):
        return arg and lower(txn, arg, built)
    if type(arg) in _NESTED:
        return _mapped(arg, lambda item: _lower(txn, item, built))
    if isinstance(arg, _NUMPY) and not isinstance(arg, str):
        return _arrays.wrap(txn, np.asanyarray(arg))
    return arg
