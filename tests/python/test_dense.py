"""Dense tensors under any chunks, budget and number of threads."""

import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, DTYPES, PROGRAM_ENVIRONMENT, Store, assert_matches, same_bits, tool
from tensordb import Error


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_any_bits_come_back(tmp_path, dtype):
    rng = np.random.default_rng(0)
    noise = rng.integers(0, 2 if dtype == np.bool_ else 256, 37 * 211 * dtype.itemsize, np.uint8)
    arrays = {
        "noise": noise.view(dtype).reshape(37, 211),
        "ramp": (np.arange(5 * 70 * 90) % 97).astype(dtype).reshape(5, 70, 90),
        "single": np.ones((), dtype),
        "empty": np.ones((3, 0), dtype),
    }
    with Store(tmp_path / "d.tdb") as store:
        for name, values in arrays.items():
            store.put(name, values, chunks=(10, 64) if name == "noise" else None)
        store.commit()
    with Store(tmp_path / "d.tdb") as store:
        for name, values in arrays.items():
            assert same_bits(store.query(name), values), name


@pytest.mark.parametrize("memory", [1 << 13, 1 << 20, 0])
def test_operands_with_unlike_chunks(tmp_path, memory):
    rng = np.random.default_rng(1)
    names = {name: rng.integers(-9, 9, (24, 50, 60)) for name in "abc"}
    with Store(tmp_path / "d.tdb", memory=memory) as store:
        for (name, values), chunks in zip(names.items(), [(1, 50, 60), (24, 4, 4), (5, 7, 11)]):
            store.put(name, values, chunks=chunks)
        for text in [
            "a * b + c",
            "(a[1:] - a[:-1])[:, ::-3, 5:] * c[1:, ::3, :-5]",
            "(b.T * c.T).sum(axis=1)",
            "c.reshape(60, -1)[::7] + a.reshape(60, -1)[3]",
            "(a - a.max(axis=0)) * (b - b.min(axis=(1, 2), keepdims=True))",
        ]:
            expected = eval(text, {}, names)
            assert_matches(store.query(text), expected)
            store.run(f"stored = {text}")
            assert_matches(store.query("stored"), expected)


def test_summaries_give_the_answers_of_a_scan(store):
    values = np.random.default_rng(2).normal(size=(64, 300, 256)).astype(np.float32).cumsum(axis=1)
    values[:8, :64] = np.nan
    values[20, 100, 7] = np.nan
    values[40:56, 128:] = 0
    store.put("a", values)
    # `+a` is computed, and so has no summaries.
    for text in [
        "sum({}[8:16])",
        "nansum({})",
        "nanmean({})",
        "max({})",
        "nanmin({})",
        "min({}[24:])",
        "count_nonzero({})",
        "count_nonzero({} > 12.5)",
        "count_nonzero({}[3:, 5:] == 0)",
        "count_nonzero(-3 >= {})",
        "count_nonzero(isnan({}))",
        "sum(({} != 40)[::5], axis=0)",
    ]:
        assert same_bits(store.query(text.format("a")), store.query(text.format("(+a)"))), text
    assert store.query("count_nonzero(a > 12.5)") == np.count_nonzero(values > 12.5)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_tensor_that_starts_small_gets_chunks_that_suit_growth(tmp_path, axis):
    path = tmp_path / "d.tdb"
    with Store(path) as store:
        store.put("a", np.zeros((2, 2)))
        for value in range(1, 200):
            store.run(f"append(a, full(2, {value}.0), axis={axis})")
            if value % 50 == 0:
                store.commit()
        store.commit()
        expected = np.repeat(np.arange(-1.0, 200).clip(0), 2).reshape(-1, 2)
        assert_matches(store.query("a"), expected.T if axis else expected)
    chunks = tool("info", path, "a").stdout.split("chunks")[1].splitlines()[0]
    assert "8192" in chunks


