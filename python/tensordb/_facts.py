"""What can be told of a tensor without evaluating it."""

from __future__ import annotations

import types
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import _arrays, _callers, _coordinates, _core, _entries, _functions, _text
from ._arrays import Array, Shape
from ._attributes import Attributes
from ._dates import DateFields
from ._errors import DTypeError
from ._operators import Operators
from ._shaped import Shaped


class Facts(Operators, Shaped):
    __slots__ = ()

    @property
    def shape(self) -> Shape:
        return self._form()[0]

    @property
    def dtype(self) -> np.dtype[Any]:
        return _arrays.dtype_of(self._form()[1])

    @property
    def sparse(self) -> bool:
        return self._form()[2]

    @property
    def name(self) -> str | None:
        """The name of a stored tensor; None for a value."""
        return self._name

    @property
    def dims(self) -> tuple[str | None, ...]:
        """The name of each axis. Those of a stored tensor can be set."""
        names = _core.dims(self._node())
        if None in names and _callers.is_xarray():
            raise AttributeError("dims")  # it would take None for a name
        return tuple(names)

    @dims.setter
    def dims(self, names: Iterable[str | None]) -> None:
        with self._owner._writing() as tx:
            name = self._stored("dimension names to set")
            _core.set_dims(tx._txn(), name, (names,) if isinstance(names, str) else tuple(names))

    @property
    def coords(self) -> Mapping[str, Any]:
        """The labels of each dimension that has any, as lazy vectors."""
        make = _coordinates.xarray_coordinates if _callers.is_xarray() else _coordinates.Coordinates
        coords: Mapping[str, Any] = make(self)
        return coords

    @property
    def variable(self) -> Any:
        """Only for xarray, when a tensor is the operand of a DataArray."""
        if not _callers.is_xarray():
            raise AttributeError("a tensor has no attribute 'variable'")
        return _coordinates.xarray_variable(self)

    @property
    def attrs(self) -> Any:
        """The `Attributes` of a stored tensor. Once it has lost its name they cannot be changed."""
        if self._name is None and hasattr(self, "_last_attrs"):
            return types.MappingProxyType(self._last_attrs)
        return Attributes(self._owner, self._stored("attributes"))

    @property
    def dt(self) -> DateFields:
        """The parts of dates, as in `time.dt.month`."""
        return DateFields(self)

    @property
    def chunks(self) -> Shape | None:
        """The shape of the chunks of a stored dense tensor, or None."""
        return None if self.name is None else self._describe("chunks")[0]

    @property
    def fill(self) -> Any:
        """What a cell of a stored or sparse tensor holds until it is written."""
        if self._form()[1] == _arrays.STR:
            return None
        if self.name is not None:
            return np.frombuffer(self._describe("fill")[1], self.dtype)[0]
        node = self._node()
        return _entries.fill_of(node, _core.form(node)[1])

    @property
    def categories(self) -> Array | None:
        """Those of a categorical, in their order; None for any other tensor."""
        node = self._node()
        return _arrays.read(_core.text_words(node)) if _core.text_kind(node) else None

    @property
    def ordered(self) -> bool:
        """Whether it is a categorical whose order also decides `<`, `min` and `max`."""
        return _core.text_kind(self._node()) == _text.ORDERED

    @property
    def codes(self) -> Any:
        """The place of each cell of a categorical among its categories, or -1 if it is missing."""
        return _functions.call("codes", self)

    @property
    def stored_cells(self) -> int:
        """The entries of a sparse tensor, or the cells in the stored chunks of a dense one."""
        return self._describe("stored cells")[2]

    @property
    def stored_bytes(self) -> int:
        return self._describe("stored bytes")[3]

    @property
    def tolerance(self) -> float | None:
        """How far a stored tensor's values may be from those written; None if it is lossless."""
        return None if self.name is None else self._describe("a tolerance")[4] or None

    def _stored(self, what: str) -> str:
        if self.name is None:
            raise AttributeError(f"only a stored tensor has {what}, not a value made from one")
        return self.name

    def _describe(self, what: str) -> tuple[Shape | None, bytes, int, int, float]:
        return _core.describe(self._owner._txn(), self._stored(what))

    def __len__(self) -> int:
        if not (shape := self.shape):
            raise DTypeError("a tensor without axes has no length")
        return shape[0]
