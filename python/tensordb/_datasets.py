"""Storing xarray's datasets, whose text and times become numbers."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import xarray as xr
from xarray import conventions

from ._catalog import Catalog
from ._errors import DTypeError, InvalidError
from ._files import Path
from ._store import writing_to
from ._tensor import Tensor

# Text is stored as bytes along one more axis. This attribute says what they are to become again.
TEXT = "_Text"


def prefix_of(group: str | None) -> str:
    name = (group or "").strip("/")
    return f"{name}/" if name else ""


def _is_text(variable: xr.Variable) -> bool:
    if variable.dtype.kind == "O":
        return all(isinstance(item, str | bytes) for item in variable.values.flat)
    return variable.dtype.kind in "SUT"


def _is_cftime(variable: xr.Variable) -> bool:
    return variable.dtype.kind == "O" and all(hasattr(t, "calendar") for t in variable.values.flat)


def _encode_text(name: str, variable: xr.Variable) -> xr.Variable:
    items = variable.values.ravel().tolist()
    kind = "bytes" if items and isinstance(items[0], bytes) else "str"
    text = np.array([item.encode() if isinstance(item, str) else item for item in items], "S")
    data = text.view(np.uint8).reshape(*variable.shape, text.itemsize)
    return xr.Variable((*variable.dims, f"{name}_bytes"), data, {**variable.attrs, TEXT: kind})


def _encode_times(
    times: dict[Any, xr.Variable], stored: dict[str, Tensor]
) -> dict[Any, xr.Variable]:
    """Whole numbers, so that they are exact: in the units that they have, or else in fine ones."""
    for name, variable in times.items():
        known = stored[name].attrs if name in stored else variable.encoding
        variable.encoding = {key: known[key] for key in ("units", "calendar") if key in known}
        is_float = name in stored and stored[name].dtype.kind == "f"
        variable.encoding |= {"dtype": "f8" if is_float else "i8", "_FillValue": None}
    parents = {time.attrs["bounds"]: time for time in times.values() if "bounds" in time.attrs}
    for name, time in times.items():
        leader = parents.get(name, time)  # bounds take the units of what they bound
        origin = "" if time.dtype.kind == "m" else " since 1970-01-01"
        units = leader.encoding.setdefault("units", f"microseconds{origin}")
        if time.dtype.kind != "O":
            # Given units finer than a variable's resolution, xarray would make every value NaT.
            finest = f"{time.dtype.kind}8[{'ns' if 'nano' in units else 'us'}]"
            values = time.values.astype(np.promote_types(time.dtype, finest))
            times[name] = xr.Variable(time.dims, values, time.attrs, time.encoding)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Time.* can't be serialized faithfully")
        encoded: dict[Any, xr.Variable] = conventions.cf_encoder(times, {})[0]
    for name, variable in encoded.items():
        # xarray respells the units that it is given, and makes their step finer if it has to.
        units = stored[name].attrs.get("units") if name in stored else None
        if units and variable.attrs.get("units", "").split()[:1] == units.split()[:1]:
            variable.attrs["units"] = units
    return encoded


def _encode(dataset: xr.Dataset, stored: dict[str, Tensor]) -> tuple[dict[Any, xr.Variable], Any]:
    """Numbers are stored as they are, whatever packing they once had."""
    variables, attrs = conventions.encode_dataset_coordinates(dataset)
    times = {}
    for name, variable in variables.items():
        if not isinstance(name, str) or "/" in name:
            raise InvalidError(f"the name of a variable must be text without a slash, not {name!r}")
        encoding = variable.encoding
        variable.attrs |= {k: encoding[k] for k in conventions.CF_RELATED_DATA if k in encoding}
        if _is_text(variable):
            variables[name] = _encode_text(name, variable)
        elif variable.dtype.kind in "Mm" or _is_cftime(variable):
            times[name] = variable.compute()
        elif variable.dtype.kind == "O":
            raise DTypeError(f"'{name}' holds objects that are neither text nor times")
    return variables | _encode_times(times, stored), attrs


def _append(tx: Catalog, name: str, variable: xr.Variable, dim: str) -> None:
    tensor = tx[name]
    for key in "units", "calendar":
        stored, given = tensor.attrs.get(key), variable.attrs.get(key)
        if stored is not None and given is not None and given != stored:
            raise InvalidError(
                f"'{name}' has {key} {stored!r}, so values in {given!r} cannot be appended"
            )
    variable = variable.transpose(*tensor.dims)
    if TEXT in variable.attrs:
        width = max(tensor.shape[-1], variable.shape[-1])
        tensor.resize((*tensor.shape[:-1], width))
        variable = variable.pad(
            {variable.dims[-1]: (0, width - variable.shape[-1])}, constant_values=0
        )
    tensor.append(variable, dim)


def store(
    dataset: xr.Dataset | xr.DataArray | xr.DataTree,
    target: Path | Catalog,
    *,
    group: str | None = None,
    append_dim: str | None = None,
) -> None:
    """Store every variable and attribute in one transaction, or none.

    Variables replace the tensors of their names, and are read in blocks if they are lazy. With
    `append_dim`, those that have that dimension are appended to the stored ones instead.
    """
    prefix = prefix_of(group)
    with writing_to(target) as tx:
        if isinstance(dataset, xr.DataTree):
            for path, node in dataset.subtree_with_keys:
                below = prefix + ("" if path == "." else path)
                store(node.to_dataset(inherit=False), tx, group=below, append_dim=append_dim)
            return
        if isinstance(dataset, xr.DataArray):
            dataset = dataset.to_dataset()
        if append_dim is not None and append_dim not in dataset.dims:
            raise InvalidError(f"the dataset has no dimension '{append_dim}' to append along")
        present = {str(key) for key in dataset.variables if append_dim and f"{prefix}{key}" in tx}
        variables, attrs = _encode(dataset, {key: tx[prefix + key] for key in present})
        for key, variable in variables.items():
            name = prefix + key
            if append_dim and append_dim in variable.dims and present:
                _append(tx, name, variable, append_dim)
            elif key not in present:
                if name in tx:
                    tx[name].attrs.clear()
                tx.store(name, variable, attrs=variable.attrs)
            elif key in dataset.indexes and not np.array_equal(
                np.asarray(tx[name]), variable.values
            ):
                raise InvalidError(f"cannot append: the coordinate '{key}' is not the stored one")
        tx.group_attrs(prefix).update(attrs)
