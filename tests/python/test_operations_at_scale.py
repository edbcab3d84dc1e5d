"""Operations on tensors far larger than the budget, and on sparse ones with 2^71 cells.

TENSORDB_TEST_BUDGET=256 runs the former with the default budget, in MiB.
"""

import os
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, PROGRAM_ENVIRONMENT, Store, assert_matches, tool
from tensordb import LimitError, StorageError

BUDGET = int(os.environ.get("TENSORDB_TEST_BUDGET", "10")) << 20
ROWS = 10 * BUDGET // (64 * 4)


def peak_anonymous_memory(*arguments):
    peak = 0
    with subprocess.Popen([BUILD / "tensordb", *arguments], env=PROGRAM_ENVIRONMENT) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) << 10 if found else 0)
            time.sleep(0.002)
    assert process.returncode == 0
    return peak


@pytest.mark.plain_only
def test_operands_ten_times_the_budget(tmp_path):
    """Each result is checked on a few rows."""
    path = tmp_path / "large.tdb"
    rows = f"uniform(0, {ROWS}, 1000000, seed=1).astype(int64)"
    tool("exec", path, f"a = float32(floor(uniform(0, 4, ({ROWS}, 64)))); rows = {rows}")
    with Store(path) as store:
        a, picked = store.query("a[:64]"), store.query("rows[-3:]")
        at_picked = np.stack([store.query(f"a[{row}]") for row in picked])
        totals = store.query("sum(a, axis=0, dtype=float64)")
    softmax = np.exp(a) / np.exp(a).sum(1, keepdims=True)
    for statement, sample, expected in [
        ("b = a @ a[:64]", "b[:64]", a @ a),
        (
            "let w = a.reshape(-1, 1024); b = w.T @ ones_like(w)",
            "sum(b[:, 0].reshape(-1, 64), 0)",
            totals,
        ),
        ("b = a[rows]", "b[-3:]", at_picked),
        ("b = softmax(a, 1)", "b[:64]", softmax),
        ("b = softmax(a, 0)", "sum(b, 0)", np.ones(64)),
        ("b = a.T", "b[:, :64]", a.T),
        ("b = cumsum(a, 0)", "b[-1]", totals),
        ("b = a[a > 0]", "b[:100]", a[a > 0][:100]),
        ("b = topk(a, 3, 0)", "b", np.full((3, 64), 3)),
        ("a[a > 2] = 2", "a[:64]", np.minimum(a, 2)),
        ("a *= 0; add.at(a, rows, 1)", "sum(a)", 64e6),
    ]:
        peak = peak_anonymous_memory("exec", path, statement, "--memory", str(BUDGET))
        print(f"{statement}: {peak >> 20} MiB")
        assert peak < BUDGET + (64 << 20)
        with Store(path) as store:
            assert_matches(store.query(sample), np.asarray(expected, "f4"), ulps=8)


LENGTH = 2**35


@pytest.fixture
def huge(store):
    """2 x 2^35 x 2^35, with four entries."""
    store.run(f"""
        create("t", (2, {LENGTH}, {LENGTH}), sparse=True)
        t[1, [5, 5, -1, 9], [5, -1, 7, 0]] = [3, -4, 12, nan]
        s = t[1]
    """)
    return store


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("argwhere(t)", [[1, 5, 5], [1, 5, LENGTH - 1], [1, 9, 0], [1, LENGTH - 1, 7]]),
        ("t[t > 0]", [3, 12]),
        ("topk(s, 99)[[5, -1], :2]", [[3, 0], [12, 0]]),
        ("t[1, [5, -1, 6, 5], [-1, 7, 6, -1]]", [-4, 12, 0, -4]),
        ("sum(s[[5, -1, 5, 0]], axis=1)", [-1, 12, -1, 0]),
        ("sum(take(t, [7, 5], axis=2), axis=1)", [[0, 0], [12, 3]]),
        ("take_along_axis(s[5:7], [[-1, 5], [5, 5]], 1)", [[-4, 3], [0, 0]]),
        ("argwhere(diagonal(t, 0, 1, 2))", [[1, 5]]),
        (f"diagonal(s, {LENGTH - 6})", [0, 0, 0, 0, 0, -4]),
        ("einsum('bii->b', t)", [0, 3]),
        ("nansum(einsum('ij,ij->i', s, s))", 169),
        ("index_add(s, [-1, -1], s[[5, 5]])[-1, [5, 7, -1]]", [6, 12, -8]),
        ("scatter_add(s, [[5], [5]], 1, 0)[5, :6]", [2, 0, 0, 0, 0, 3]),
        ("topk(s[5], 3)", [3, 0, 0]),
        ("argtopk(s[[5, 9]], 3)", [[5, 0, 1], [0, 1, 2]]),
        ("argtopk(-s[:, 5], 7, 0)", [0, 1, 2, 3, 4, 6, 7]),
        ("norm(s, axis=1)[[5, -1, 0]]", [5, 12, 0]),
        ("norm(t[:, :9])", 5),
        ("norm(s[:9], inf)", 7),
        ("average(t[:, :9], 0, [1, 3])[5, 5]", 2.25),
        ("nanaverage(t, 0, [1, 3])[[5, 9], [5, 0]]", [2.25, 0]),
        ("nanaverage(t, 0, [1, nan])[[5, 9], [5, 0]] == 0", [False, True]),
        ("nanaverage(t, 0, [1, 1e300])[9, :2]", [0, 0]),
        ("nansum(relu(t) + leaky_relu(t, 0.5) + silu(t) * 0)", 28),
        ("sum(prelu(t[:, :9], [[[9]], [[0.5]]]))", 1),
        ("sigmoid(t)[0, 0, :2]", [0.5, 0.5]),
        ("cumsum(s, 1)[5, 4:7]", [0, 3, 3]),
        ("sum(ones_like(s[0]) + zeros_like(t)[1, 3])", LENGTH),
    ],
)
def test_work_follows_the_entries(huge, text, expected):
    assert huge.query(text).tolist() == expected


@pytest.mark.parametrize(
    ("statement", "values"),
    [
        ("s[s < 0] = 0", [3, np.nan, 12]),
        ("s[isnan(s)] = 1", [3, -4, 1, 12]),
        ("s[s > 0] *= 2", [6, -4, np.nan, 24]),
        ("s[[5, 9]] = 0", [12]),
        ("s[:, [0, 7]] = 0", [3, -4]),
        ("s[[0, 9, 0]] = s[[5, 5, -1]]", [12, 3, -4, 3, -4, 12]),
        ("add.at(s, ([5, 5, 6], [5, 5, 6]), -1.5)", [-4, -1.5, np.nan, 12]),
        ("add.at(s.T, [5, 5], s.T[[7, 7]])", [3, -4, np.nan, 24, 12]),
    ],
)
def test_writes_follow_the_entries(huge, statement, values):
    huge.run(statement)
    assert huge.is_sparse("s")
    assert_matches(huge.query("s[s != 0]"), np.array(values, "f8"))


@pytest.mark.parametrize(
    "statement",
    [
        "b = argwhere(s[:, :9999] == 0)",
        "b = cumsum(s, 1)",
        "b = softmax(s[:9999])",
        "b = argtopk(s, 99)",
        "s[s == 0] = 1",
    ],
)
def test_a_dense_result_is_refused_with_its_size(huge, statement):
    with pytest.raises((LimitError, StorageError), match=r" (\w?B|bytes)\b"):
        huge.run(statement)
