"""Labels as Python spells them, in the forms that the library takes."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np

from . import _core, _functions
from ._arrays import is_time, time_text, time_texts
from ._copies import LABELLED
from ._errors import NotFoundError
from ._lazy import Lazy
from ._sources import is_labelled


def _single(value: Any) -> Any:
    if is_time(value):
        return time_text(value)
    if isinstance(value, Lazy) or not hasattr(value, "shape"):
        return value
    cell = np.asarray(value)[()]
    return time_text(cell) if is_time(cell) else np.asarray(cell).item()


def _bound(value: Any) -> Any:
    """A slice holds no tensor, so a date in one is spelled as the instant that it is."""
    if not isinstance(value, Lazy):
        return _single(value)
    if value._form()[0] or not (dates := _core.dates(value._node())):
        return cast(Any, value).item()
    day, _, clock = dates[0].partition("T")
    return f"{day}T{clock}{'00:00:00.000000'[len(clock) :]}"


def _with_axes_of(model: Any, values: Any) -> Any:
    """A DataArray's own dimension makes its cells points."""
    return model.copy(deep=False, data=values) if is_labelled(model) else values


def _label(value: Any) -> Any:
    if isinstance(value, slice):
        return slice(_bound(value.start), _bound(value.stop), _bound(value.step))
    if isinstance(value, Lazy) or not (hasattr(value, "__len__") and np.ndim(value)):
        return _single(value)
    array = np.asarray(value)
    if array.size and is_time(array.flat[0]):
        return _with_axes_of(value, time_texts(array))
    return value if hasattr(value, "dims") else array


def select(function: str, x: Lazy, given: Mapping[str, Any], *options: Any) -> Any:
    """The options go by position, so that a dimension may have any name."""
    labels = {dim: _label(value) for dim, value in given.items()}
    return _functions.apply(type(x), x._owner, function, (x, None, *map(_single, options)), labels)


class Coordinates(Mapping[str, Any]):
    """The labels of a tensor's dimensions. It also finds the dataset's other vectors along them."""

    def __init__(self, tensor: Lazy) -> None:
        self._tensor = tensor

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str):
            raise NotFoundError(f"a coordinate is found by its name, not by {name!r}")
        return _functions.call("coord", self._tensor, name)

    def __iter__(self) -> Iterator[str]:
        node = self._tensor._node()
        axes = zip(_core.dims(node), _core.label_states(node))
        return iter({dim: None for dim, state in axes if dim and state == LABELLED})

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<Coordinates {', '.join(self)}>"


def xarray_variable(x: Any) -> Any:
    """What xarray looks for on an operand to line it up by name, and not by position."""
    dims = x.dims
    if None in dims or len(set(dims)) < len(dims):
        raise AttributeError("variable")
    return sys.modules["xarray"].Variable(dims, _functions.call("drop_labels", x))


def _encoded(dim: str, labels: Lazy) -> tuple[Any, ...]:
    attrs = {}
    for key in "units", "calendar", "dtype":
        with contextlib.suppress(NotFoundError):
            attrs[key] = json.loads("".join(_core.expr_attr(labels._node(), key)))
    values = np.asarray(labels)
    return dim, values.astype(object) if values.dtype.kind == "T" else values, attrs


def xarray_coordinates(x: Any) -> Any:
    """What xarray merges with those of the other operand."""
    xr, named = sys.modules["xarray"], {} if None in x.dims else Coordinates(x)
    encoded = {dim: _encoded(dim, labels) for dim, labels in named.items()}
    return xr.decode_cf(xr.Dataset(coords=encoded)).coords
