"""Random reductions in one pass: NumPy's answers, with the same bits on any threads."""

import random
import re
import warnings

import numpy as np
import pytest
import tensordb
from harness import Store, same_bits

FOLDS = "sum nansum mean nanmean var nanstd min nanmax argmax count_nonzero".split()
OPERANDS = ["x", "x", "x * x", "x * y", "x + y", "where(x > 3, x, y)"]


def random_fold(r, rank):
    name = r.choice(FOLDS)
    axes = tuple(r.sample(range(rank), r.randint(1, rank)))
    return f"{name}({r.choice(OPERANDS)}, axis={axes[0] if name == 'argmax' else axes})"


@pytest.mark.parametrize(
    ("sparse", "memory"),
    [(False, 0), (False, 1 << 14), (False, 1 << 18), (True, 0), (True, 1 << 20)],
)
def test_folds_that_share_a_pass(tmp_path, memory, sparse):
    r, rng = random.Random(memory), np.random.default_rng(memory)
    with (
        Store(tmp_path / "1.tdb", threads=1, memory=memory) as one,
        Store(tmp_path / "3.tdb", threads=3, memory=memory) as three,
    ):
        for _ in range(12):
            shape = r.choice([(300, 170), (40, 1, 90), (33, 20, 50), (9, 12, 7, 20)])
            chunks = [r.randint(1 + n // 8, n) for n in shape]
            x, y = rng.random((2, *shape)) * 9 * (rng.random((2, *shape)) < 0.6)
            x[rng.random(shape) < r.choice([0, 0.01])] = np.nan
            part = r.choice(["", "[3:, ..., 1:]", "[::-1]"])
            folds = [random_fold(r, len(shape)) for _ in range(r.randint(2, 6))]
            lets = f"let x = a{part}; let y = b{part}; "
            script = lets + "; ".join(f"r{i} = todense({fold})" for i, fold in enumerate(folds))
            for store in one, three:
                store.put("a", x, chunks, sparse)
                store.put("b", np.where(np.isnan(x), 1, y), chunks, sparse)
                store.run(script)
            names = {**vars(np), "a": x, "b": np.where(np.isnan(x), 1, y)}
            names |= {"x": eval(f"a{part}", names), "y": eval(f"b{part}", names)}
            for i, fold in enumerate(folds):
                with warnings.catch_warnings(action="ignore"):
                    expected = eval(fold, names)
                got = one.query(f"r{i}")
                np.testing.assert_allclose(got, expected, 1e-11, 1e-11, err_msg=script)
                assert same_bits(got, three.query(f"r{i}")), script


@pytest.mark.parametrize("shape", [(300, 70_000), (6, 50, 70_000)])
def test_many_threads_share_the_few_sums_of_a_wide_sparse_tensor(tmp_path, shape):
    rng = np.random.default_rng(0)
    values = np.zeros(shape, "f4")
    values.flat[rng.choice(values.size, 400_000, replace=False)] = rng.normal(size=400_000)
    axes, parity = tuple(range(len(shape) - 1)), np.arange(shape[0]) % 2
    with tensordb.open(tmp_path / "x.tdb") as db:
        db["s"] = db.call("tosparse", values)
    results = []
    for threads in 1, 24:
        with tensordb.open(tmp_path / "x.tdb", threads=threads) as db:
            s = db["s"]
            folds = s.sum(axes), s.var(axes), s.min(axes), s.groupby(parity, axis=0).sum().sum(axes)
            results.append([np.asarray(x.todense()) for x in folds])
    wide = values.astype("f8")
    expected = wide.sum(axes), wide.var(axes), wide.min(axes), wide.sum(axes)
    for alone, together, right in zip(*results, expected, strict=True):
        assert alone.tobytes() == together.tobytes()
        np.testing.assert_allclose(together, right, rtol=1e-6, atol=2e-6)


def planned_bytes(value):
    number, unit = re.search(r"memory: about ([\d.]+) ([kM])B", value.explain()).groups()
    return float(number) * {"k": 1e3, "M": 1e6}[unit]


def test_a_small_cube_is_not_outweighed_by_what_its_passes_hold(tmp_path):
    cube = np.random.default_rng(0).random((3650, 12, 24), "f4")
    day = np.arange(len(cube)) % 365
    normals = cube.reshape(10, 365, 12, 24).mean(0, "f8")
    with tensordb.open(tmp_path / "x.tdb", threads=1) as db:
        db["x"] = cube
        means = db["x"].groupby(day, axis=0).mean()
        assert planned_bytes(means) < 2 * cube.nbytes
        np.testing.assert_allclose(means.compute(), normals, rtol=1e-6)
        spread = (db["x"] - db.call("array", normals).take(day, axis=0)).std(axis=0)
        assert planned_bytes(spread) < cube.nbytes
        np.testing.assert_allclose(spread.compute(), (cube - normals[day]).std(0), rtol=1e-6)
