"""NumPy's functions on tensors: lazy where the language has them, and otherwise on arrays."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _deferring, _errors, _loading
from ._errors import DTypeError, InvalidError, NoArithmeticError, NoFunctionError, ShapeError
from ._functions import call
from ._lazy import Lazy, tensors_in

_REDUCTIONS = {
    ("add", "reduce"): "sum",
    ("multiply", "reduce"): "prod",
    ("minimum", "reduce"): "min",
    ("maximum", "reduce"): "max",
    ("logical_and", "reduce"): "all",
    ("logical_or", "reduce"): "any",
    ("add", "accumulate"): "cumsum",
    ("multiply", "accumulate"): "cumprod",
}
_KEYWORDS = {"a_min": "min", "a_max": "max", "newshape": "shape", "correction": "ddof"}
_IN_SUBMODULES = {np.linalg.norm, np.linalg.vector_norm, np.lib.stride_tricks.sliding_window_view}
_LEAST_RANKS: dict[Any, int] = {np.atleast_1d: 1, np.atleast_2d: 2}
_GIVE_A_BOOL = {"allclose", "array_equal"}
_NEED_NO_VALUES = frozenset(
    "shape ndim size result_type can_cast common_type iscomplexobj isrealobj empty_like "
    "may_share_memory shares_memory diag_indices_from tril_indices_from triu_indices_from".split()
)


def _without_values(tensor: Any) -> Any:
    return np.broadcast_to(np.zeros((), tensor.dtype), tensor.shape)


def in_numpy(name: str, run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Have NumPy do on arrays what the library cannot."""
    if name in _NEED_NO_VALUES:
        args, kwargs = _loading.replace_tensors((args, kwargs), _without_values)
    args, kwargs = _loading.loaded(f"NumPy's {name}, with these arguments,", (args, kwargs))
    return run(*args, **kwargs)


def _deliver(result: Any, out: Any, may_broadcast: bool = False) -> Any:
    if out is None:
        return result
    if not may_broadcast and np.shape(result) != out.shape:
        raise ShapeError(f"`out` has shape {out.shape}, and the result {np.shape(result)}")
    if isinstance(out, Lazy):
        out[...] = result  # type: ignore[index]
    else:
        np.copyto(out, np.asarray(result))
    return out


def _deliver_where(mask: Any, result: Any, out: Any) -> Any:
    mask = np.broadcast_to(mask, out.shape)
    out[mask] = np.broadcast_to(result, out.shape)[mask]
    return out


