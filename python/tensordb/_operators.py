"""Python's operators and the usual methods of an array, as calls of the language."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from ._arrays import STR
from ._errors import DTypeError
from ._functions import SIGNATURES, call, described, function
from ._groups import METHODS, Groups
from ._lazy import Lazy

Binary: TypeAlias = Callable[[Any, Any], Any]


def _is_operand(value: object, beside: Lazy) -> bool:
    if isinstance(value, str | bytes | None):
        return beside._form()[1] == STR
    return not isinstance(value, dict) and type(value) is not object


def _forward(name: str) -> Binary:
    return lambda self, other: (
        call(name, self, other) if _is_operand(other, self) else NotImplemented
    )


def _comparison(name: str) -> Binary:
    """Numbers compare with text only if they are dates."""

    def compare(self: Lazy, other: Any) -> Any:
        if _is_operand(other, self):
            return call(name, self, other)
        try:
            return call(name, self, other) if isinstance(other, str) else NotImplemented
        except DTypeError:
            return NotImplemented

    return compare


def _arithmetic(name: str) -> tuple[Binary, Binary, Binary]:
    return (
        _forward(name),
        lambda self, other: call(name, other, self) if _is_operand(other, self) else NotImplemented,
        lambda self, other: self._in_place(name, other),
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

    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floor_divide")
    __mod__, __rmod__, __imod__ = _arithmetic("remainder")
    __pow__, __rpow__, __ipow__ = _arithmetic("power")
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic("matmul")
    __and__, __rand__, __iand__ = _arithmetic("bitwise_and")
    __or__, __ror__, __ior__ = _arithmetic("bitwise_or")
    __xor__, __rxor__, __ixor__ = _arithmetic("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("left_shift")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("right_shift")

    __eq__ = _comparison("equal")
    __ne__ = _comparison("not_equal")
    __lt__ = _comparison("less")
    __le__ = _comparison("less_equal")
    __gt__ = _comparison("greater")
    __ge__ = _comparison("greater_equal")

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
        return call("floor_divide", other, self), call("remainder", other, self)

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
for _name in METHODS & vars(Operators).keys():
    setattr(Groups, _name, vars(Operators)[_name])
