"""Describing xarray's datasets to the library's writer, which has all the rules."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from typing import Any, Literal

import xarray as xr
from xarray import conventions
from xarray.backends.common import NONE_VAR_NAME

from . import _foreign, _manager, _operands, _sources, _sparse, _variables
from ._catalog import Catalog
from ._chunked import Chunked
from ._errors import DTypeError, InvalidError, ShapeError
from ._files import Path
from ._store import writing_to
from ._tensor import Tensor
from ._writer import Join, Layout, Mode, Remedy, Writer, hinting, prefix_of, tolerance_of

_MODES = {None: Mode.OVERWRITE, "a": Mode.OVERWRITE, "w-": Mode.REFUSE, "w": Mode.CLEAR}
_SPELLINGS: dict[int, str] = {
    Remedy.MODE: 'region="auto", append_dim=, group= or mode="w"',
    Remedy.GROUP: 'group= or mode="w"',
    Remedy.APPEND: "append_dim=",
    Remedy.UPDATE: 'region="auto" writes over it',
    Remedy.JOIN: 'join="inner" or join="outer"',
    Remedy.ALONG: 'append_dim=NAME or region={NAME: "auto"}',
}


def _compute_together(variables: dict[Any, Any]) -> None:
    names = [name for name, variable in variables.items() if isinstance(variable._data, Chunked)]
    arrays = _manager.computed_together([variables[name].data for name in names])
    for name, array in zip(names, arrays):
        variables[name] = variables[name].copy(deep=False, data=array)


def _check_name(name: object) -> None:
    if not isinstance(name, str):
        raise DTypeError(f"the name of a variable must be a string or None, not {name!r}")
    if not name or "/" in name:
        raise InvalidError(
            f"a variable cannot be named {name!r}: the string must be length 1 or more, "
            "without a slash"
        )


def _describe(
    tx: Catalog,
    writer: Writer,
    prefix: str,
    data: xr.Dataset,
    along: str | None,
    tolerances: Mapping[str, float],
) -> None:
    variables, attrs = conventions.encode_dataset_coordinates(data)
    variables = {NONE_VAR_NAME if name is None else name: x for name, x in variables.items()}
    for name, variable in variables.items():
        _check_name(name)
        encoding = variable.encoding
        variable.attrs |= {k: encoding[k] for k in conventions.CF_RELATED_DATA if k in encoding}
    _compute_together(variables)
    store = tx._store or tx
    bounded = {str(v.attrs["bounds"]): v for v in variables.values() if "bounds" in v.attrs}
    for name, variable in variables.items():
        variable = _variables.normalise(name, variable, name == along or name in variable.dims)
        part = _variables.describe(name, variable, bounded.get(name))
        dims = tuple(map(str, variable.dims))
        layout = Layout(tolerance=tolerances.get(prefix + name, 0.0), packing=part.packing)
        if isinstance(part.value, Tensor) and _foreign.is_at_home(part.value, store):
            node = _operands.as_node(tx, tx._txn(), _foreign.moved(part.value, store))
            writer.add(prefix + name, node, dims, layout)
        elif variable._in_memory or _sparse.is_sparse(part.value) or not variable.ndim:
            node = _operands.as_node(tx, tx._txn(), part.value)
            writer.add(prefix + name, node, dims, layout, part.time_units)
        else:
            source = _sources.Source(part.value)
            writer.add_source(prefix + name, source, dims, layout, part.time_units)
        writer.annotate(prefix + name, part.attrs)
    writer.add_group(prefix)
    writer.annotate(prefix, attrs)


def _check_sizes(tx: Catalog, prefix: str, data: xr.Dataset) -> None:
    """What mode="a" promises in xarray, even if all on the dimension is replaced."""
    for name in [f"{prefix}{name}" for name in data.variables if f"{prefix}{name}" in tx]:
        for dim, length in zip(tx[name].dims, tx[name].shape):
            if data.sizes.get(dim, length) != length:
                raise ShapeError(
                    f"Unable to update size for existing dimension {dim!r} of {name!r}, from "
                    f'{length} to {data.sizes[dim]}, with mode="a"; use append_dim= or mode="w"'
                )


def _choose(mode: str | None, append_dim: str | None, region: Any) -> tuple[Mode, str | None]:
    """What to do, and along what."""
    if region is not None and append_dim is not None:
        raise InvalidError("append_dim and region cannot both be given")
    if mode not in _MODES and not (mode == "r+" and region is not None):
        raise InvalidError(f'mode is "a", "w" or "w-", not {mode!r}')
    if region is None and append_dim is None:
        return _MODES[mode], None
    if mode in ("w", "w-"):
        raise InvalidError(f"mode={mode!r} cannot be given with append_dim or region")
    if append_dim is not None:
        return Mode.APPEND, append_dim
    choices = dict(region) if isinstance(region, Mapping) else {None: region}
    if not all(isinstance(choice, str) and choice == "auto" for choice in choices.values()):
        raise InvalidError(
            f'region must be "auto", since labels say where cells go, not {region!r}'
        )
    return Mode.UPDATE, next(iter(choices), None)


def store(
    dataset: xr.Dataset | xr.DataArray | xr.DataTree,
    target: Path | Catalog,
    *,
    group: str | None = None,
    mode: Literal["a", "w", "w-", "r+"] | None = None,
    append_dim: str | None = None,
    region: Literal["auto"] | Mapping[str, Literal["auto"]] | None = None,
    join: Join = "exact",
    tolerance: float | Mapping[str, float | None] | None = None,
) -> None:
    """Store every variable and attribute in one transaction, or none, lined up by their labels.

    Variables replace the tensors of their names, but no coordinate changes. `append_dim` extends
    them, and `join` then allows other labels on the other dimensions. `region="auto"` writes over
    the cells with the same labels. `mode="w"` drops the group first. Lazy data is read in blocks.
    A `tolerance` is for all floats but coordinates, times and bounds, or for each variable by name.
    """
    action, along = _choose(mode, append_dim, region)
    if isinstance(dataset, xr.DataTree):
        nodes = dataset.subtree_with_keys
        parts = {"" if key == "." else f"{key}/": n.to_dataset(inherit=False) for key, n in nodes}
    else:
        parts = {"": dataset.to_dataset() if isinstance(dataset, xr.DataArray) else dataset}
    named = dict(tolerance) if isinstance(tolerance, Mapping) else {}
    common = 0.0 if isinstance(tolerance, Mapping) else tolerance_of(tolerance)
    tolerances = {name: tolerance_of(one) for name, one in named.items()}
    known = {f"{prefix}{name}" for prefix, part in parts.items() for name in part.variables}
    if unknown := [name for name in named if name not in known]:
        raise InvalidError(f"a tolerance is given for {unknown[0]!r}, which is no variable")
    replaced = () if action in (Mode.APPEND, Mode.UPDATE) else None
    target = target if isinstance(target, Catalog) else os.path.expanduser(target)
    with writing_to(target) as tx:
        for prefix, part in parts.items() if mode == "a" and action is Mode.OVERWRITE else ():
            _check_sizes(tx, prefix_of(group) + prefix, part)
        writer = Writer(tx, action, prefix_of(group), along, join, common)
        with tx._rebinding(replaced), hinting(_SPELLINGS), writer:
            for prefix, part in parts.items():
                _describe(tx, writer, prefix, part, along, tolerances)
        with tx._finishing():  # a warning may be raised
            for note in writer.notes:
                warnings.warn(note, stacklevel=2)