def _defer(kinds: list[type], run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if tensors_in([kwargs.get("out")]):
        return NotImplemented  # a write to its stand-in would be lost
    known = _deferring.translated(kinds, (args, kwargs))
    return NotImplemented if known is None else run(*known[0], **known[1])


def ufunc(which: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    outs = kwargs.get("out", ())
    kinds: list[type] = [type(x) for x in (*inputs, *outs, kwargs.get("where"))]
    others = [kind for kind in kinds if _deferring.overrides(kind)]
    writes = others and tensors_in(inputs[:1] if method == "at" else outs)
    if others and not (writes and all(map(_deferring.can_be_written, others))):
        return _defer(others, getattr(which, method), inputs, kwargs)
    return _own_ufunc(which, method, inputs, kwargs)


def _own_ufunc(
    which: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    name = which.__name__
    if method == "at" and isinstance(inputs[0], Lazy):
        if which is not np.add:
            raise DTypeError(f"np.{name}.at cannot write to a tensor; only np.add.at can")
        return inputs[0].add_at(*inputs[1:])  # type: ignore[attr-defined]
    given = {key: value for key, value in kwargs.items() if key != "dtype" or value is not None}
    out, *more_outs = given.pop("out", (None,))
    is_cellwise = method == "__call__" and which.signature is None
    if is_cellwise and not more_outs and "where" in given and isinstance(out, Lazy):
        mask = given.pop("where")
        with np.errstate(all="ignore"):  # the cells that would warn are often those left out
            return _deliver_where(mask, which(*inputs, **given), out)
    if not more_outs and tensors_in(inputs):
        try:
            if method == "__call__" and not given:
                return _deliver(call(name, *inputs), out, is_cellwise)
            if (name, method) in _REDUCTIONS and given.keys() <= {"axis", "dtype", "keepdims"}:
                return _deliver(
                    call(_REDUCTIONS[name, method], *inputs, **{"axis": 0, **given}), out
                )
        except NoFunctionError:
            pass
    name += "" if method == "__call__" else f".{method}"
    if isinstance(out, Lazy) and not more_outs and "where" not in given:
        return _deliver(in_numpy(name, getattr(which, method), inputs, given), out, is_cellwise)
    return in_numpy(name, getattr(which, method), inputs, kwargs)


@functools.lru_cache(1024)
def _parameters(
    func: Callable[..., Any], count: int, keywords: tuple[str, ...]
) -> list[tuple[int, str | None, Any]] | None:
    """For a call of this form, in the signature's order: the place of each argument among those
    given, its keyword here or None if it is required, and its default."""
    try:
        signature = inspect.signature(func)
    except ValueError:
        return None
    bound = signature.bind(*range(count), **{key: at for at, key in enumerate(keywords, count)})
    found: list[tuple[int, str | None, Any]] = []
    for key, given in bound.arguments.items():
        parameter = signature.parameters[key]
        if parameter.kind is parameter.VAR_POSITIONAL:
            found += [(place, None, parameter.empty) for place in given]
        elif parameter.kind is parameter.VAR_KEYWORD:
            found += [(place, name, parameter.empty) for name, place in given.items()]
        else:
            is_required = parameter.default is parameter.empty
            found.append(
                (given, None if is_required else _KEYWORDS.get(key, key), parameter.default)
            )
    return found


def _by_keyword(func: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, dict[str, Any]]:
    """Name the optional arguments, whose order differs here, and drop those left at a default."""
    parameters = _parameters(func, len(args), tuple(kwargs))
    if parameters is None:
        return args, dict(kwargs)
    given, required, optional = (*args, *kwargs.values()), [], {}
    for place, key, default in parameters:
        value = given[place]
        if key is None:
            required.append(value)
        elif not (value is default or (isinstance(value, str) and value == default)):
            optional[key] = value
    return required, optional


def array_function(func: Callable[..., Any], kinds: Any, args: Any, kwargs: Any) -> Any:
    if others := [kind for kind in kinds if _deferring.overrides(kind, "__array_function__")]:
        return _defer(others, func, args, kwargs)
    name = func.__name__
    if func is np.copy and len(args) == 1 and not kwargs:
        return args[0].copy()
    if func in (np.nonzero, np.where) and len(args) == 1:
        return tuple(np.asarray(call("argwhere", *args)).T)
    if func in _LEAST_RANKS and len(args) == 1:
        return args[0][(None,) * (_LEAST_RANKS[func] - args[0].ndim) + (...,)]
    if func is np.pad and callable(args[2] if len(args) > 2 else kwargs.get("mode")):
        return in_numpy(name, func, args, kwargs)
    if name not in _NEED_NO_VALUES and (func.__module__ == "numpy" or func in _IN_SUBMODULES):
        required, optional = _by_keyword(func, args, kwargs)
        out = optional.pop("out", None)
        try:
            result = call(name, *required, **optional)
        except NoArithmeticError:
            raise
        except (NoFunctionError, DTypeError, InvalidError) as error:
            # The language lacks it, or these arguments. But NumPy would take times for numbers.
            if error.detail == _errors.OTHER_UNITS:
                raise
        else:
            return bool(result) if name in _GIVE_A_BOOL else _deliver(result, out)
    return in_numpy(name, func, args, kwargs)
