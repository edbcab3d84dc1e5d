"""xarray's engine "tensordb", and the way to store a Dataset."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import xarray as xr
from xarray import conventions
from xarray.backends import AbstractDataStore, BackendArray, BackendEntrypoint
from xarray.backends import StoreBackendEntrypoint as Decoder
from xarray.core import indexing

from . import _versions
from ._arrays import Array
from ._catalog import Catalog
from ._errors import DTypeError, InvalidError, NotFoundError
from ._files import Path
from ._store import Store, writing_to
from ._tensor import Tensor
from ._transaction import Transaction

__all__ = ["Backend", "store"]

# Text is stored as bytes along one more axis. This attribute says what they are to become again.
TEXT = "_Text"

# What an import has applied to the values already. xarray too keeps such facts out of `attrs`.
APPLIED = {
    f"original_{name}"
    for name in "FillValue missing_value scale_factor add_offset Unsigned".split()
}


def _prefix(group: str | None) -> str:
    name = (group or "").strip("/")
    return f"{name}/" if name else ""


class _View:
    """One version of a store: an open transaction here, and a lease for other processes."""

    def __init__(self, path: Path, at: str | None) -> None:
        with Store(path, "r") as db:
            self._tx: Transaction | None = db.read(at)
            self.version = _versions.seen_by(self._tx, at)
        self._process = os.getpid()
        if _versions.dask_clients():
            self._pin()  # by the time that it is pickled, the store may have moved on

    def _pin(self) -> None:
        self.version = _versions.pin(self.version, or_later=False, timeout=1)

    @contextlib.contextmanager
    def read(self) -> Iterator[Transaction]:
        if (tx := self._tx) is not None and self._process == os.getpid():
            yield tx
        else:
            with self.version.read() as tx:
                yield tx

    def close(self) -> None:
        self._tx = None  # it ends when the last read does
        self.version = self.version._replace(lease=None)

    def __getstate__(self) -> dict[str, Any]:
        if self._tx is not None:
            self._pin()
        return {**self.__dict__, "_tx": None}

    def __deepcopy__(self, memo: object) -> _View:
        return self


class _LazyArray(BackendArray):
    def __init__(self, view: _View, name: str, tensor: Tensor) -> None:
        self.view, self.name = view, name
        self.shape, self.dtype = tensor.shape, tensor.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        outer = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, outer, self._read)

    def _read(self, key: tuple[Any, ...]) -> Array:
        """Each array in `key` picks along its own axis, whatever the others do."""
        kept = [item for item in key if isinstance(item, slice | np.ndarray)]
        with self.view.read() as tx:
            tensor = tx[self.name][
                tuple(slice(None) if isinstance(item, np.ndarray) else item for item in key)
            ]
            for axis, item in enumerate(kept):
                if isinstance(item, np.ndarray):
                    tensor = tensor.take(item, axis=axis)
            return np.asarray(tensor)


def _variable(view: _View, name: str, tensor: Tensor) -> xr.Variable:
    stem = name.rpartition("/")[2]
    dims = [dim or f"{stem}_dim_{axis}" for axis, dim in enumerate(tensor.dims)]
    attrs = dict(tensor.attrs)
    if (kind := attrs.pop(TEXT, None)) is not None:
        text = np.asarray(tensor).view(f"S{tensor.shape[-1]}")[..., 0]
        return xr.Variable(
            dims[:-1], np.strings.decode(text, "utf-8") if kind == "str" else text, attrs
        )
    data = indexing.LazilyIndexedArray(_LazyArray(view, name, tensor))
    encoding = {key: attrs.pop(key) for key in APPLIED & attrs.keys()}
    encoding["preferred_chunks"] = dict(zip(dims, tensor.chunks or ()))
    return xr.Variable(dims, data, attrs, encoding)


class _Group(AbstractDataStore):
    def __init__(self, view: _View, prefix: str) -> None:
        self.view, self.prefix = view, prefix

    def get_variables(self) -> dict[str, xr.Variable]:
        with self.view.read() as tx:
            stems = [name.removeprefix(self.prefix) for name in tx if name.startswith(self.prefix)]
            if self.prefix and not stems and not tx.group_attrs(self.prefix):
                raise NotFoundError(f"{tx.path} has no group '{self.prefix[:-1]}'")
            names = {stem: self.prefix + stem for stem in stems if "/" not in stem}
            return {stem: _variable(self.view, name, tx[name]) for stem, name in names.items()}

    def get_attrs(self) -> dict[str, Any]:
        with self.view.read() as tx:
            return dict(tx.group_attrs(self.prefix))

    def close(self) -> None:
        self.view.close()


class Backend(BackendEntrypoint):
    """Opens a store, or a `group` of it, as it is now or `at` a snapshot."""

    description = "Open tensordb stores (.tdb)"
    supports_groups = True
    open_dataset_parameters = (
        "filename_or_obj",
        "drop_variables",
        "mask_and_scale",
        "decode_times",
        "decode_timedelta",
        "decode_coords",
        "concat_characters",
        "use_cftime",
        "group",
        "at",
    )

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        is_path = isinstance(filename_or_obj, str | os.PathLike)
        return is_path and os.fsdecode(filename_or_obj).lower().endswith(".tdb")

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        group: str | None = None,
        at: str | None = None,
        **decoders: Any,
    ) -> xr.Dataset:
        source: Any = _Group(_View(filename_or_obj, at), _prefix(group))
        return Decoder().open_dataset(source, drop_variables=drop_variables, **decoders)

    def open_groups_as_dict(
        self,
        filename_or_obj: Any,
        *,
        group: str | None = None,
        at: str | None = None,
        **options: Any,
    ) -> dict[str, xr.Dataset]:
        view, root = _View(filename_or_obj, at), _prefix(group)
        with view.read() as tx:
            paths = [name.removeprefix(root).split("/") for name in tx if name.startswith(root)]
        groups = {"/".join(path[:depth]) for path in paths for depth in range(len(path))} | {""}
        sources: dict[str, Any] = {
            name: _Group(view, root + _prefix(name)) for name in sorted(groups)
        }
        return {
            f"/{name}": Decoder().open_dataset(source, **options)
            for name, source in sources.items()
        }

    def open_datatree(self, filename_or_obj: Any, **options: Any) -> xr.DataTree:
        groups = self.open_groups_as_dict(filename_or_obj, **options)
        tree = xr.DataTree.from_dict(groups)
        tree.set_close(groups["/"].close)
        return tree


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


def _append(tx: Transaction, name: str, variable: xr.Variable, dim: str) -> None:
    tensor = tx[name]
    for key in "units", "calendar":
        if key in variable.attrs and variable.attrs[key] != tensor.attrs.get(
            key, variable.attrs[key]
        ):
            raise InvalidError(
                f"'{name}' has {key} {tensor.attrs[key]!r}, so values in "
                f"{variable.attrs[key]!r} cannot be appended"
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
    prefix = _prefix(group)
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
