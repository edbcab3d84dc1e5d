"""Rows in batches, for training. The library chooses their order and reads them."""

from __future__ import annotations

import math
import operator
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import _arrays, _core, _operands, _sparse, _values
from ._errors import InvalidError
from ._lazy import Lazy, Owner
from ._values import Value

Decoder: TypeAlias = Callable[[Any, int], Any]


class Share(NamedTuple):
    number: int
    among: int


class Options(NamedTuple):
    size: int
    shuffle: bool
    seed: int | None
    rows: bool
    drop_last: bool
    run: int
    worker: Share | None
    rank: Share


def _loader_worker() -> Any:
    """What PyTorch knows of this process, if it is a worker of a DataLoader."""
    module = sys.modules.get("torch.utils.data")
    return module and module.get_worker_info()


def _prepare(txn: _core.Txn, node: _core.Node) -> tuple[_core.Node, Decoder]:
    """The node to ask the library for, and what makes an array of so many of its rows."""
    shape, code, sparse = _core.form(node)
    dtype, width = _arrays.dtype_of(code), math.prod(shape[1:])
    if code == _arrays.STR:
        words = np.append(_arrays.read(_core.text_words(node)), np.array([None], dtype))
        node = _core.call(txn, "todense", (), (_core.text_codes(node),))
        node, codes_of = _prepare(txn, node)
        return node, lambda part, count: words[codes_of(part, count)]

    def decode(part: Any, count: int) -> Any:
        if isinstance(part, bytearray):
            return np.frombuffer(part, dtype).reshape(count, *shape[1:])
        matrix = _sparse.compressed_rows((count, width), code, *part)
        return matrix if len(shape) == 2 else matrix.tocoo().reshape((count, *shape[1:]))

    if sparse and len(shape) > 2:
        node = _core.call(txn, "reshape", (), (node, (shape[0], width)))
    return node, decode


class Batches:
    """The rows of some tensors, as they were when this was made. Each loop over it is an epoch."""

    def __init__(
        self, owner: Owner, values: tuple[Any, ...], options: Options, epoch: int | None
    ) -> None:
        self._owner, self._values, self._options = owner, values, options
        self._drawn_seed = int.from_bytes(os.urandom(8))
        self._begun: Iterator[Any] | None = None
        self._epoch, self._is_epoch_given = operator.index(epoch or 0), epoch is not None
        txn, nodes = self._nodes()
        lengths = [_core.form(node)[0][:1] for node in nodes]
        # So that the library refuses now, and without reading, what it would in the loop.
        blanks = tuple(_arrays.wrap(txn, np.broadcast_to(False, length)) for length in lengths)
        _core.batches(txn, blanks, options.size, False, False, 0, 0, options.run, 0, 1, 0, 1)
        self._length = lengths[0][0]

    def _nodes(self) -> tuple[_core.Txn, tuple[_core.Node, ...]]:
        owner, first = self._owner, self._values[0]
        txn = Lazy(owner, None, first)._open()[0] if isinstance(first, Value) else owner._txn()
        return txn, _values.lower(txn, self._values)

    def set_epoch(self, epoch: int) -> None:
        """Give the next loop this number, as with PyTorch's samplers."""
        self._epoch, self._is_epoch_given, self._begun = operator.index(epoch), True, None

    def _worker(self) -> Share:
        loader = _loader_worker()
        return self._options.worker or (
            Share(loader.id, loader.num_workers) if loader else Share(0, 1)
        )

    def _seed(self) -> int:
        """A DataLoader makes its workers anew for each epoch, from a copy that counts none. But
        they share a number that it draws each time, which other ranks do not."""
        seed, loader = self._options.seed, _loader_worker()
        if not loader:
            return self._drawn_seed if seed is None else seed
        if seed is not None and (self._is_epoch_given or self._options.rank.among > 1):
            return seed
        return int((seed or 0) ^ (loader.seed - loader.id))

    def __len__(self) -> int:
        """The batches that one loop gives here."""
        how, (worker, workers) = self._options, self._worker()
        step = how.size * how.rank.among
        count = self._length // step if how.drop_last else -(-self._length // step)
        return count * (worker + 1) // workers - count * worker // workers

    def _read(self, epoch: int) -> Iterator[Any]:
        how, (txn, nodes) = self._options, self._nodes()
        nodes, decoders = zip(*[_prepare(txn, node) for node in nodes])
        order = how.shuffle, how.drop_last, self._seed(), epoch, how.run
        cursor = _core.batches(txn, nodes, how.size, *order, *how.rank, *self._worker())
        while batch := _core.next_batch(cursor):
            rows = np.frombuffer(batch[0], np.int64)
            parts = [decode(part, len(rows)) for decode, part in zip(decoders, batch[1:])]
            parts += [rows] * how.rows
            yield tuple(parts) if len(parts) > 1 else parts[0]

    def __iter__(self) -> Iterator[Any]:
        """The next epoch, or the rest of one that `next()` has begun."""
        begun, self._begun = self._begun, None
        if begun is None:
            begun = self._read(self._epoch)
            self._epoch += 1
        return begun

    def __next__(self) -> Any:
        epoch = iter(self)
        batch = next(epoch)
        self._begun = epoch
        return batch

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_begun": None}


def _share_of(what: str, number: int | None, among: int | None) -> Share:
    if number is None or among is None or not 0 <= number < among:
        raise InvalidError(f"{what} counts from 0 and is below {what}s; here {number} and {among}")
    return Share(operator.index(number), operator.index(among))


def _tensors_in(also: Any) -> tuple[Any, ...]:
    if isinstance(also, tuple | list) and all(getattr(x, "shape", ()) for x in also):
        return tuple(also)
    return (also if hasattr(also, "shape") else np.asarray(also),)


def batches(
    self: Lazy,
    size: int,
    shuffle: bool = False,
    seed: int | None = None,
    *,
    also: Any = (),
    rows: bool = False,
    drop_last: bool = False,
    run: int | None = None,
    epoch: int | None = None,
    worker: int | None = None,
    workers: int | None = None,
    rank: int = 0,
    ranks: int = 1,
) -> Batches:
    """Batches of `size` rows: ndarrays, or CSR arrays of a sparse matrix. Each loop is an epoch.

    seed: fixes the order of every epoch; by default one is drawn.
    also: a tensor or an array, or several, whose matching rows come with each batch, in a tuple.
    rows: whether the numbers of the rows come too, as the last of the tuple.
    drop_last: whether to leave out a last batch that is not full.
    run: the neighbouring rows that a shuffle reads together; by default 32, and 1 is uniform.
    epoch: the number of the first loop.
    worker, workers: give only one share of each epoch; by default, as PyTorch's DataLoader says.
    rank, ranks: an equally long share for each of several trainers, which their workers divide.
    """
    options = Options(
        operator.index(size),
        bool(shuffle),
        None if seed is None else operator.index(seed),
        bool(rows),
        bool(drop_last),
        0 if run is None else operator.index(run) or -1,
        None if worker is workers is None else _share_of("worker", worker, workers),
        _share_of("rank", rank, ranks),
    )
    if shuffle and seed is None and ranks * (workers or 1) > 1:
        raise InvalidError("the shares of a shuffle must agree on its order, so give a seed")
    owner = self._owner
    captured = _operands.capture(owner, owner._txn(), (self, *_tensors_in(also)), copy=True)
    values = tuple(Value(_core.fix(x)) if isinstance(x, _core.Node) else x for x in captured)
    return Batches(owner, values, options, epoch)
