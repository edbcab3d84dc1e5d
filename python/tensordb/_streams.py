"""Dense data that is held elsewhere: anything with a shape that can be sliced.

It is always read on the calling thread, a large block at a time. Libraries such as h5py and netCDF4
are not safe on any other while their caller is inside one of their own calls.
"""

from __future__ import annotations

import itertools
import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from . import _arrays, _core, _graph, _sparse
from ._arrays import Array, Box, Shape
from ._errors import RangeError, ShapeError

BLOCK_BYTES = 32 << 20

Sink: TypeAlias = Callable[[Box, Any], None]


def is_dask(value: object) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(value, module.Array)


def unwrap(value: Any) -> Any:
    """The array inside an xarray variable, unless getting at it would load it."""
    module = sys.modules.get("xarray")
    if module is None or not isinstance(value, module.DataArray | module.Variable):
        return value
    variable = getattr(value, "variable", value)
    return (
        variable.data if is_dask(variable._data) or _sparse.is_sparse(variable._data) else variable
    )


def is_sliceable(value: Any) -> bool:
    """Whether `value` is better read in blocks than taken as it is."""
    if isinstance(value, np.ndarray):
        return value.nbytes > BLOCK_BYTES and (
            np.ma.isMaskedArray(value) or not value.dtype.isnative
        )
    if isinstance(value, np.generic | memoryview) or hasattr(value, "iloc"):
        return False
    return hasattr(value, "shape") and hasattr(value, "__getitem__")


def dims_of(value: Any) -> tuple[str | None, ...] | None:
    names = getattr(value, "dimensions", None) or getattr(value, "dims", None)
    names = names or getattr(getattr(value, "metadata", None), "dimension_names", None)
    if isinstance(names, tuple) and all(isinstance(name, str | None) for name in names):
        return names
    return None


def chunks_of(value: Any) -> Shape | None:
    """The boxes that `value` is cheapest to read or write in."""
    if hasattr(value, "chunking"):
        chunks = value.chunking()
    elif isinstance(getattr(value, "encoding", None), dict):
        preferred = value.encoding.get("preferred_chunks", {})
        chunks = [preferred.get(dim) for dim in value.dims]
    else:
        chunks = getattr(value, "chunks", None)
    fits = isinstance(chunks, tuple | list) and len(chunks) == len(value.shape)
    return tuple(chunks) if fits and all(isinstance(n, int) and n > 0 for n in chunks) else None


def block_shape(
    shape: Shape, cells_wanted: int, written: Shape | None, read: Shape | None
) -> Shape:
    """Whole chunks of what is `written`, and as far as memory allows, of what is `read`."""
    unit = written or (1,) * len(shape)
    most = max(cells_wanted, math.prod(unit), 2 * math.prod(read or ()))
    counts = [-(-min(wanted, max(n, 1)) // u) for wanted, n, u in zip(read or unit, shape, unit)]

    def cells() -> int:
        return math.prod(min(count * u, max(n, 1)) for count, u, n in zip(counts, unit, shape))

    while cells() > 4 * most:
        widest = counts.index(max(counts))
        counts[widest] = -(-counts[widest] // 2)
    for axis in reversed(range(len(shape))):
        counts[axis] *= max(most // cells(), 1)
    return tuple(count * u for count, u in zip(counts, unit))


def boxes(shape: Shape, block: Shape) -> Iterator[Box]:
    cuts = [[slice(at, min(at + b, n)) for at in range(0, n, b)] for n, b in zip(shape, block)]
    return itertools.product(*cuts)


def _refuse_mask(dtype: np.dtype[Any]) -> RangeError:
    return RangeError(
        f"masked cells cannot be NaN in {dtype}; use store() with fill= or a floating dtype="
    )


def unmask(array: Array) -> Array:
    if not np.ma.is_masked(array):
        return np.asarray(array)
    if array.dtype.kind in "biu":
        raise _refuse_mask(array.dtype)
    return np.asarray(np.ma.filled(array, np.nan))


def unmasked_node(txn: _core.Txn, array: Array, code: int, fill: object) -> _core.Node:
    """A masked array converted as by storing, with `fill`, or else NaN, in its masked cells."""
    if fill is None and _arrays.dtype_of(code).kind in "biu":
        raise _refuse_mask(_arrays.dtype_of(code))
    mask = _arrays.wrap(txn, np.ma.getmaskarray(array))
    values = _core.convert(txn, _arrays.wrap(txn, np.asarray(np.ma.filled(array, 0))), code)
    filler = _arrays.scalar(txn, np.nan if fill is None else fill, code)
    return _core.call(txn, "where", (), (mask, filler, values))


def blocks_of(node: _core.Node) -> Iterator[tuple[Box, Array]]:
    dtype = _arrays.dtype_of(_core.form(node)[1])
    cursor = _core.blocks(node)
    while block := _core.next_block(cursor):
        start, shape, data = block
        box = tuple(slice(at, at + n) for at, n in zip(start, shape))
        yield box, np.frombuffer(data, dtype).reshape(shape)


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

    def read(self, box: Box) -> Array:
        part: Array = np.asanyarray(self.value[box or ...])
        if part.shape != (wanted := tuple(cut.stop - cut.start for cut in box)):
            raise ShapeError(f"a slice of the source has shape {part.shape} in place of {wanted}")
        return part

    def whole(self) -> Array:
        return self.read(tuple(slice(0, n) for n in self.shape))

    def send(self, sink: Sink, written: Shape | None) -> None:
        """Give `sink` blocks that tile the source. It writes them in chunks of shape `written`."""
        if is_dask(self.value):
            from .dask import send_blocks

            send_blocks(self.value, sink)
        elif isinstance(self.value, _graph.Lazy):
            with self.value._owner._reading() as tx:
                for box, values in blocks_of(self.value._node(tx)):
                    sink(box, values)
        else:
            block = block_shape(
                self.shape, BLOCK_BYTES // self.dtype.itemsize, written, chunks_of(self.value)
            )
            for box in boxes(self.shape, block):
                sink(box, self.read(box))


def _spool(source: Source, store_path: str) -> Array:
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
        return _spool(source, store_path) if source.nbytes > BLOCK_BYTES else unmask(source.whole())
    array = unmask(np.asanyarray(value))
    _arrays.code_of(array.dtype)
    may_change = array.flags.writeable and not isinstance(value, np.memmap)
    return array.copy(order="K") if copy and may_change else array
