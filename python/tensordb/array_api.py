"""The Python array API standard: what a tensor's `__array_namespace__()` gives."""

# ruff: noqa: F401, F403
from collections.abc import Callable
from math import e, inf, nan, pi
from typing import Any

import numpy as np

from . import _api_creation, _api_types, _core
from . import _api_fft as fft
from . import _api_linalg as linalg
from ._api_creation import *
from ._api_functions import *
from ._api_types import *

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
__array_api_version__ = VERSIONS[-1]
__version__ = _core.VERSION

newaxis = None

_UNARY = """abs acos acosh asin asinh atan atanh bitwise_invert ceil conj cos cosh exp expm1 floor
    imag isfinite isinf isnan log log1p log2 log10 logical_not negative positive real reciprocal
    round sign signbit sin sinh sqrt square tan tanh trunc"""
_BINARY = """add atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
    copysign divide equal floor_divide greater greater_equal hypot less less_equal logaddexp
    logical_and logical_or logical_xor maximum minimum multiply nextafter not_equal pow remainder
    subtract"""
_REDUCTIONS = "all any argmax argmin count_nonzero max mean min"
_OUR_NAMES = {
    "bitwise_invert": "invert",
    "bitwise_left_shift": "left_shift",
    "bitwise_right_shift": "right_shift",
}


def _unary(name: str) -> Callable[..., Any]:
    return lambda x, /: _api_creation.call(name, x)


def _binary(name: str) -> Callable[..., Any]:
    return lambda x1, x2, /: _api_creation.call(name, x1, x2)


def _reduction(name: str) -> Callable[..., Any]:
    return lambda x, /, *, axis=None, keepdims=False: _api_creation.call(
        name, x, axis, keepdims=keepdims
    )


def _define(names: str, make: Callable[[str], Callable[..., Any]]) -> None:
    for name in names.split():
        function = globals()[name] = make(_OUR_NAMES.get(name, name))
        function.__name__ = function.__qualname__ = name


_define(_UNARY, _unary)
_define(_BINARY, _binary)
_define(_REDUCTIONS, _reduction)
globals().update({name: getattr(np, name) for name in _api_types.NAMES})
