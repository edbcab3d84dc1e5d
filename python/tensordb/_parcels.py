"""Tasks that cut a Dask array along the chunks of its target, and encode it where it is computed.

Dask's own rechunk() would cast blocks that are not of the dtype they were declared to be.
"""

from __future__ import annotations

import bisect
import itertools
import math
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import _arrays, _blocks, _core
from ._arrays import Array, Box, Shape
from ._errors import ShapeError

Parts: TypeAlias = list[tuple[Box, Any]]
Edges: TypeAlias = list[list[int]]  # where each axis is cut, both ends included


class Form(NamedTuple):
    """tdb_parcel_form, and what it says of the target."""

    data: bytes
    code: int
    phase: Shape  # how far into a chunk the array begins
    chunks: Shape


class Parcel(NamedTuple):
    data: Array  # which, unlike bytes, is sent without being copied


def _is_plain(values: Any, form: Form) -> bool:
    """Whatever must first be converted, unmasked or made dense is left to the writer."""
    return type(values) in (np.ndarray, np.memmap) and values.dtype == _arrays.dtype_of(form.code)


def _shape(box: Box) -> Shape:
    return tuple(cut.stop - cut.start for cut in box)


def _within(outer: Box, box: Box) -> Box:
    return tuple(slice(b.start - o.start, b.stop - o.start) for o, b in zip(outer, box))


def _cut(declared: Box, wanted: Box, block: Any) -> Parts:
    if (shape := np.shape(block)) != _shape(declared):
        raise ShapeError(f"a block of the Dask array has shape {shape}, not {_shape(declared)}")
    if wanted == declared or not isinstance(block, np.ndarray):
        is_first = all(w.start == d.start for w, d in zip(wanted, declared))
        return [(declared, block)] if is_first else []
    return [(wanted, block[_within(declared, wanted)].copy())]  # a view would keep all the block


def _pack(form: Form | None, box: Box, cuts: list[Parts]) -> Parcel | Parts:
    parts = [part for cut in cuts for part in cut]
    if not (form and all(cuts) and all(_is_plain(values, form) for _, values in parts)):
        return parts
    whole = parts[0][1]
    if len(parts) > 1:
        whole = np.empty(_shape(box), whole.dtype)
        for place, values in parts:
            whole[_within(box, place)] = values
    start = tuple(cut.start for cut in box)
    return Parcel(np.frombuffer(_core.encode_parcel(form.data, start, whole, form.code), np.uint8))


def _along_chunks(given: Edges, form: Form) -> Edges:
    """Each edge moves to the nearest of the chunks'. Blocks that grow too large by it are split."""
    axes = list(zip(given, form.phase, form.chunks))
    lines = [
        sorted({0, *(round((at + phase) / n) for at in ends[1:-1]), -(-(ends[-1] + phase) // n)})
        for ends, phase, n in axes
    ]
    steps = [int(max(np.diff(own))) for own in lines]
    usual = _blocks.BLOCK_BYTES // _arrays.dtype_of(form.code).itemsize
    most = max(2 * math.prod(int(max(np.diff(ends))) for ends in given), usual)

    def cells() -> int:
        return math.prod(min(step * n, ends[-1]) for step, (ends, _, n) in zip(steps, axes))

    while cells() > most and max(steps) > 1:
        widest = steps.index(max(steps))
        steps[widest] = -(-steps[widest] // 2)
    return [
        [max(at * n - phase, 0) for span in itertools.pairwise(own) for at in range(*span, step)]
        + ends[-1:]
        for own, step, (ends, phase, n) in zip(lines, steps, axes)
    ]


def _blocks_met(ends: list[int], cut: slice) -> list[int]:
    met = range(bisect.bisect_right(ends, cut.start) - 1, bisect.bisect_left(ends, cut.stop))
    return [i for i in met if ends[i] < ends[i + 1]]


def tasks(array: Any, form: Form | None, name: str) -> tuple[list[Box], dict[Any, Any]]:
    """Boxes that tile the array, and a graph in which (name, i) is a parcel or the parts of one."""
    form = form if form and _is_plain(array._meta, form) else None
    given = [[0, *itertools.accumulate(lengths)] for lengths in array.chunks]
    edges = _along_chunks(given, form) if form else [sorted(set(ends)) for ends in given]
    spans = [[slice(*span) for span in itertools.pairwise(ends)] for ends in edges]
    boxes: list[Box] = list(itertools.product(*spans))
    graph: dict[Any, Any] = {}
    for number, box in enumerate(boxes):
        cuts: list[Any] = []
        for index in itertools.product(*map(_blocks_met, given, box)):
            block = tuple(slice(ends[i], ends[i + 1]) for ends, i in zip(given, index))
            both = tuple(
                slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(block, box)
            )
            cuts.append((partial(_cut, block, both), (array.name, *index)))
            if both != block:  # in a task of its own, so that only the part has to travel
                key = f"cut-{name}", len(graph)
                graph[key], cuts[-1] = cuts[-1], key
        graph[name, number] = partial(_pack, form, box), cuts
    return boxes, graph


def deliver(sink: _blocks.Sink, box: Box, result: Parcel | Parts) -> None:
    for place, values in [(box, result)] if isinstance(result, Parcel) else result:
        sink(place, values)
