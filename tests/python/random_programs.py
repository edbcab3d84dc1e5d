"""Random programs, run by tensordb and by NumPy side by side.

    python tests/python/random_programs.py FIRST_SEED COUNT

A program stores a few tensors and then queries and changes them, over commits and aborts.
"""

import random
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import oracle
import random_algebra
import random_expressions
import random_groups
import random_order
import random_windows
from harness import Store
from oracle import assert_agrees
from random_expressions import Builder, Refused, Term, Unfit, need, with_plain_zeros
from tensordb import BoundsError, DTypeError, Error, InvalidError, RangeError, ShapeError

random_expressions.STEPS += random_algebra.STEPS
random_expressions.STEPS += random_groups.STEPS
random_expressions.STEPS += random_order.STEPS
random_expressions.STEPS += random_windows.STEPS

SETTINGS = [(1, 0), (3, 0), (1, 1), (2, 1), (3, 4096), (1, 30_000), (2, 1 << 18)]
STEPS_IN_A_PROGRAM = 4
REFUSALS = InvalidError, ShapeError, DTypeError, BoundsError, RangeError


def with_plain_fill(x):
    """Written to a sparse tensor, a fill value of -0.0 becomes the tensor's own zero."""
    return with_plain_zeros(x) if x.sparse else x


