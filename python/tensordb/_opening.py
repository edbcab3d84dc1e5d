"""A group of a store as an xarray Dataset. Any group opens, whatever its tensors are like."""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import AbstractDataStore, BackendArray, StoreBackendEntrypoint
from xarray.core import indexing

from . import _blocks, _core
from ._arrays import Array, Shape
from ._errors import Error, NotFoundError
from ._tensor import Tensor
from ._transaction import Transaction
from ._versions import Version

# Format 1 had no text. It kept the bytes along one more axis, and "str" or "bytes" in this.
TEXT = "_Text"
EMPTY_GROUP = "_Group"  # the attribute by which one exists
MOST_BYTES_LOADED = 1 << 20  # cells; more stay lazy, as objects

# What an import has applied to the values already. xarray too keeps such facts out of `attrs`.
APPLIED = {
    f"original_{name}"
    for name in "FillValue missing_value scale_factor add_offset Unsigned".split()
    + "Encoding char_dim char_length unlimited floats".split()
}


def _is_bytes(tensor: Tensor) -> bool:
    """Of text."""
    attrs = tensor.attrs
    was_characters = "original_char_length" in attrs and "original_Encoding" not in attrs
    return was_characters or attrs.get(TEXT) == "bytes"


def _as_objects(text: Array, as_bytes: bool) -> Array:
    """xarray's text is Python's, with NaN where it is missing."""
    objects = text.astype(object)
    missing = np.equal(objects, np.array(None))
    if as_bytes:
        objects[~missing] = [item.encode() for item in objects[~missing]]
    objects[missing] = np.nan
    return objects


def _as_in_files(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """A list of numbers that have a dtype is an array, as xarray has it from NetCDF."""
    return {
        key: np.array(value)
        if isinstance(value, list) and value and isinstance(value[0], np.generic)
        else value
        for key, value in attrs.items()
    }


def _as_in_netcdf(fill: int, dtype: np.dtype[Any]) -> Any:
    """xarray can change the sign of a fill value only if that has its variable's dtype."""
    fits = dtype.kind in "iu" and np.iinfo(dtype).min <= fill <= np.iinfo(dtype).max
    return dtype.type(fill) if fits else fill


class LazyArray(BackendArray):
    def __init__(self, version: Version, name: str, tensor: Tensor) -> None:
        self.version, self.name, self.shape = version, name, tensor.shape
        self.as_bytes = tensor.dtype.kind == "T" and _is_bytes(tensor)
        self.dtype = np.dtype(object) if tensor.dtype.kind == "T" else tensor.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        outer = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, outer, self._read)

    async def async_getitem(self, key: indexing.ExplicitIndexer) -> Any:
        return await asyncio.to_thread(self.__getitem__, key)

    def _read(self, key: tuple[Any, ...]) -> Array:
        """Each array in `key` picks along its own axis, whatever the others do."""
        kept = [item for item in key if isinstance(item, slice | np.ndarray)]
        tensor = self.version.tensor(self.name)[
            tuple(slice(None) if isinstance(item, np.ndarray) else item for item in key)
        ]
        for axis, item in enumerate(kept):
            if isinstance(item, np.ndarray):
                tensor = tensor.take(item, axis=axis)
        values = np.asarray(tensor)
        return _as_objects(values, self.as_bytes) if values.dtype.kind == "T" else values


def _task_shape(tensor: Tensor) -> Shape:
    """Whole chunks, but enough of them to be worth a task of Dask's."""
    cells = _blocks.BLOCK_BYTES // tensor.itemsize
    block = _blocks.block_shape(tensor.shape, cells, tensor.chunks, None)
    return tuple(max(min(n, length), 1) for n, length in zip(block, tensor.shape))


def _is_old_text(tensor: Tensor) -> bool:
    return tensor.dtype == np.uint8 and tensor.ndim > 0 and TEXT in tensor.attrs


