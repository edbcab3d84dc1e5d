"""xarray's engine "tensordb", and the way to store a Dataset."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import AbstractDataStore, BackendArray, BackendEntrypoint
from xarray.backends import StoreBackendEntrypoint as Decoder
from xarray.core import indexing

from ._arrays import Array
from ._datasets import TEXT, prefix_of, store
from ._errors import NotFoundError
from ._tensor import Tensor
from ._versions import Version

__all__ = ["Backend", "store"]

# What an import has applied to the values already. xarray too keeps such facts out of `attrs`.
APPLIED = {
    f"original_{name}"
    for name in "FillValue missing_value scale_factor add_offset Unsigned".split()
    + "Encoding char_dim char_length unlimited".split()
}


class _LazyArray(BackendArray):
    def __init__(self, version: Version, name: str, tensor: Tensor) -> None:
        self.version, self.name = version, name
        self.shape, self.dtype = tensor.shape, tensor.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        outer = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, outer, self._read)

    def _read(self, key: tuple[Any, ...]) -> Array:
        """Each array in `key` picks along its own axis, whatever the others do."""
        kept = [item for item in key if isinstance(item, slice | np.ndarray)]
        tensor = self.version.tensor(self.name)[
            tuple(slice(None) if isinstance(item, np.ndarray) else item for item in key)
        ]
        for axis, item in enumerate(kept):
            if isinstance(item, np.ndarray):
                tensor = tensor.take(item, axis=axis)
        return np.asarray(tensor)


def _variable(version: Version, name: str, tensor: Tensor) -> xr.Variable:
    stem = name.rpartition("/")[2]
    dims = [dim or f"{stem}_dim_{axis}" for axis, dim in enumerate(tensor.dims)]
    attrs = dict(tensor.attrs)
    if (kind := attrs.pop(TEXT, None)) is not None:
        text = np.asarray(tensor).view(f"S{tensor.shape[-1]}")[..., 0]
        return xr.Variable(
            dims[:-1], np.strings.decode(text, "utf-8") if kind == "str" else text, attrs
        )
    data = indexing.LazilyIndexedArray(_LazyArray(version, name, tensor))
    encoding = {key: attrs.pop(key) for key in APPLIED & attrs.keys()}
    encoding["preferred_chunks"] = dict(zip(dims, tensor.chunks or ()))
    return xr.Variable(dims, data, attrs, encoding)


class _Group(AbstractDataStore):
    def __init__(self, version: Version, prefix: str) -> None:
        self.version, self.prefix = version, prefix

    def get_variables(self) -> dict[str, xr.Variable]:
        with self.version.read() as tx:
            stems = [name.removeprefix(self.prefix) for name in tx if name.startswith(self.prefix)]
            if self.prefix and not stems and not tx.group_attrs(self.prefix):
                raise NotFoundError(f"{tx.path} has no group '{self.prefix[:-1]}'")
            names = {stem: self.prefix + stem for stem in stems if "/" not in stem}
            return {stem: _variable(self.version, name, tx[name]) for stem, name in names.items()}

    def get_attrs(self) -> dict[str, Any]:
        with self.version.read() as tx:
            return dict(tx.group_attrs(self.prefix))

    def close(self) -> None:
        self.version.close()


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
        source: Any = _Group(Version(filename_or_obj, at), prefix_of(group))
        return Decoder().open_dataset(source, drop_variables=drop_variables, **decoders)

    def open_groups_as_dict(
        self,
        filename_or_obj: Any,
        *,
        group: str | None = None,
        at: str | None = None,
        **options: Any,
    ) -> dict[str, xr.Dataset]:
        version, root = Version(filename_or_obj, at), prefix_of(group)
        with version.read() as tx:
            paths = [name.removeprefix(root).split("/") for name in tx if name.startswith(root)]
        groups = {"/".join(path[:depth]) for path in paths for depth in range(len(path))} | {""}
        sources: dict[str, Any] = {
            name: _Group(version, root + prefix_of(name)) for name in sorted(groups)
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
