"""xarray's engine and chunk manager "tensordb", and the ways to open and store a Dataset."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import xarray as xr
from xarray.backends import BackendEntrypoint

from . import _opening
from ._datasets import store
from ._files import Path
from ._manager import ChunkManager
from ._store import Store
from ._versions import Version
from ._writer import prefix_of

__all__ = ["Backend", "ChunkManager", "open", "store"]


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
        version, prefix = Version(os.path.expanduser(filename_or_obj), at), prefix_of(group)
        stems = _opening.members(version, prefix)[""]
        return _opening.open_group(
            version, prefix, stems, drop_variables=drop_variables, **decoders
        )

    def open_groups_as_dict(
        self,
        filename_or_obj: Any,
        *,
        group: str | None = None,
        at: str | None = None,
        **options: Any,
    ) -> dict[str, xr.Dataset]:
        version, root = Version(os.path.expanduser(filename_or_obj), at), prefix_of(group)
        return {
            f"/{prefix[:-1]}": _opening.open_group(version, root + prefix, stems, **options)
            for prefix, stems in _opening.members(version, root).items()
        }

    def open_datatree(self, filename_or_obj: Any, **options: Any) -> xr.DataTree:
        return _opening.as_tree(self.open_groups_as_dict(filename_or_obj, **options))


def open(
    path: Path,
    group: str | None = None,
    at: str | None = None,
    *,
    threads: int | None = None,
    memory: int | None = None,
    **options: Any,
) -> xr.Dataset:
    """A store, or a `group` of it, as a Dataset on which xarray's methods run in the engine.

    It shows the snapshot `at`, or else the store as it is now. `threads` and `memory` are those of
    `tensordb.open`, and `options` those of `xarray.open_dataset`.
    """
    limited = Store(os.path.expanduser(path), "r", threads, memory) if threads or memory else None
    return xr.open_dataset(
        os.fsdecode(path),
        engine=Backend,
        chunks={},
        chunked_array_type="tensordb",
        from_array_kwargs={"store": limited},
        group=group,
        at=at,
        **options,
    )
