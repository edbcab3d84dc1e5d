"""Dense data that is held elsewhere: anything with a shape that can be sliced.

It is always read on the calling thread, a large block at a time. Libraries such as h5py and netCDF4
are not safe on any other while their caller is inside one of their own calls.
"""

from __future__ import annotations

import math
import os
import sys
import tempfile
from typing import Any

import numpy as np

from . import _arrays, _blocks, _cluster, _core, _parcels, _sparse, _text
from ._arrays import Array, Box, Shape
from ._errors import ShapeError
from ._lazy import Lazy
from ._masked import unmask


def is_dask(value: object) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(value, module.Array)


def unwrap(value: Any) -> Any:
    """The array inside an xarray variable, unless getting at it would load it."""
    if not is_labelled(value):
        return value
    variable = getattr(value, "variable", value)
    if isinstance(getattr(variable._data, "tensor", None), Lazy) and variable._data.table is None:
        return variable._data.tensor
    is_wrapper = is_dask(variable._data) or _sparse.is_sparse(variable._data)
    return variable.data if is_wrapper else variable


def is_labelled(value: object) -> bool:
    module = sys.modules.get("xarray")
    return module is not None and isinstance(value, module.DataArray | module.Variable)


def _as_labels(index: Array) -> Array | None:
    """Times have no units to go by here, so they are spelled out."""
    if index.dtype.kind in "Mm" or (index.size and all(map(_arrays.is_time, index))):
        return _arrays.time_texts(index)
    return index if index.dtype.kind in "iufUS" or all(isinstance(x, str) for x in index) else None


def labels_of(value: Any) -> tuple[Any, ...]:
    """Of xarray's array, as `_copies.restore` takes them."""
    dims = dims_of(value) or (None,) * value.ndim
    indexes = getattr(value, "indexes", {})
    vectors = {at: _as_labels(value[dim].values) for at, dim in enumerate(dims) if dim in indexes}
    return dims, None, tuple((axis, v, None) for axis, v in vectors.items() if v is not None)


def is_sliceable(value: Any) -> bool:
    """Whether `value` is better read in blocks than taken as it is."""
    if isinstance(value, np.ndarray):
        return value.nbytes > _blocks.BLOCK_BYTES and (
            np.ma.isMaskedArray(value) or not value.dtype.isnative
        )
    if _text.is_pandas_categorical(value) or (
        isinstance(value, Lazy) and _core.text_kind(value._node())
    ):
        return False
    if isinstance(value, np.generic | memoryview) or hasattr(value, "iloc"):
        return False
    return hasattr(value, "shape") and hasattr(value, "__getitem__")


def dims_of(value: Any) -> tuple[str | None, ...] | None:
    names = getattr(value, "dimensions", None) or getattr(value, "dims", None)
    names = names or getattr(getattr(value, "metadata", None), "dimension_names", None)
    if isinstance(names, tuple) and all(isinstance(name, str | None) for name in names):
        return names
    return None


class Source:
    """Something sliceable, with the dtype that its slices really have."""

    def __init__(self, value: Any) -> None:
        self.value = value
        if any(length is None or math.isnan(length) for length in value.shape):
            raise ShapeError("the shape is not known; for a Dask array, call compute_chunk_sizes()")
        self.shape = _arrays.lengths(value.shape)
        # netCDF4 unpacks as it reads, so a variable's own dtype is not always that of its values.
        declared = getattr(value, "dtype", None)
        if hasattr(value, "set_auto_scale") or not isinstance(declared, np.dtype):
            value = np.asanyarray(value[tuple(slice(0, 1) for _ in self.shape) or ...])
        self.dtype = _arrays.dtype_of(_arrays.code_of(value.dtype))
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        self.is_large = self.nbytes > _blocks.BLOCK_BYTES

    def read(self, box: Box) -> Array:
        part: Array = np.asanyarray(self.value[box or ...])
        if part.shape != (wanted := tuple(cut.stop - cut.start for cut in box)):
            raise ShapeError(f"a slice of the source has shape {part.shape} in place of {wanted}")
        return part

    def whole(self) -> Array:
        return self.read(tuple(slice(0, n) for n in self.shape))

    def send(
        self, sink: _blocks.Sink, written: Shape | None, form: _parcels.Form | None = None
    ) -> None:
        """Give `sink` blocks that tile the source. It writes them in chunks of shape `written`,
        and also takes parcels of `form`."""
        if is_dask(self.value):
            _cluster.send_blocks(self.value, sink, form)
        elif isinstance(self.value, Lazy):
            for box, values in _blocks.blocks_of(self.value._node()):
                sink(box, values)
        else:
            cells = _blocks.BLOCK_BYTES // self.dtype.itemsize
            block = _blocks.block_shape(self.shape, cells, written, _blocks.chunks_of(self.value))
            for box in _blocks.boxes(self.shape, block):
                sink(box, self.read(box))


def _copy_to_file(source: Source, store_path: str) -> Array:
    """A copy in an unlinked file, beside the store if that is allowed."""
    folder = os.path.dirname(store_path)
    with tempfile.TemporaryFile(dir=folder if os.access(folder, os.W_OK) else None) as file:
        os.posix_fallocate(file.fileno(), 0, source.nbytes)  # a full disk fails here, not later
        copy = np.memmap(file, source.dtype, "r+", shape=source.shape)
    source.send(lambda box, values: copy.__setitem__(box, unmask(values)), None)
    return np.asarray(copy)


def hold(value: Any, store_path: str, copy: bool) -> Array:
    """The values of anything dense, as an array that the library can read from any thread."""
    if is_sliceable(value):
        source = Source(value)
        needs_file = source.is_large and source.dtype.kind != "T"
        return _copy_to_file(source, store_path) if needs_file else unmask(source.whole())
    array = unmask(np.asanyarray(value))
    _arrays.code_of(array.dtype)
    if isinstance(value, np.memmap) and value.offset is not None:  # its copies have no file
        return value
    return _private_copy(array) if copy else array


def _private_copy(array: Array) -> Array:
    """Even a read-only array may be a view of one that changes. What it repeats is copied once."""
    if 0 not in array.strides:
        return array.copy(order="K")
    distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    return np.broadcast_to(distinct.copy(order="K"), array.shape)