class Program:
    def __init__(self, store, seed):
        self.store, self.r = store, random.Random(seed)
        self.tensors, self.fills, self.log = {}, {}, []
        self.build = Builder(self.r, np.random.default_rng(seed), self.tensors)
        self.committed = None

    def create(self):
        r = self.r
        rank = r.choice([0, 1, 1, 2, 2, 2, 3, 3, 4])
        lengths = [[], [1, 9, 64, 300], [1, 2, 7, 16, 45], [1, 2, 5, 12], [1, 2, 3, 6]][rank]
        common = [r.choice(lengths) * (r.random() > 0.02) for _ in range(rank)]
        sparse_share = r.choice([0, 0, 0.5, 1])
        for name in "ab":
            values = self.build.values(common, self.build.dtype())
            chunks = r.choice([None, *[[r.randint(n // 6 + 1, n + 1) for n in common]] * 3])
            sparse = r.random() < sparse_share
            self.fills[name] = r.choice([0, 0, 0, 1]) * (sparse and rank > 0)
            self.store.put(name, values, chunks, sparse, self.fills[name])
            self.tensors[name] = Term(name, values, sparse)
            self.log.append(f"# {name}: {values.dtype} {common} {chunks=} {sparse=}")

    def run(self):
        self.create()
        changed = False
        for _ in range(STEPS_IN_A_PROGRAM):
            while True:
                step = self.r.choice(ACTIONS)
                try:
                    step(self, self.build.stored())
                    changed |= step is not Program.query
                    break
                except Unfit:
                    continue
                except Refused as refusal:
                    self.must_fail(self.store.query, refusal.args[0])
                    break
        for x in self.tensors.values() if changed else ():
            self.compare(x)

    def must_fail(self, call, text):
        self.log.append(text)
        try:
            call(text)
        except Error as error:
            assert isinstance(error, REFUSALS), repr(error)
        else:
            raise AssertionError("this should have failed")

    def compare(self, x):
        self.log.append(x.text)
        assert_agrees(self.store.query(x.text), x.value, x.ulps, x.scale)

    def execute(self, text, x, value):
        self.log.append(text)
        self.store.run(text)
        self.tensors[x.text] = Term(x.text, value, x.sparse)

    def query(self, _):
        self.compare(self.build.expression(self.r.randint(1, 5)))

    def replace(self, x):
        value = self.build.expression(self.r.randint(0, 3))
        need(not value.ulps)
        value = with_plain_fill(value)
        self.execute(f"{x.text} = {value.text}", Term(x.text, x.value, value.sparse), value.value)
        self.fills[x.text] = None if value.sparse else 0

    def store_again(self, x):
        """Nearly the same values, in a shape that is nearly the same, over the old blocks."""
        need(x.value.ndim and self.fills[x.text] is not None)
        shape = [max(n + self.r.choice([0, 0, -9, -1, 2]), 0) for n in x.value.shape]
        value = self.build.values(shape, x.value.dtype)
        kept = tuple(slice(min(pair)) for pair in zip(shape, x.value.shape))
        value[kept] = x.value[kept]
        value.reshape(-1)[self.r.randint(0, value.size) :][:3] = 1
        self.log.append(f"# {x.text} again, as {shape}")
        self.store.put(x.text, value, None, x.sparse, self.fills[x.text])
        self.tensors[x.text] = Term(x.text, value, x.sparse)

    def write(self, x):
        """To a slice, through index arrays or a mask, perhaps of a view, and perhaps adding."""
        result = x.value.copy()
        through, view = self.r.choice([("", result), ("", result), (".T", result.T)])
        if self.r.random() < 0.2:
            mask = self.build.mask(Term(x.text + through, view))
            text, index = mask.text, (mask.value,)
        else:
            text, index = self.build.subscript(view.shape, arrays=self.r.random() < 0.6)
        try:
            shape = view[index].shape
        except IndexError:
            raise Unfit from None
        value = with_plain_fill(
            self.build.shaped(shape, self.r.choice([x.value.dtype] * 3 + [None]))
        )
        statement = f"{x.text}{through}[{text}] = {value.text}"
        if not oracle.can_store(value.value, x.value.dtype):
            need(np.prod(shape))
            return self.must_fail(self.store.run, statement)
        stored = np.broadcast_to(oracle.astype(value.value, x.value.dtype), shape)
        choice = self.r.random()
        if choice < 0.3 and ":" not in text and "..." not in text:
            statement = f"add.at({x.text}{through}, ({text},), {value.text})"
            sums = view.copy()
            flat = np.arange(view.size).reshape(view.shape)[index]
            np.add.at(sums.reshape(-1), np.ravel(flat), np.ravel(stored))
            view[...] = sums
        elif choice < 0.5 and value.value.dtype == x.value.dtype:
            statement = f"{x.text}{through}[{text}] += {value.text}"
            self.assign(view, index, view[index] + stored)
        else:
            self.assign(view, index, stored)
        return self.execute(statement, x, result)

    @staticmethod
    def assign(view, index, values):
        """NumPy promises that the last write wins only for a flat list of them."""
        cells = view.copy()
        flat = np.arange(view.size).reshape(view.shape)[index]
        cells.reshape(-1)[np.ravel(flat)] = np.ravel(values)
        view[...] = cells

    def append(self, x):
        axis, shape = self.build.axis(x), list(x.value.shape)
        shape[axis] = self.r.randint(0, 4)
        more = with_plain_fill(self.build.shaped(shape, x.value.dtype))
        more = self.build.call("broadcast_to", more, tuple(shape))
        value = np.concatenate([x.value, more.value], axis)
        self.execute(f"append({x.text}, {more.text}, axis={axis})", x, value)

    def resize(self, x):
        need(self.fills[x.text] is not None)
        shape = tuple(max(n + self.r.randint(-3, 3), 0) for n in x.value.shape)
        value = np.full(shape, self.fills[x.text], x.value.dtype)
        kept = tuple(slice(min(pair)) for pair in zip(shape, x.value.shape))
        value[kept] = x.value[kept]
        self.execute(f"resize({x.text}, {shape})", x, value)

    def trim(self, x):
        axis = self.build.axis(x)
        count = self.r.randint(0, min(x.value.shape[axis], self.r.choice([3, 300])))
        value = np.delete(x.value, np.s_[:count], axis)
        self.execute(f"trim({x.text}, {count}, axis={axis})", x, value)

    def rechunk(self, x):
        need(not x.sparse)
        chunks = tuple(self.r.randint(n // 6 + 1, n + 1) for n in x.value.shape)
        self.execute(f"rechunk({x.text}, {chunks})", x, x.value)

    def commit(self, _):
        self.log.append("# commit")
        self.store.commit()
        self.committed = dict(self.tensors), dict(self.fills)

    def query_in_reader(self, _):
        x = self.build.expression(self.r.randint(2, 5))
        self.commit(None)
        self.log.append(x.text)
        for value in self.store.query_committed(x.text):
            assert_agrees(value, x.value, x.ulps, x.scale)

    def abort(self, _):
        """Undo a write."""
        if not self.committed:
            self.commit(None)
        self.write(self.build.stored())
        self.log.append("# abort")
        self.store.abort()
        self.tensors.update(self.committed[0])
        self.fills.update(self.committed[1])


ACTIONS = [Program.query] * 14 + [Program.write] * 6
ACTIONS += [Program.replace, Program.append, Program.resize, Program.rechunk]
ACTIONS += [Program.store_again]
ACTIONS += [Program.trim, Program.trim, Program.append]
ACTIONS += [Program.commit, Program.abort, Program.query_in_reader, Program.query_in_reader]


def failures(folder, seeds):
    """A report on each program that differs from NumPy."""
    for number, (threads, memory) in enumerate(SETTINGS):
        with Store(Path(folder) / f"{number}.tdb", threads=threads, memory=memory) as store:
            for seed in seeds[(number - seeds.start) % len(SETTINGS) :: len(SETTINGS)]:
                program = Program(store, seed)
                try:
                    with warnings.catch_warnings(action="ignore"):
                        program.run()
                except (AssertionError, Error) as error:
                    yield "\n".join(
                        [f"seed {seed}, {threads=}, {memory=}", *program.log, str(error)]
                    )
                store.abort()


def main():
    first, count = map(int, sys.argv[1:])
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for failed, report in enumerate(failures(folder, range(first, first + count)), 1):  # noqa: B007
            print(report, end="\n\n", flush=True)
    print(f"{count} programs, {failed} differ")
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
