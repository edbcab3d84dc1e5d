"""The functions of the language, by name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Set
from inspect import Parameter, Signature
from typing import Any

import numpy as np

from . import _arrays, _core, _labels, _operands
from ._errors import DTypeError
from ._groups import Groups
from ._lazy import Lazy, Owner, View, lead_of
from ._values import PLAIN


def _signature(parameters: list[tuple[str, int, int, object]]) -> Signature:
    made, gathered = [], False
    for name, gathers, optional, default in parameters:
        plain = Parameter.KEYWORD_ONLY if gathered else Parameter.POSITIONAL_OR_KEYWORD
        kind = (plain, Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)[gathers]
        made.append(Parameter(name, kind, default=default if optional else Parameter.empty))
        gathered |= bool(gathers)
    return Signature(made)


_ROWS = _core.signatures()
SIGNATURES = {name: _signature(parameters) for name, (parameters, _) in _ROWS.items()}
_GIVE_TUPLES = frozenset(name for name, (_, gives_tuple) in _ROWS.items() if gives_tuple)

_DTYPE_POSITIONS = {
    name: list(signature.parameters).index("dtype")
    for name, signature in SIGNATURES.items()
    if "dtype" in signature.parameters
}

_COMPARISONS = frozenset("equal not_equal less less_equal greater greater_equal".split())
_SELECTIONS = {"sel", "isel"}
_TAKE_LENGTHS = {"reshape", "broadcast_to", "tile", "transpose"}

# The functions whose results only show the cells of their first argument in another way.
_VIEWS = frozenset(
    "narrow reshape flatten ravel squeeze expand_dims unsqueeze transpose permute permute_dims "
    "swapaxes moveaxis flip broadcast_to diagonal".split()
)
_READ_ONLY_VIEWS = frozenset(["at", "real", "imag", "sliding_window_view"])


def _date_as_text(arg: Any) -> Any:
    cell = arg[()] if isinstance(arg, np.ndarray) and not arg.ndim else arg
    return _arrays.time_text(cell) if not isinstance(arg, Lazy) and _arrays.is_time(cell) else arg


def _widths(x: Any, by_axis: dict[Any, Any]) -> Any:
    """The keys of a dict are names in the language, and numbers in NumPy."""
    if any(isinstance(axis, str) for axis in by_axis):
        return by_axis
    widths = np.zeros((x.ndim, 2), np.result_type(int, *map(np.asarray, by_axis.values())))
    for axis, pair in by_axis.items():
        widths[axis] = pair
    return widths


def _respell(name: str, args: list[Any], kwargs: dict[str, Any]) -> None:
    """Replace what only NumPy takes: a dtype such as "f4", an array for a shape, a set."""
    if name in _SELECTIONS:  # whose keywords are dimensions
        args[1:] = map(_labels.spelled, args[1:])
        kwargs.update(_labels.spelled(kwargs))
        return
    if name in _COMPARISONS:
        args[:] = map(_date_as_text, args)
    if name in _TAKE_LENGTHS:
        args[1:] = [arg.tolist() if isinstance(arg, np.ndarray) else arg for arg in args[1:]]
    if name == "pad" and len(args) > 1 and isinstance(args[1], dict):
        args[1] = _widths(args[0], args[1])
    if name == "isin":
        args[1:2] = [list(cells) if isinstance(cells, Set) else cells for cells in args[1:2]]
    if kwargs.get("out", ...) is None:
        del kwargs["out"]
    position = _DTYPE_POSITIONS.get(name, len(args))
    if position < len(args) and args[position] is not None:
        args[position] = _arrays.name_of(_arrays.code_of(args[position]))
    if kwargs.get("dtype") is not None:
        kwargs["dtype"] = _arrays.name_of(_arrays.code_of(kwargs["dtype"]))


def _call_on(
    txn: _core.Txn, x: _core.Node, name: str, keywords: tuple[str, ...], rest: tuple[Any, ...]
) -> _core.Node:
    return _core.call(txn, name, keywords, (x, *rest))


def view_of(tensor: Lazy) -> View | None:
    """The way from a handle to the cells of `tensor`, if there is one."""
    if tensor._name is None:
        return tensor._view
    return View(tensor, tensor._form()[0], tensor._owner._writes, ())


def picks_a_view(items: _operands.Key) -> bool:
    """A tensor that is one integer, such as an `argmax()`, gives a view as a NumPy scalar does."""
    return all(type(x) in PLAIN or _is_integer(x) for x in items)


def view_at(tensor: Lazy, items: _operands.Key) -> View | None:
    if not picks_a_view(items) or not (view := view_of(tensor)):
        return None
    key = [x.copy() if _operands.is_buildable(tensor._owner, x) else _numbers(x) for x in items]
    return view.then(_select_at, key)


def _is_integer(item: Any) -> bool:
    if not isinstance(item, Lazy):
        return False
    shape, code, _ = item._form()
    return not shape and _arrays.dtype_of(code).kind in "iu"


def _select_at(txn: _core.Txn, x: _core.Node, key: list[Any]) -> _core.Node:
    """Its integers are computed only now that the view is written to."""
    return _core.select(txn, x, _numbers(key))


def is_plain(view: View) -> bool:
    """Whether its cells are found without computing anything."""
    return all(builder is not _select_at for builder, _ in view.steps)


def _are_plain(indices: Iterable[Any]) -> bool:
    return all(_are_plain(x.values()) if type(x) is dict else type(x) in PLAIN for x in indices)


def _shows_cells(name: str, args: list[Any], kwargs: dict[str, Any]) -> bool:
    if name in _SELECTIONS:
        return _are_plain([*args[1:2], *kwargs.values()])
    return name in _VIEWS


def apply(kind: type[Lazy], owner: Owner, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """A tensor of this kind, or a tuple of them."""
    _respell(name, args := list(args), kwargs)
    if name in _GIVE_TUPLES:
        made = _operands.build_several(owner, name, tuple(kwargs), (*args, *kwargs.values()))
        if isinstance(made, tuple):
            return tuple(kind(owner, None, item, None, True) for item in made)
        return kind(owner, None, made, None, True)
    value = _operands.build(owner, _core.call, name, tuple(kwargs), (*args, *kwargs.values()))
    if value.node and _core.grouped(value.node):
        return Groups(owner, value, kind)
    if not _shows_cells(name, args, kwargs):
        return kind(owner, None, value, None, name not in _READ_ONLY_VIEWS)
    is_view = args and isinstance(args[0], Lazy) and args[0]._owner is owner
    if not (is_view and (view := view_of(args[0]))):
        return kind(owner, None, value)
    rest = _numbers((*args[1:], *kwargs.values()))
    return kind(owner, None, value, view.then(_call_on, name, tuple(kwargs), rest))


def _numbers(arg: Any) -> Any:
    """The arguments of a view are lengths and axes. Any tensor among them is read now."""
    if isinstance(arg, Lazy | np.ndarray | np.generic):
        arg = np.asarray(arg).tolist()
    if isinstance(arg, dict):
        return dict(arg)
    return tuple(map(_numbers, arg)) if isinstance(arg, tuple | list) else arg


def call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Apply a function of the language to arguments of which at least one is a tensor."""
    lead = lead_of((*args, *kwargs.values()))
    if lead is None:
        raise DTypeError(
            f'{name} needs a tensor among its arguments; without one, use db.call("{name}", ...)'
        )
    kind = lead._result_type if isinstance(lead, Groups) else type(lead)
    return apply(kind, lead._owner, name, args, kwargs)


def function(name: str) -> Callable[..., Any]:
    def lazy(*args: Any, **kwargs: Any) -> Any:
        return call(name, *args, **kwargs)

    return described(lazy, name)


def described(lazy: Callable[..., Any], name: str) -> Callable[..., Any]:
    """`lazy`, with the name and the signature of that function of the language."""
    lazy.__name__ = lazy.__qualname__ = name
    lazy.__module__ = "tensordb"
    result = "lazy tensors" if name in _GIVE_TUPLES else "a lazy tensor"
    lazy.__doc__ = f"{name}{SIGNATURES.get(name, '')}, as {result}."
    lazy.__signature__ = SIGNATURES.get(name)  # type: ignore[attr-defined]
    return lazy
