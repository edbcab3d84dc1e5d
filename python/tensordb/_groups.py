"""What groupby, resample, rolling and coarsen give. `_operators.py` adds its methods."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._errors import DTypeError
from ._lazy import Lazy, Owner
from ._values import Value


class Groups(Lazy):
    """A tensor's cells in groups or windows, which wait for a reduction such as `mean()`."""

    __slots__ = ("_result_type",)
    __array_ufunc__ = None  # so that `array - groups` comes here

    def __init__(self, owner: Owner, value: Value, result_type: type[Lazy]) -> None:
        super().__init__(owner, None, value)
        self._result_type = result_type

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise DTypeError("groups are no array until they are reduced, as by mean()")

    def __reduce__(self) -> tuple[Any, ...]:
        if self._owner._is_transaction:
            raise DTypeError("groups of a transaction cannot be pickled; take them from the store")
        return Groups, (self._owner, self._content, self._result_type)

    def __repr__(self) -> str:
        return f"<Groups of a tensor of shape {self._form()[0]}>"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Any]: ...
