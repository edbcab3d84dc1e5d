"""What the adapters know of the array that xarray sees."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from ._arrays import Array


class Ours(ABC):
    __slots__ = ()

    dtype: np.dtype[Any]
    table: Array | None

    @abstractmethod
    def require_room(self) -> None:
        """Refuses one that is larger than the memory budget."""

    def loaded(self) -> Array:
        """Its values, for a step that cannot be lazy."""
        self.require_room()
        return np.asarray(self)

    @abstractmethod
    def ranks(self, axis: int) -> Self: ...

    @abstractmethod
    def ffill(self, axis: int, limit: int | None) -> Self: ...

    @abstractmethod
    def map_lanes(
        self, func: Callable[[Array], Any], axis: int, dtype: DTypeLike, length: int
    ) -> Self:
        """`func` gets blocks with `axis` last, and gives that axis this length."""

    @abstractmethod
    def by_group(self, labels: Array, axes: tuple[int, ...], op: str, **options: Any) -> Self:
        """`groupby(labels, axes).op(**options)`, as a tensor has it."""

    @abstractmethod
    def by_keys(
        self, keys: list[tuple[Any, tuple[int, ...]]], op: str, **options: Any
    ) -> tuple[Self, list[Array]]:
        """By several labels, each on its axes. The groups come last; also gives their labels."""


class Whole(tuple[tuple[int], ...]):
    """The `chunks` of one: each axis in one piece, since the engine cuts it as it needs."""


def holds_ours(data: Any) -> bool:
    if isinstance(data, xr.Dataset):
        return any(isinstance(variable._data, Ours) for variable in data.variables.values())
    variable = data.variable if isinstance(data, xr.DataArray) else data
    return isinstance(getattr(variable, "_data", None), Ours)


def as_ours(variable: xr.Variable) -> xr.Variable:
    return variable.to_base_variable().chunk(chunked_array_type="tensordb")
