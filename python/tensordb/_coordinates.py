"""A tensor's labels, as a mapping and as xarray looks for them."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import _core, _functions
from ._copies import LABELS_KNOWN
from ._errors import NotFoundError
from ._lazy import Lazy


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
        return iter({dim: None for dim, state in axes if dim and state == LABELS_KNOWN})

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
