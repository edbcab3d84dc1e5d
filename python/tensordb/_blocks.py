"""Dense data in pieces that fit in memory: their shapes, and reading a node piece by piece."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from . import _arrays, _core
from ._arrays import Array, Box, Shape
from ._errors import ShapeError

Sink: TypeAlias = Callable[[Box, Any], None]

BLOCK_BYTES = 32 << 20
BLOCK_TEXTS = 1 << 19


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


def blocks_of(node: _core.Node) -> Iterator[tuple[Box, Array]]:
    shape, code, _ = _core.form(node)
    dtype = _arrays.dtype_of(code)
    if code == _arrays.STR and (txn := _core.txn_of(node := _core.persist(node))):
        for box in boxes(shape, block_shape(shape, BLOCK_TEXTS, None, None)):
            yield box, _arrays.read(_core.select(txn, node, box))
        return
    cursor = _core.blocks(node)
    while block := _core.next_block(cursor):
        start, shape, data = block
        box = tuple(slice(at, at + n) for at, n in zip(start, shape))
        yield box, np.frombuffer(data, dtype).reshape(shape)


def rows_of(txn: _core.Txn, node: _core.Node, is_computed: bool) -> Iterator[Any]:
    """The values along the first axis. They are read-only, since a write to one would be lost."""
    shape, code, _ = _core.form(node)
    step = max(BLOCK_BYTES // max(math.prod(shape[1:]) * _arrays.dtype_of(code).itemsize, 1), 1)
    if is_computed and step < shape[0]:
        node = _core.persist(node)  # or each step would repeat the reductions inside it
    for start in range(0, shape[0], step):
        rows = _arrays.read(_core.select(txn, node, (slice(start, start + step),)))
        rows.flags.writeable = False
        yield from rows


def copy(txn: _core.Txn, node: _core.Node, chunks: Shape | None, target: Any) -> None:
    """Write to `target[slices]`. Blocks suit its chunks too if the node has `chunks` of its own."""
    shape, code, _ = _core.form(node)
    if tuple(target.shape) != shape:
        raise ShapeError(f"the target has shape {target.shape}, not {shape}")
    if chunks is None:
        for box, values in blocks_of(node):
            target[box or ...] = values
        return
    cells = BLOCK_BYTES // _arrays.dtype_of(code).itemsize
    for box in boxes(shape, block_shape(shape, cells, chunks_of(target), chunks)):
        target[box or ...] = _arrays.read(_core.select(txn, node, box))
