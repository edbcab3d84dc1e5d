"""Lazy tensors of what a store does not hold: other arrays, other stores, and users' functions.

1. Each is a source, which the library asks for a block whenever it needs one.
2. The library may ask on any of its threads, and in the middle of a call. So a block is made on a
   new thread, and from tensors that are built again in a transaction of their own.
3. A value that reads no store belongs to the scratch one, and can be built in any other.
"""

from __future__ import annotations

import atexit
import functools
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from . import _arrays, _blocks, _core, _operands
from ._arrays import Array, Box, Shape
from ._errors import ShapeError
from ._lazy import Owner
from ._store import Store
from ._tensor import Tensor
from ._values import Value


def block_bytes() -> int:
    """Each of the library's threads may hold one block, and a function makes copies of it."""
    return _blocks.BLOCK_BYTES // 4


class _Scratch(Store):
    _is_scratch = True

    def __reduce__(self) -> tuple[Any, ...]:
        return scratch, ()


def _remove(folder: str, maker: int) -> None:
    if os.getpid() == maker:
        shutil.rmtree(folder, ignore_errors=True)


@functools.cache
def scratch() -> Store:
    """An empty store, since every tensor belongs to one."""
    folder = tempfile.mkdtemp(prefix="tensordb-")
    atexit.register(_remove, folder, os.getpid())
    return _Scratch(os.path.join(folder, "empty.tdb"))


def of_array(array: Array) -> Tensor:
    owner = scratch()
    return Tensor(owner, None, _operands.build(owner, _as_it_is, array))


def _as_it_is(txn: _core.Txn, node: _core.Node) -> _core.Node:
    return node


class Supplier:
    """The recipe of a source: `read(box)` gives its values."""

    def __init__(
        self, read: Callable[[Box], Any], dtype: np.dtype[Any], shape: Shape, block: Shape
    ) -> None:
        self.read, self.code, self.shape = read, _arrays.code_of(dtype), shape
        self.block = tuple(max(min(n, most), 1) for n, most in zip(block, shape))

    def __call__(self, txn: _core.Txn) -> _core.Node:
        return _core.source(txn, self._supply, self.code, self.shape, self.block)

    def tensor(self, owner: Owner) -> Tensor:
        return Tensor(owner, None, _operands.build(owner, self))

    def _supply(self, start: Shape, count: Shape) -> Array:
        box = tuple(slice(at, at + n) for at, n in zip(start, count))
        with ThreadPoolExecutor(1) as thread:
            values = thread.submit(self._values, box).result()
        if values.shape != count:
            raise ShapeError(f"a block has shape {values.shape} in place of {count}")
        return values

    def _values(self, box: Box) -> Array:
        return np.asarray(self.read(box), _arrays.dtype_of(self.code), order="C")


def block_of(shape: Shape, itemsize: int, chunks: Shape | None) -> Shape:
    """Whole chunks, unless one is too large. Its first axes are then cut, which costs least."""
    cells, unit = max(block_bytes() // itemsize, 1), list(chunks or (1,) * len(shape))
    for axis in range(len(unit)):
        unit[axis] = max(min(unit[axis], cells // math.prod(unit[axis + 1 :])), 1)
    return _blocks.block_shape(shape, cells, tuple(unit), None)


def of_sliceable(array: Any, chunks: Shape | None = None) -> Tensor:
    shape = _arrays.lengths(array.shape)
    block = block_of(shape, array.dtype.itemsize, chunks)
    return Supplier(array.__getitem__, array.dtype, shape, block).tensor(scratch())


class Apart:
    """A tensor to slice while the transaction that it came from is busy."""

    def __init__(self, tensor: Tensor) -> None:
        if tensor._owner._is_transaction:  # whose values cannot be built in another
            tensor = of_array(_operands.capture_data(tensor._owner, tensor, copy=False))
        self.tensor, self.shape, self.dtype = tensor.copy(), tensor.shape, tensor.dtype
        self._own: tuple[int, _core.Txn, _core.Node] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Apart, (self.tensor,)

    def __getitem__(self, box: Box) -> Array:
        value, store = self.tensor._content, self.tensor._owner
        if not isinstance(value, Value):
            return np.asarray(self.tensor)
        if not self._own or self._own[0] != os.getpid():
            txn = _core.begin(store._native(), False, None)  # type: ignore[arg-type]
            self._own = os.getpid(), txn, value.node_in(txn)
        _, txn, node = self._own
        return _arrays.read(_core.select(txn, node, box))


def chunks_under(tensor: Tensor, shape: Shape) -> Shape | None:
    """A guess at what is cheap to read: the chunks of a stored operand on axes of these lengths."""
    txn, node = tensor._open()
    for name, _ in _core.operands(node):
        if _core.exists(txn, name) and (chunks := _core.describe(txn, name)[0]):
            axes = iter(zip(_core.form(_core.ref(txn, name))[0], chunks))
            found = [next((chunk for n, chunk in axes if n == length), 0) for length in shape]
            if all(found):
                return tuple(found)
    return None


def home_of(tensors: Sequence[Tensor]) -> Owner:
    """The store in which to build what is made from them: that of the largest."""
    owners = {tensor._owner for tensor in tensors}
    if len(owners) > 1:
        placed = [tensor for tensor in tensors if not isinstance(tensor._owner, _Scratch)]
        owners = {max(placed, key=lambda x: (x._owner._is_transaction, x.size))._owner}
    owner = owners.pop() if owners else scratch()
    return owner._store or owner


def is_at_home(tensor: Tensor, store: Owner) -> bool:
    """Whether that store can compute it by itself."""
    owner = tensor._owner
    if owner._is_transaction:
        return owner._store is store
    if isinstance(value := tensor._content, Value) and not value.builder:
        return False
    return isinstance(owner, _Scratch) or owner.path == store.path


def moved(tensor: Tensor, store: Owner) -> Tensor:
    """The same values, as an operand for those of `store`."""
    if store in (tensor._owner, tensor._owner._store):
        return tensor
    if not is_at_home(tensor, store):
        tensor = of_sliceable(Apart(tensor), chunks_under(tensor, tensor.shape))
    value = tensor._fixed()
    if isinstance(value, Value):
        value = Value(value.node_in(store._txn()), value.builder, value.args, value.steps)
    return Tensor(store, None, value)
