"""Random programs that keep, index, swap, rebind and write, beside a dict of NumPy arrays whose
indexing copies. They go in and out of transactions, and a second process writes too.

    python tests/package/random_values.py FIRST_SEED COUNT
"""

import contextlib
import dataclasses
import os
import pickle
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

BUILD = Path(os.environ.get("TENSORDB_BUILD", Path(__file__).resolve().parents[2] / "build"))
sys.path.insert(0, str(BUILD.resolve() / "python"))

import tensordb  # noqa: E402

NAMES, SIDE, STEPS = "abc", 4, 24

OTHER_PROCESS = """
import sys, tensordb
for line in sys.stdin:
    path, _, script = line.partition("\\t")
    with tensordb.open(path) as db:
        db.exec(script)
    print(flush=True)
"""


@dataclasses.dataclass(eq=False)
class Kept:
    """A variable of the program. A handle has a name; anything else has values."""

    tensor: tensordb.Tensor
    place: object  # the store or transaction that it came from
    name: str | None = None
    values: np.ndarray | None = None
    handle: "Kept | None" = None  # of a view, with the functions that lead from it
    way: tuple = ()


class Program:
    def __init__(self, seed, db, other, thread):
        self.random, self.db, self.other, self.thread = random.Random(seed), db, other, thread
        self.place = db
        self.committed = self.stored = {}
        self.snapshots = self.committed_snapshots = {}
        self.kept = []
        self.fates = {}  # of the store's handles, once the transaction commits: a name or None

    # The model

    def arrays_of(self, place):
        return self.stored if place is self.place else self.committed

    def expected(self, kept):
        return kept.values if kept.name is None else self.arrays_of(kept.place)[kept.name].copy()

    def take_name(self, name, new_name=None):
        for kept in self.kept:
            if kept.place is self.place and kept.name == name:
                kept.name, kept.values = new_name, self.stored[name].copy()
            elif kept.place is not self.place and self.fates.get(kept, kept.name) == name:
                self.fates[kept] = new_name
        if new_name:
            self.stored[new_name] = self.stored[name]
        self.stored.pop(name, None)

    # Choices

    def name(self):
        return self.random.choice(sorted(self.stored))

    def key(self, rank, fancy=False):
        def item():
            start = self.random.randrange(SIDE)
            return self.random.choice([start, start - SIDE, np.s_[:], np.s_[::-1]])

        if fancy and rank and self.random.random() < 0.2:
            return (self.random.sample(range(SIDE), SIDE),)
        return tuple(item() for _ in range(self.random.randint(min(rank, 1), rank)))

    def handle(self, name=None):
        """Programs have one variable for a name, as the package has one handle."""
        name = name or self.name()
        for kept in self.kept:
            if kept.place is self.place and kept.name == name:
                return kept
        return self.keep(Kept(self.place[name], self.place, name))

    def keep(self, kept):
        self.kept.append(kept)
        return kept

    def source(self, fits=lambda values: True):
        choices = [kept for kept in self.kept if fits(self.expected(kept))]
        return self.random.choice(choices) if choices else None

    def operand(self, rank):
        kept = self.source(lambda values: values.ndim <= rank)
        if kept and self.random.random() < 0.7:
            return kept.tensor, self.expected(kept)
        number = self.random.randrange(3) * self.random.randrange(50)
        return number, number

    def target(self):
        """A handle or a view, and the cells of the model that it writes to."""
        views = [x for x in self.kept if x.handle and x.place is self.place and x.handle.name]
        kept = self.random.choice(views) if views and self.random.random() < 0.4 else self.handle()
        cells = self.stored[(kept.handle or kept).name]
        for function in kept.way:
            cells = function(cells)
        return kept, cells

    # Steps

    def keep_handle(self):
        self.handle()

    def keep_part(self):
        source = self.source(lambda values: values.ndim) or self.handle()
        key = self.key(self.expected(source).ndim)
        function = self.random.choice([lambda x: x[key], lambda x: x[key], lambda x: x.T, np.flip])
        values = np.array(function(self.expected(source)))
        part = self.keep(Kept(function(source.tensor), source.place, values=values))
        if values.ndim and (handle := source if source.name else source.handle):
            part.handle, part.way = handle, (*source.way, function)

    def keep_computed(self):
        x, y = self.source() or self.handle(), self.source() or self.handle()
        key = self.key(self.expected(x).ndim, fancy=True)
        function = self.random.choice(
            [np.add, np.minimum, lambda x, y: x.copy() + 0 * y, lambda x, y: x[key] - y.sum()]
        )
        place = self.place if self.place in (x.place, y.place) else self.db
        values = np.array(function(self.expected(x), self.expected(y)))
        self.keep(Kept(function(x.tensor, y.tensor), place, values=values))

    def keep_copy(self):
        kept = self.source() or self.handle()
        self.keep(Kept(kept.tensor.copy(), kept.place, values=self.expected(kept)))

    def keep_query(self):
        x, y = self.name(), self.name()
        values = self.stored[x] - self.stored[y].T
        self.keep(Kept(self.place.query(f"{x} - {y}.T"), self.place, values=values))

    def forget(self):
        if self.kept:
            kept = self.random.choice(self.kept)
            if not any(view.handle is kept for view in self.kept):
                self.kept.remove(kept)

    def written_through(self, kept, cells):
        if kept.handle:
            kept.values = cells.copy()

    def assign(self):
        kept, cells = self.target()
        key = self.key(cells.ndim, fancy=True)
        kept.tensor[key], cells[key] = self.operand(np.ndim(cells[key]))
        self.written_through(kept, cells)

    def update(self):
        kept, cells = self.target()
        key = self.key(cells.ndim, fancy=True)
        operand, values = self.operand(np.ndim(cells[key]))
        kept.tensor[key] += operand
        cells[key] += values
        self.written_through(kept, cells)

    def update_in_place(self):
        kept, cells = self.target()
        operand, values = self.operand(cells.ndim)
        kept.tensor -= operand
        cells -= values
        self.written_through(kept, cells)

    def update_computed(self):
        kept = self.source(lambda values: values.ndim)
        if kept and not kept.name and not (kept.handle and kept.handle.name):
            alias = kept.tensor
            alias *= -1
            kept.values, kept.handle, kept.way = -kept.values, None, ()

    def swap_parts(self):
        x, y = self.name(), self.name()
        one = self.key(2)
        two = next(k for k in iter(lambda: self.key(2), None) if _rank(k) == _rank(one))
        place, model = self.place, self.stored
        place[x][one], place[y][two] = place[y][two], place[x][one]
        model[x][one], model[y][two] = model[y][two].copy(), model[x][one].copy()

    def swap_names(self):
        x, y = self.name(), self.name()
        if x != y:
            self.place[x], self.place[y] = self.place[y], self.place[x]
            values = {x: self.stored[y].copy(), y: self.stored[x].copy()}
            self.take_name(x)
            self.take_name(y)
            self.stored.update(values)

    def rebind(self, name=None):
        name, kept = name or self.random.choice(NAMES), self.source(lambda x: x.ndim == 2)
        if kept and (kept.name, kept.place) == (name, self.place):
            self.place[name] = kept.tensor
            return
        if kept and self.random.random() < 0.7:
            values = self.expected(kept).copy()
            self.place[name] = kept.tensor
        else:
            values = np.array(self.random.choices([0, 0, *range(9)], k=SIDE**2)).reshape(SIDE, -1)
            layout = self.random.choice([{"sparse": True}, {"chunks": (1, 3)}, {}])
            self.place.store(name, values, **layout)
        self.take_name(name)
        self.stored[name] = values

    def delete_or_rename(self):
        name, new_name = self.name(), self.random.choice(NAMES)
        if new_name not in self.stored:
            self.place.rename(name, new_name)
            self.take_name(name, new_name)
        elif len(self.stored) > 1:
            del self.place[name]
            self.take_name(name)

    def run_script(self):
        x, y = self.name(), self.name()
        self.place.exec(f"let old = {x}[0]; {x}[0] = {y}[:, 1]; {y}[-1] += old")
        old = self.stored[x][0].copy()
        self.stored[x][0] = self.stored[y][:, 1].copy()
        self.stored[y][-1] += old
        if self.random.random() < 0.3:
            self.place.exec(f"{x} = {y}.T + 1")
            values = self.stored[y].T + 1
            self.take_name(x)
            self.stored[x] = values

    def write_elsewhere(self):
        if self.place is self.db:
            name, row = self.name(), self.random.randrange(SIDE)
            script = self.random.choice([f"{name}[{row}] += 1", f"{name} = {name} + 1"])
            print(self.db.path, script, sep="\t", file=self.other.stdin, flush=True)
            assert self.other.stdout.readline() == "\n"
            self.stored[name][row if "+=" in script else ...] += 1

    def toggle_snapshot(self):
        name = self.random.choice("st")
        if self.snapshots.pop(name, None):
            self.place.delete_snapshot(name)
        else:
            self.place.snapshot(name)
            self.snapshots[name] = _copied(self.stored)

    def toggle_transaction(self):
        if self.place is self.db:
            self.place = self.db.write()
            self.stored, self.snapshots = _copied(self.committed), dict(self.snapshots)
            return
        self.check()
        if self.random.random() < 0.8:
            self.place.commit()
            for kept, name in self.fates.items():
                kept.name, kept.values = name, self.committed[kept.name].copy()
            self.committed, self.committed_snapshots = self.stored, self.snapshots
        else:
            self.place.abort()
            self.stored, self.snapshots = self.committed, self.committed_snapshots
        self.kept = [kept for kept in self.kept if kept.place is self.db]
        self.place, self.fates = self.db, {}

    def read_elsewhere(self):
        if (kept := self.source()) and kept.place is self.db:
            _same(self.thread.submit(np.asarray, kept.tensor).result(), self.expected(kept))
            if self.random.random() < 0.3:
                _same(pickle.loads(pickle.dumps(kept.tensor)), self.expected(kept))

    def read(self):
        if kept := self.source():
            _same(kept.tensor, self.expected(kept))

    def check(self):
        assert list(self.place) == sorted(self.stored)
        for name, values in self.stored.items():
            _same(self.place[name], values)
        for kept in self.kept:
            _same(kept.tensor, self.expected(kept))

    STEPS = (
        *(keep_handle, keep_part, keep_part, keep_part, keep_computed, keep_copy, keep_query),
        *(assign, assign, update, update, update_in_place, update_computed, swap_parts),
        *(swap_names, rebind, delete_or_rename, run_script, write_elsewhere, write_elsewhere),
        *(toggle_snapshot, toggle_transaction, toggle_transaction, read_elsewhere, read, forget),
    )

    def run(self):
        self.rebind("a")
        self.rebind("b")
        for _ in range(STEPS):
            self.random.choice(self.STEPS)(self)
        if self.place is not self.db:
            self.toggle_transaction()
        self.check()
        for snapshot, arrays in self.snapshots.items():
            with self.db.read(at=snapshot) as tx:
                assert list(tx) == sorted(arrays)
                for name, values in arrays.items():
                    _same(tx[name], values)
        self.db.verify()


def _rank(key):
    return 2 - sum(isinstance(item, int) for item in key)


def _copied(arrays):
    return {name: values.copy() for name, values in arrays.items()}


def _same(tensor, expected):
    actual = np.asarray(tensor)
    assert actual.shape == expected.shape and (actual == expected).all(), (actual, expected)


def run(seeds, folder):
    environment = {**os.environ, "PYTHONPATH": str(Path(tensordb.__file__).parents[1])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, "-c", OTHER_PROCESS], env=environment, **pipes) as other,
        ThreadPoolExecutor(1) as thread,
    ):
        for seed in seeds:
            path = Path(folder) / "random.tdb"
            with contextlib.closing(tensordb.open(path, threads=1)) as db:
                try:
                    Program(seed, db, other, thread).run()
                except Exception as error:
                    error.add_note(f"in the program of seed {seed}")
                    raise
            path.unlink()


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as temporary:
        run(range(first, first + count), temporary)
    print(f"{count} programs agree with the model")