def test_cells_read_as_fill_until_written_and_after_shrinking(store):
    store.run("""
        create("t", shape=(5, 10**6, 10**6), dtype=float32, fill=nan)
        t[2, 500:503, 7] = [1, 2, 3]
        resize(t, (5, 502, 8)); resize(t, (6, 504, 9))
    """)
    expected = np.full((6, 504, 9), np.nan, np.float32)
    expected[2, 500:502, 7] = [1, 2]
    assert_matches(store.query("t"), expected)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ('create("t", (10, 10), chunks=(-1, 5))', "chunks"),
        ('create("t", (10**5, 10**5), chunks=(10**4, 10**4))', "limit is 32 MiB"),
        ('create("t", (2**40, 2**40))', "too large"),
        ("t = uniform(0, 1, (10**9, 10**9))", "8 EB"),
        (f'create("t", {(1,) * 33})', "at most 32"),
    ],
)
def test_limits_are_refused_at_once(store, statement, message):
    with pytest.raises(Error, match=message):
        store.run(statement)


def peak_anonymous_memory(*args):
    """Run the tool, and return its output and the most MiB that it was seen to hold."""
    command = [BUILD / "tensordb", *map(str, args)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=PROGRAM_ENVIRONMENT) as process:
        peak = 0
        while process.poll() is None:
            fields = Path(f"/proc/{process.pid}/status").read_text().split("RssAnon:")
            peak = max(peak, int(fields[1].split()[0]) if len(fields) > 1 else 0)
            time.sleep(0.002)
        assert process.returncode == 0
        return process.stdout.read(), peak / 1024


@pytest.mark.plain_only
def test_a_tensor_twenty_times_the_budget_stays_within_it(tmp_path):
    path, budget = tmp_path / "d.tdb", ("--memory", "16M")
    statements = "a = float32(uniform(0, 12 ** 0.5, (80, 1000, 1000))); t = a.T; t[1:] = t[:-1]"
    _, stored = peak_anonymous_memory("exec", path, statements, *budget)
    output, reduced = peak_anonymous_memory("query", path, "std(a - mean(a, axis=0))", *budget)
    assert float(output) == pytest.approx((79 / 80) ** 0.5, abs=1e-3)
    assert 0 < max(stored, reduced) < 16 + 16


def test_the_kinetic_sample_agrees_with_numpy(tmp_path, data):
    source, path = data / "npy" / "tensorly_Kinetic.npy", tmp_path / "k.tdb"
    text = "mean(sin(k[:, 2:9, ::-1]) * (k > 100)[:, 2:9], axis=(0, 3))"
    tool("import", path, source, "--as", "k")
    tool("query", path, text, "-o", tmp_path / "out.npy")
    expected = eval(text, vars(np), {"k": np.load(source)})
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, rtol=1e-11)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_loop_that_reads_and_writes_cells_sees_its_own_writes(store, sparse):
    rng = np.random.default_rng(3)
    model = rng.integers(0, 3, (6, 7))
    store.put("a", model, sparse=sparse)
    for turn in range(400):
        i, j, k = rng.integers(0, 6, 3)
        statement = f"a[{i}, {j}] += a[{j}, {k}] % 5" if turn % 50 else f"a[{i}, ::2] = {k}"
        store.run(statement)
        exec(statement, {"a": model})
    assert_matches(store.query("a"), model)


def test_a_vast_tensor_with_few_chunks_is_reduced_by_those(store):
    store.run('create("t", shape=(2**29, 2**29), dtype=int16, fill=1); t[7, 5] = -9; t[-1, :3] = 4')
    assert store.query("sum(t)") == 2**58 - 10 + 9
    assert store.query("[min(t), max(t), max(t[: 2**20])]").tolist() == [-9, 4, 1]
    assert store.query("count_nonzero(t)") == 2**58
    assert store.query("sum(t[6:20000, :20000:5])") == 19994 * 4000 - 10


def test_dtypes_take_numpys_short_names(store):
    for name in "b1 i1 i8 u8 f2 f4 f8 c8 c16 short ubyte half single".split():
        assert store.query(f'zeros(1, dtype="{name}")').dtype == np.dtype(name)


@pytest.mark.parametrize("axes", [([0, 1], [-1, -2]), ([3, 0], [1, 2]), (-1, 0), ([], [])])
def test_moveaxis_takes_lists(store, axes):
    store.put("a", a := np.arange(120).reshape(2, 3, 4, 5))
    assert_matches(store.query(f"moveaxis(a, {axes[0]}, {axes[1]})"), np.moveaxis(a, *axes))
