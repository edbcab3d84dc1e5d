"""Users' functions of arrays, as lazy tensors that call them on one block at a time."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _foreign
from ._arrays import Array, Box, Shape
from ._errors import DTypeError, ShapeError
from ._tensor import Tensor


def _core_dims(signature: str) -> list[list[list[str]]]:
    """Those of each input, and those of each output."""
    return [
        [re.findall(r"\w+", dims) for dims in re.findall(r"\((.*?)\)", side)]
        for side in signature.split("->")
    ]


class _Call:
    """Each operand has some of the last axes of `loop`, and then its core axes."""

    def __init__(
        self, func: Callable[..., Any], operands: Sequence[Any], core_ranks: list[int], count: int
    ) -> None:
        self.func, self.count = func, count
        self.operands = [_foreign.Apart(x) if isinstance(x, Tensor) else x for x in operands]
        self.loops = [np.shape(x)[: np.ndim(x) - rank] for x, rank in zip(operands, core_ranks)]
        self.loop: Shape = np.broadcast_shapes(*self.loops)
        self._latest: tuple[Box, tuple[Any, ...]] | None = None

    def _part(self, operand: Any, own: Shape, box: Box) -> Any:
        if not hasattr(operand, "shape"):
            return operand
        cuts = box[len(box) - len(own) :]
        part = operand[tuple(cut if n > 1 else slice(None) for cut, n in zip(cuts, own))]
        return np.asarray(part)

    def results(self, box: Box) -> tuple[Any, ...]:
        """Several results are mostly asked for one after the other, so those are kept."""
        if (latest := self._latest) and latest[0] == box:
            return latest[1]
        made = self.func(*[self._part(x, own, box) for x, own in zip(self.operands, self.loops)])
        if self.count == 1:
            return (made,)
        if not isinstance(made, tuple) or len(made) != self.count:
            raise ShapeError(f"the function must give a tuple of {self.count} arrays")
        self._latest = box, made
        return made

    def dtypes(self) -> list[np.dtype[Any]]:
        """Those that it gives for the first cells."""
        with np.errstate(all="ignore"):
            made = self.results(tuple(slice(0, min(n, 1)) for n in self.loop))
        return [np.asarray(result).dtype for result in made]


class _Output:
    def __init__(self, call: _Call, place: int, core: Shape) -> None:
        self.call, self.place, self.core = call, place, core

    def __call__(self, box: Box) -> Array:
        loop = box[: len(self.call.loop)]
        values = np.asarray(self.call.results(loop)[self.place])
        wanted = (*(cut.stop - cut.start for cut in loop), *self.core)
        if values.shape != wanted:
            raise ShapeError(
                f"the function gave shape {values.shape} for a block that needs {wanted}"
            )
        return values[(slice(None),) * len(loop) + box[len(loop) :]]


def is_number(dtype: object) -> bool:
    """Whether the library computes with it."""
    if not isinstance(dtype, np.dtype):  # one of pandas'
        return False
    return (dtype.kind in "biufc" and dtype.char not in "gG") or dtype.name == "bfloat16"


def _chunks_along(loop: Shape, operands: Sequence[Any]) -> Shape | None:
    """Core axes have been moved last, so a loop's axes are matched with stored ones by length."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    return _foreign.chunks_under(max(tensors, key=lambda x: x.size), loop) if tensors else None


def apply(
    func: Callable[..., Any],
    signature: str,
    operands: Sequence[Any],
    dtypes: Sequence[DTypeLike] | None = None,
    sizes: Mapping[str, int] | None = None,
) -> list[Tensor]:
    """As a generalised ufunc. A block has all of the core axes, and `sizes` has any new ones."""
    inputs, outputs = _core_dims(signature)
    lengths = dict(sizes or {})
    for operand, dims in zip(operands, inputs, strict=True):
        lengths |= zip(reversed(dims), reversed(np.shape(operand)))
    call = _Call(func, operands, [len(dims) for dims in inputs], len(outputs))
    kinds = call.dtypes() if dtypes is None else [np.dtype(dtype) for dtype in dtypes]
    if others := [dtype for dtype in kinds if not is_number(dtype)]:
        raise DTypeError(f"a function's blocks must be numbers, not {others[0]}; compute() first")

    looping = [dims for dims, own in zip(inputs, call.loops) if math.prod(own) > 1] + outputs
    lane_bytes = 8 * max(math.prod(lengths[dim] for dim in dims) for dims in looping)
    chunks = _chunks_along(call.loop, operands)
    block = _foreign.block_of(call.loop, max(lane_bytes, 1), chunks)
    home = _foreign.home_of([x for x in operands if isinstance(x, Tensor)])
    results = []
    for place, (dims, dtype) in enumerate(zip(outputs, kinds, strict=True)):
        core = tuple(lengths[dim] for dim in dims)
        read = _Output(call, place, core)
        results.append(_foreign.Supplier(read, dtype, call.loop + core, block + core).tensor(home))
    return results