def _loaded_text(tensor: Tensor) -> Any:
    """The values of text that xarray's decoders would change, or else None."""
    if _is_old_text(tensor):
        text = np.asarray(tensor).view(f"S{tensor.shape[-1]}")[..., 0]
        return np.strings.decode(text, "utf-8") if tensor.attrs[TEXT] == "str" else text
    if tensor.dtype.kind != "T":
        return None
    if tensor.ndim == 1 and (categories := tensor.categories) is not None:
        codes = np.asarray(tensor.codes)
        return pd.Categorical.from_codes(codes, categories.astype(object), tensor.ordered)
    if not _is_bytes(tensor) or tensor.size > MOST_BYTES_LOADED:
        return None
    objects = _as_objects(np.asarray(tensor), as_bytes=True)
    return objects if np.any(pd.isna(objects)) else objects.astype("S")


def _unused(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name


def _axes(tensor: Tensor) -> Iterator[tuple[str | None, int]]:
    rank = tensor.ndim - _is_old_text(tensor)
    return zip(tensor.dims[:rank], tensor.shape)


def _is_coordinate(dim: str, tensor: Tensor, length: int | None) -> bool:
    axes = list(_axes(tensor))
    return len(axes) == 1 and (axes[0][0] == dim or axes[0] == (None, length))


def _name_axes(tensors: Mapping[str, Tensor]) -> dict[str, list[str]]:
    """In xarray a dimension has one length, comes once in a variable, and is no scalar's name."""
    axes = {stem: list(_axes(tensor)) for stem, tensor in tensors.items()}
    for dim, length in [axis for own in axes.values() for axis in own]:
        if dim and axes.get(dim) == [(None, length)]:
            axes[dim] = [(dim, length)]
    lengths = {stem: own[0][1] for stem, own in axes.items() if [d for d, _ in own] == [stem]}
    lengths |= {stem: -1 for stem, own in axes.items() if not own}
    names: dict[str, list[str]] = {stem: [] for stem in axes}
    for stem, own in axes.items():
        for axis, (dim, length) in enumerate(own):
            name = dim or f"{stem}_dim_{axis}"
            if name in names[stem] or lengths.get(name, length) != length:
                name += f"_{axis + 1 if name in names[stem] else length}"
            while name in names[stem] or lengths.setdefault(name, length) != length:
                name += "_"
            names[stem].append(name)
    return names


def _inherited(tx: Transaction, prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, str]:
    """The coordinates in groups above that label these tensors."""
    steps = prefix.split("/")[:-1]
    above = ["".join(f"{step}/" for step in steps[:depth]) for depth in range(len(steps))]
    found = {}
    for dim, length in {axis for tensor in tensors.values() for axis in _axes(tensor)}:
        for name in [group + dim for group in above] if dim and dim not in tensors else []:
            if dim and name in tx and _is_coordinate(dim, tx[name], length):
                found[dim] = name
    return dict(sorted(found.items()))


class _Group(AbstractDataStore):
    def __init__(self, version: Version, prefix: str, stems: list[str]) -> None:
        self.version = version
        self.variables: dict[str, xr.Variable] = {}
        self.texts: dict[str, Any] = {}
        with version.read() as tx:
            self.attrs = _as_in_files(tx.group_attrs(prefix))
            self.attrs.pop(EMPTY_GROUP, None)
            names = {stem: prefix + stem for stem in stems}
            names |= _inherited(tx, prefix, {stem: tx[name] for stem, name in names.items()})
            tensors = {stem: tx[name] for stem, name in names.items()}
            for stem, dims in _name_axes(tensors).items():
                self._add(stem, names[stem], tensors[stem], dims)

    def _add(self, stem: str, name: str, tensor: Tensor, dims: list[str]) -> None:
        attrs = _as_in_files(tensor.attrs)
        attrs.pop(TEXT, None)
        if type(fill := attrs.get("_FillValue")) is int and "_Unsigned" in attrs:
            attrs["_FillValue"] = _as_in_netcdf(fill, tensor.dtype)
        encoding = {key: attrs.pop(key) for key in APPLIED & attrs.keys()}
        data: Any
        if (text := _loaded_text(tensor)) is None:
            data = indexing.LazilyIndexedArray(LazyArray(self.version, name, tensor))
            encoding["preferred_chunks"] = dict(zip(dims, _task_shape(tensor)))
        else:
            self.texts[stem] = text
            data = np.broadcast_to("", text.shape)
        self.variables[stem] = xr.Variable(dims, data, attrs, encoding)

    def get_variables(self) -> dict[str, xr.Variable]:
        return {stem: variable.copy(deep=False) for stem, variable in self.variables.items()}

    def get_attrs(self) -> dict[str, Any]:
        return dict(self.attrs)


def _decodes(stem: str, variable: xr.Variable, decoders: dict[str, Any]) -> bool:
    keys = "mask_and_scale", "decode_times", "decode_timedelta", "use_cftime"
    own = {k: v for k, v in decoders.items() if k in keys and not isinstance(v, Mapping)}
    try:
        xr.conventions.decode_cf_variable(stem, variable, **own)
    except Error:
        raise
    except (ValueError, TypeError, OverflowError) as error:
        warnings.warn(f"'{stem}' is left as it is stored: {error}", xr.SerializationWarning, 2)
        return False
    return True


def _decode(group: _Group, decoders: dict[str, Any]) -> xr.Dataset:
    """What xarray cannot decode, such as months in most calendars, stays numbers."""
    source: Any = group
    try:
        return StoreBackendEntrypoint().open_dataset(source, **decoders)
    except Error:
        raise
    except (ValueError, TypeError, OverflowError):
        variables = group.get_variables()
        failing = {stem for stem, v in variables.items() if not _decodes(stem, v, decoders)}
        failing |= {str(variables[stem].attrs.get("bounds")) for stem in failing}
    for key in "mask_and_scale", "decode_times":
        asked = decoders.get(key, True)
        each = asked if isinstance(asked, Mapping) else dict.fromkeys(variables, asked)
        decoders = decoders | {key: {**each, **dict.fromkeys(failing, False)}}
    return StoreBackendEntrypoint().open_dataset(source, **decoders)


def members(version: Version, root: str) -> dict[str, list[str]]:
    """The names of the tensors in each group, from `root` down and by its prefix below that."""
    with version.read() as tx:
        names = [name for name in [*tx, *_core.groups(tx._txn())] if name.startswith(root)]
        if root and not names:
            raise NotFoundError(f"{tx._shown} has no group '{root[:-1]}'")
    groups: dict[str, list[str]] = {"": []}
    for name in names:
        *steps, stem = name.removeprefix(root).split("/")
        for depth in range(len(steps) + 1):
            stems = groups.setdefault("".join(f"{step}/" for step in steps[:depth]), [])
        stems += [stem] if stem else []
    return dict(sorted(groups.items()))


def open_group(version: Version, prefix: str, stems: list[str], **decoders: Any) -> xr.Dataset:
    group = _Group(version, prefix, stems)
    dataset = _decode(group, decoders)
    for stem, text in group.texts.items():
        if stem in dataset.variables:
            known = dataset.variables[stem]
            holder = dataset.coords if stem in dataset.coords else dataset
            holder[stem] = xr.Variable(known.dims, text, known.attrs, known.encoding)
    dataset.set_close(version.close)
    return dataset


def _fits_under(child: xr.Dataset, dim: Any, parent: xr.Dataset) -> bool:
    if dim not in parent.sizes:
        return True
    both = dim in parent.indexes and dim in child.indexes
    return child.sizes[dim] == parent.sizes[dim] and (
        not both or child.indexes[dim].equals(parent.indexes[dim])
    )


def as_tree(groups: Mapping[str, xr.Dataset]) -> xr.DataTree:
    """In a tree, a group cannot have a variable's name, nor other labels than the groups above."""
    paths: dict[str, str] = {"/": ""}
    placed = {"": groups["/"]}
    for path, dataset in groups.items():
        if path == "/":
            continue
        parent, _, name = path.rpartition("/")
        home = paths[parent or "/"]
        above = [data for at, data in placed.items() if f"{home}/".startswith(f"{at}/")]
        taken = {key for data in above for key in (*data.variables, *data.dims)}
        clashes = [d for d in dataset.dims if not all(_fits_under(dataset, d, p) for p in above)]
        renamed = {d: _unused(f"{d}_{name}", taken | set(dataset.variables)) for d in clashes}
        is_taken = any(name in data.variables for data in above) or not name.strip(".")
        paths[path] = f"{home}/{_unused(f'{name}_group', taken) if is_taken else name}"
        placed[paths[path]] = dataset.rename(renamed)
    tree = xr.DataTree.from_dict({path or "/": dataset for path, dataset in placed.items()})
    tree.set_close(groups["/"].close)
    return tree
