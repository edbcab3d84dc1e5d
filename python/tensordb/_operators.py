"""Python's operators and the usual methods of an array, as calls of the language."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _callers, _deferring
from ._arrays import STR, is_dict
from ._deferring import Binary
from ._errors import DTypeError
from ._functions import SIGNATURES, call, described, function
from ._groups import Groups
from ._lazy import Lazy


def _is_operand(value: object, beside: Lazy) -> bool:
    if isinstance(value, str | bytes | None):
        return beside._form()[1] == STR
    return not is_dict(value) and type(value) is not object


def _forward(name: str) -> Binary:
    return lambda self, other: (
        call(name, self, other) if _is_operand(other, self) else NotImplemented
    )


def _reflected(name: str) -> Binary:
    return lambda self, other: (
        call(name, other, self) if _is_operand(other, self) else NotImplemented
    )


def _in_place(name: str) -> Binary:
    def update(self: Any, other: Any) -> Any:
        is_lined_up = isinstance(other, Lazy) and _callers.is_xarray()
        return self._in_place(name, other.drop_labels() if is_lined_up else other)

    return update


def _comparison(name: str, mirror: str) -> Binary:
    """Numbers compare with text only if they are dates."""

    def compare(self: Lazy, other: Any) -> Any:
        if _is_operand(other, self):
            return call(name, self, other)
        try:
            return call(name, self, other) if isinstance(other, str) else NotImplemented
        except DTypeError:
            return NotImplemented

    return _deferring.operator(compare, name, f"__{mirror}__")


def _arithmetic(name: str, short: str) -> tuple[Binary, Binary, Binary]:
    return (
        _deferring.operator(_forward(name), name, f"__r{short}__"),
        _deferring.operator(_reflected(name), name, f"__{short}__", is_reflected=True),
        _in_place(name),
    )


def _method(name: str) -> Callable[..., Any]:
    """A method that also takes the arguments of NumPy's that change nothing here."""

    def method(self: Lazy, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("copy", None)
        for key, neutral in ("out", None), ("dtype", None), ("order", "C"):
            if type(kwargs.get(key)) is type(neutral) and kwargs.get(key) == neutral:
                kwargs.pop(key, None)
        return call(name, self, *args, **kwargs)

    return described(method, name)


class Operators(Lazy):
    __slots__ = ()

    __add__, __radd__, __iadd__ = _arithmetic("add", "add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract", "sub")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply", "mul")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide", "truediv")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floor_divide", "floordiv")
    __mod__, __rmod__, __imod__ = _arithmetic("remainder", "mod")
    __pow__, __rpow__, __ipow__ = _arithmetic("power", "pow")
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic("matmul", "matmul")
    __and__, __rand__, __iand__ = _arithmetic("bitwise_and", "and")
    __or__, __ror__, __ior__ = _arithmetic("bitwise_or", "or")
    __xor__, __rxor__, __ixor__ = _arithmetic("bitwise_xor", "xor")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("left_shift", "lshift")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("right_shift", "rshift")

    __eq__ = _comparison("equal", "eq")
    __ne__ = _comparison("not_equal", "ne")
    __lt__ = _comparison("less", "gt")
    __le__ = _comparison("less_equal", "ge")
    __gt__ = _comparison("greater", "lt")
    __ge__ = _comparison("greater_equal", "le")

    __neg__ = _method("negative")
    __pos__ = _method("positive")
    __abs__ = _method("abs")
    __invert__ = _method("invert")

    all = _method("all")
    any = _method("any")
    argmax = _method("argmax")
    argmin = _method("argmin")
    astype = _method("astype")
    clip = _method("clip")
    conj = conjugate = _method("conj")
    cumprod = _method("cumprod")
    cumsum = _method("cumsum")
    diagonal = _method("diagonal")
    ravel = _method("flatten")
    max = _method("max")
    mean = _method("mean")
    min = _method("min")
    prod = _method("prod")
    reshape = _method("reshape")
    round = _method("round")
    squeeze = _method("squeeze")
    std = _method("std")
    sum = _method("sum")
    swapaxes = _method("swapaxes")
    take = _method("take")
    todense = _method("todense")
    tosparse = _method("tosparse")
    transpose = _method("transpose")
    var = _method("var")

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __round__(self, decimals: int | None = None) -> Any | int:
        return int(call("round", self)) if decimals is None else call("round", self, decimals)

    @property
    def T(self) -> Any:
        return call("transpose", self)

    @property
    def mT(self) -> Any:
        return call("swapaxes", self, -1, -2)

    @property
    def real(self) -> Any:
        return call("real", self)

    @property
    def imag(self) -> Any:
        return call("imag", self)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Any]: ...


# A real __getattr__ would slow down every access to an attribute.
for _name in SIGNATURES.keys() - vars(Operators).keys():
    setattr(Operators, _name, function(_name))

_ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()
_OF_GROUPS = (
    [name for name, signature in SIGNATURES.items() if "keepdims" in signature.parameters]
    + [f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r")]
    + [f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge")]
)
for _name in _OF_GROUPS:
    setattr(Groups, _name, vars(Operators)[_name])
