"""Tensors that gain slices at one end and lose them at the other, against NumPy.

python tests/python/test_rings.py FIRST_SEED COUNT runs more of the random lives.
"""

import random
import sys
import tempfile
from pathlib import Path

import numpy as np
from format_reader import TAIL, TRIMMED, Reader, dense_of
from harness import Store, same_bits
from tensordb import Error

PARTS_OF_RINGS = {("flag", TRIMMED), ("flag", TAIL), ("offset", True)}
BUDGETS = [1, 30_000, 1 << 18]


class Life:
    """Mostly appends of a slice or two along one axis, among all else that a tensor meets."""

    def __init__(self, store, seed):
        self.store, self.r, self.numbers = store, random.Random(seed), np.random.default_rng(seed)
        r = self.r
        rank = r.randint(1, 3)
        self.axis, self.sparse, self.fill = r.randrange(rank), r.random() < 0.2, r.choice([0, 7])
        shape, chunks = [r.randint(1, 9) for _ in range(rank)], r.choices([1, 2, 3, 9], k=rank)
        chunks[self.axis] = r.choice([4, 5, 8, 16])
        layout = "sparse=True" if self.sparse else r.choice([f"chunks={chunks}"] * 4 + [""])
        self.log, self.value = [], np.full(shape, self.fill, "i4")
        self.run(f"create('a', {shape}, int32, fill={self.fill}, {layout})")
        self.overwrite()

    def run(self, text):
        self.log.append(text)
        self.store.run(text)

    def new(self, shape):
        values = self.numbers.integers(-50, 50, shape, "i4")
        values[self.numbers.random(shape) < self.r.choice([0, 0, 0.7, 1])] = self.fill
        self.store.put("new", values)
        return values

    def some_axis(self):
        return self.axis if self.r.random() < 0.85 else self.r.randrange(self.value.ndim)

    def slices(self):
        parts = []
        for length in self.value.shape:
            start = self.r.choice([0, self.r.randint(0, length), max(length - 2, 0)])
            stop = self.r.choice([length, self.r.randint(start, length)])
            parts.append(slice(start, stop, self.r.choice([1, 1, 2, 5])))
        return tuple(parts), ", ".join(f"{s.start}:{s.stop}:{s.step}" for s in parts)

    def append(self):
        axis, shape = self.some_axis(), list(self.value.shape)
        shape[axis] = self.r.choice([1] * 12 + [2, 3, 20])
        self.value = np.concatenate([self.value, self.new(shape)], axis)
        self.run(f"append(a, new, axis={axis})")

    def trim(self):
        axis = self.some_axis()
        length = self.value.shape[axis]
        count = min(self.r.choice([1, 1, 1, 2, self.r.randint(0, length)]), length)
        self.value = np.delete(self.value, np.s_[:count], axis)
        self.run(f"trim(a, {count}, axis={axis})")

    def resize(self):
        shape = list(self.value.shape)
        for axis in self.some_axis(), self.some_axis():
            shape[axis] = max(shape[axis] + self.r.randint(-2, 2), 0)
        old, self.value = self.value, np.full(shape, self.fill, "i4")
        kept = tuple(map(slice, np.minimum(shape, old.shape)))
        self.value[kept] = old[kept]
        self.run(f"resize(a, {shape})")

    def overwrite(self):
        self.value[...] = self.new(self.value.shape)
        self.run("a[...] = new")

    def replace(self):
        """By a new tensor that may take over the records of the old."""
        index, text = self.slices()
        if self.fill == 0 or not self.sparse:
            text, index = self.r.choice([(text, index), ("...", ...)])
            self.value = self.value[index].copy()
            self.run(f"a = a[{text}]")

    def write(self):
        index, text = self.slices()
        self.value[index] = self.new(self.value[index].shape)
        self.run(f"a[{text}] = new")

    def scatter(self):
        axis = self.r.randrange(self.value.ndim)
        if self.value.shape[axis]:
            picks = self.r.sample(range(self.value.shape[axis]), min(self.value.shape[axis], 3))
            index = (slice(None),) * axis + (picks,)
            self.value[index] = self.new(self.value[index].shape)
            self.run(f"a[{':, ' * axis}{picks}] = new")

    def commit(self):
        self.log.append("# commit")
        self.store.commit()

    def compare(self):
        index, text = self.slices()
        for query, value in ("a", self.value), (f"a[{text}]", self.value[index]):
            self.log.append(query)
            assert same_bits(self.store.query(query), value)
            assert self.store.query(f"sum({query})") == value.sum()
            assert self.store.query(f"count_nonzero({query} > 45)") == (value > 45).sum()
            assert not value.size or self.store.query(f"min({query})") == value.min()

    STEPS = [append] * 10 + [commit] * 6 + [trim] * 4 + [compare] * 2
    STEPS += [resize, overwrite, replace, write, scatter]


def live(folder, seed):
    """Returns the parts of the format that the file came to have."""
    path = Path(folder) / f"{seed}.tdb"
    with Store(path, threads=1 + seed % 2, memory=BUDGETS[seed % 3]) as store:
        life, seen = Life(store, seed), {}
        try:
            for step in range(60):
                life.r.choice(Life.STEPS)(life)
                if step % 20 == 19:
                    store.tx.snapshot(f"s{step}")
                    seen[f"s{step}"] = life.value.copy()
            life.commit()
            life.compare()
            store.db.verify()
            for name, value in seen.items():
                assert same_bits(store.query(f"at(a, '{name}')"), value)
        except (AssertionError, Error) as error:
            raise AssertionError("\n".join([f"seed {seed}", *life.log, str(error)])) from error
    reader = Reader(path)
    for name, value in {**seen, None: life.value}.items():
        assert same_bits(dense_of(reader.tensors(name)["a"], value.shape), value), seed
    path.unlink()
    return reader.met


def test_random_lives_agree_with_numpy_and_with_the_format(tmp_path):
    met = set().union(*(live(tmp_path, seed) for seed in range(60)))
    assert met >= PARTS_OF_RINGS


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(first, first + count):
            live(scratch, number)
