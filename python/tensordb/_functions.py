"""The functions of the language, by name."""

from __future__ import annotations

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _arrays, _core, _graph
from ._errors import DTypeError

if TYPE_CHECKING:
    from ._tensor import Tensor


def _signature(parameters: list[tuple[str, int, int, object]]) -> Signature:
    made, gathered = [], False
    for name, gathers, optional, default in parameters:
        plain = Parameter.KEYWORD_ONLY if gathered else Parameter.POSITIONAL_OR_KEYWORD
        kind = Parameter.VAR_POSITIONAL if gathers else plain
        made.append(Parameter(name, kind, default=default if optional else Parameter.empty))
        gathered |= bool(gathers)
    return Signature(made)


SIGNATURES = {name: _signature(parameters) for name, parameters in _core.signatures().items()}

_DTYPE_POSITIONS = {
    name: list(signature.parameters).index("dtype")
    for name, signature in SIGNATURES.items()
    if "dtype" in signature.parameters
}

_TAKE_LENGTHS = {"reshape", "broadcast_to", "tile", "transpose"}


def respell(name: str, args: list[Any], kwargs: dict[str, Any]) -> None:
    """Replace what only NumPy takes: a dtype such as "f4", and a shape that is an array."""
    if name in _TAKE_LENGTHS:
        args[1:] = [arg.tolist() if isinstance(arg, np.ndarray) else arg for arg in args[1:]]
    position = _DTYPE_POSITIONS.get(name, len(args))
    if position < len(args) and args[position] is not None:
        args[position] = _arrays.name_of(_arrays.code_of(args[position]))
    if kwargs.get("dtype") is not None:
        kwargs["dtype"] = _arrays.name_of(_arrays.code_of(kwargs["dtype"]))


def call(name: str, /, *args: Any, **kwargs: Any) -> Tensor:
    """Apply a function of the language to arguments of which at least one is a tensor."""
    lead = None
    for tensor in _graph.tensors_in((*args, *kwargs.values())):
        if lead is None or (tensor._owner._is_transaction and not lead._owner._is_transaction):
            lead = tensor
    if lead is None:
        raise DTypeError(
            f'{name} needs a tensor among its arguments; without one, use db.call("{name}", ...)'
        )
    return lead._owner.call(name, *args, **kwargs)


def function(name: str) -> Callable[..., Tensor]:
    def apply(*args: Any, **kwargs: Any) -> Tensor:
        return call(name, *args, **kwargs)

    apply.__name__ = apply.__qualname__ = name
    apply.__module__ = "tensordb"
    apply.__doc__ = f"{name}{SIGNATURES.get(name, '')}, as a lazy tensor."
    apply.__signature__ = SIGNATURES.get(name)  # type: ignore[attr-defined]
    return apply
