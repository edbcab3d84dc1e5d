"""Dask arrays from a store, and into one."""

from __future__ import annotations

import math
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.utils import parse_bytes

from . import _blocks, _core
from ._arrays import Shape
from ._catalog import Catalog
from ._errors import DTypeError
from ._files import Path
from ._store import Store, writing_to
from ._tensor import Tensor
from ._versions import Version

__all__ = ["from_tensor", "store"]


class _Reader:
    """What each task slices."""

    def __init__(self, version: Version, text: str) -> None:
        with version.read() as tx:
            self.version, self.text, self.is_name = version, text, text in tx
        tensor = self.tensor()
        self.shape, self.dtype, self.ndim = tensor.shape, tensor.dtype, tensor.ndim

    def tensor(self) -> Tensor:
        return self.version.tensor(self.text) if self.is_name else self.version.query(self.text)

    def __getitem__(self, key: Any) -> Any:
        part = self.tensor()[key]
        return part.to_pydata() if part.sparse else np.asarray(part)


def _task_shape(reader: _Reader) -> Shape:
    """Whole chunks, or for a sparse tensor whole rows, up to Dask's usual size."""
    size, shape = parse_bytes(dask.config.get("array.chunk-size")), reader.shape
    tensor = reader.tensor()
    with reader.version.read() as tx:
        stored = [tx[name] for name in dict(_core.operands(tensor._node())) if name in tx]
        if tensor.sparse:
            needed = sum(x.stored_cells for x in stored) * (8 * len(shape) + tensor.itemsize)
            rows = [max(math.ceil(n / max(needed / size, 1)), 1) for n in shape[:1]]
            return (*rows, *shape[1:])
        chunks = next((x.chunks for x in stored if x.shape == shape and not x.sparse), None)
    return _blocks.block_shape(shape, size // tensor.itemsize, chunks, None)


def from_tensor(
    source: Path | Store, name: str, *, at: str | None = None, chunks: Any = None, threads: int = 1
) -> da.Array:
    """A Dask array of the tensor `name`, or of an expression in the language.

    Every task sees the snapshot `at`, or else the store as it is now: that version is kept until
    the array, and all that were made from it, are gone. The blocks of a sparse tensor are
    `sparse.COO`. `threads` is for each task.
    """
    version = Version(source.path if isinstance(source, Store) else source, at, threads)
    reader = _Reader(version, name)
    chunks = _task_shape(reader) if chunks is None else chunks
    empty = reader[(slice(0, 0),) * reader.ndim] if reader.ndim else np.empty((), reader.dtype)
    array: da.Array = da.from_array(
        reader,
        chunks,
        name=f"tensordb-{tokenize(version.path, version.state, name, chunks)}",
        asarray=False,
        fancy=False,
        meta=empty,
    )
    return array


def store(array: da.Array, target: Path | Catalog, name: str, **options: Any) -> None:
    """Compute `array` and store it as `name`, in one transaction or not at all.

    The workers encode the chunks and send them to this process, which alone writes. `options` are
    those of `Transaction.store`. Other writers wait until it is done; readers do not.
    """
    if not isinstance(array, da.Array):
        raise DTypeError(f"expected a Dask array, not {type(array).__name__}")
    with writing_to(target) as tx:
        tx.store(name, array, **options)
