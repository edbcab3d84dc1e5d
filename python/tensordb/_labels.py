"""Labels as Python spells them, in the forms that the library takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from . import _core
from ._arrays import is_time, time_text, time_texts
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


def spelled(value: Any) -> Any:
    """Any argument of `sel` or `isel`."""
    if isinstance(value, Mapping):
        return {dim: spelled(labels) for dim, labels in value.items()}
    if isinstance(value, slice):
        return slice(_bound(value.start), _bound(value.stop), _bound(value.step))
    if isinstance(value, Lazy) or not (hasattr(value, "__len__") and np.ndim(value)):
        return _single(value)
    array = np.asarray(value)
    if array.size and is_time(array.flat[0]):
        return _with_axes_of(value, time_texts(array))
    return value if hasattr(value, "dims") else array
