"""Faults that users of other array libraries have met. Each test holds the right value."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import Store, assert_matches, same_bits, tool
from tensordb import Error

both_layouts = pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])


def values(store, text):
    return store.query(text).tolist()


@both_layouts
def test_growing_does_not_bring_back_what_shrinking_cut(store, sparse):
    store.put("x", np.arange(1, 7), (4,), sparse)
    store.run("resize(x, 2); resize(x, 6)")
    assert values(store, "x") == [1, 2, 0, 0, 0, 0]


@both_layouts
def test_negative_zero_is_not_the_fill_value(store, sparse):
    store.put("x", [-0.0, -0.0, 0.0, 5], (2,), sparse)
    store.commit()
    assert np.signbit(store.query("x")).tolist() == [1, 1, 0, 0]
    assert values(store, "1 / x") == [-np.inf, -np.inf, np.inf, 0.2]


@both_layouts
def test_nan_payloads_survive_a_nan_fill(store, sparse):
    nans = np.array([0x7FC00000, 0x7FC00007], "u4").view("f4")
    store.put("given", nans)
    store.run(f"create('x', 2, float32, fill=nan, sparse={sparse}); x[:] = given")
    store.commit()
    assert same_bits(store.query("x"), nans)


@both_layouts
def test_an_empty_axis(store, sparse):
    store.run(f"create('x', (0, 3), sparse={sparse})")
    assert values(store, "sum(x, axis=0)") == [0, 0, 0]
    assert_matches(store.query("x.T @ x"), np.zeros((3, 3)))
    store.run("append(x, [[7, 8, 9]])")
    assert values(store, "x") == [[7, 8, 9]]


@both_layouts
@pytest.mark.parametrize(
    ("before", "statement", "after"),
    [
        ([1, 2, 3, 4], "x = x * 2 + 1", [3, 5, 7, 9]),
        ([2.0, 4.0], "x[...] = x - x * 0.25", [1.5, 3]),
        ([1, 2, 3, 4, 5, 6], "x[1:] = x[:-1]", [1, 1, 2, 3, 4, 5]),
        ([1, 2, 3, 4, 5, 6], "x[:] = x[::-1]", [6, 5, 4, 3, 2, 1]),
        ([1, 2, 0], "x[x] = x", [0, 1, 2]),
        ([[1, 2], [3, 4]], "x += x.T", [[2, 5], [5, 8]]),
    ],
)
@pytest.mark.parametrize("memory", [1, 0], ids=["streamed", "buffered"])
def test_a_target_that_is_also_an_operand(tmp_path, sparse, memory, before, statement, after):
    with Store(tmp_path / "t.tdb", memory=memory) as store:
        store.put("x", before, [2] * np.ndim(before), sparse)
        store.run(statement)
        assert values(store, "x") == after


APPENDER = """
import sys
from harness import Store
with Store(sys.argv[1]) as store:
    for _ in range(200):
        store.run(f"append(x, full(1024, {sys.argv[2]}))")
        store.commit()
"""


def test_two_processes_grow_one_store(tmp_path):
    path = tmp_path / "t.tdb"
    tool("exec", path, "create('x', (0, 1024))")
    writers = [
        subprocess.Popen([sys.executable, "-c", APPENDER, path, value], cwd=Path(__file__).parent)
        for value in "12"
    ]
    assert [writer.wait(120) for writer in writers] == [0, 0]
    with Store(path) as store:
        assert store.printed("x.shape") == "(400, 1024)"
        assert values(store, "sum(x)") == 614400


@both_layouts
def test_a_backward_slice_from_before_the_start_is_empty(store, sparse):
    store.put("v", np.arange(10, 15), (2,), sparse)
    store.run("v[-8::-2] = 0")
    assert values(store, "v") == [10, 11, 12, 13, 14]
    assert [values(store, f"v[{s}]") for s in ("-8::-2", "0::-1", "4:0:-3")] == [[], [10], [14, 11]]


@both_layouts
def test_an_integer_index_on_a_broadcast(store, sparse):
    store.put("p", np.arange(8).reshape(2, 2, 2), sparse=sparse)
    store.put("q", np.reshape([10, 20], (2, 1, 1)), sparse=sparse)
    assert values(store, "(p + q)[:, 1]") == [[12, 13], [26, 27]]
    assert values(store, "(p + q)[..., 0]") == [[10, 12], [24, 26]]


@both_layouts
def test_a_chunk_of_nothing_but_nan(store, sparse):
    store.put("x", [np.nan, np.nan, 3, -1], (2,), sparse)
    names = ("nanmax", "nanargmax", "nanmean", "argmax")
    assert [values(store, f"{name}(x)") for name in names] == [3, 2, 1, 0]
    assert np.isnan(store.query("max(x)"))
    assert values(store, "[count_nonzero(x > 0), count_nonzero(x != 3)]") == [1, 3]


@both_layouts
def test_sums_of_narrow_integers_do_not_wrap(store, sparse):
    store.put("x", np.array([[200, 100], [0, 7]], "u1"), sparse=sparse)
    store.put("yes", np.ones(256, bool), sparse=sparse)
    assert_matches(store.query("sum(x, axis=1)"), np.array([300, 7], "u8"))
    assert values(store, "mean(x, axis=1)") == [150, 3.5]
    assert values(store, "sum(yes)") == 256


@both_layouts
def test_a_float32_sum_does_not_stall(store, sparse):
    store.put("x", np.array([[2**24] * 2] + [[1, 1]] * 8, "f4"), sparse=sparse)
    for text in ("sum(x, axis=0)", "cumsum(x, axis=0)[-1]", "norm(x, 1, axis=0)"):
        assert_matches(store.query(text), np.full(2, 16777224, "f4"))


@both_layouts
def test_there_is_no_minimum_of_nothing(store, sparse):
    store.put("k", [4, 5, 6], sparse=sparse)
    with pytest.raises(Error, match="no min of nothing"):
        store.query("min(k[k > 9])")
    assert values(store, "[sum(k[k > 9]), min(k[k > 4])]") == [0, 5]


@both_layouts
def test_only_a_sparse_zero_cancels_nan(store, sparse):
    store.put("x", [[2.0, 0], [0, 3]], sparse=sparse)
    expected = [[2, np.nan], [0, 3 if sparse else np.nan]]
    assert_matches(store.query("x @ array([[1, nan], [0, 1]])"), expected)


@both_layouts
def test_integer_rules_are_not_those_of_c(store, sparse):
    store.put("x", [-7, 7, -8], sparse=sparse)
    store.put("y", [1, 2, 4], sparse=sparse)
    assert values(store, "[x % 4, x // 4]") == [[1, 3, 0], [-2, 1, -2]]
    assert values(store, "y ** -1.0") == [1, 0.5, 0.25]


def test_duplicate_coordinates_are_merged(store):
    store.run(
        "create('s', (2, 2), int64, sparse=True); add.at(s, ([0, 0, 1], [1, 1, 0]), [5, -3, 4])"
    )
    store.run("t = index_add(tosparse(zeros(4, int64)), [1, 1, 2], [5, -3, 4]).reshape(2, 2)")
    for name in "st":
        assert values(store, name) == [[0, 2], [4, 0]]
        assert values(store, f"[len(argwhere({name})), max({name}), sum(abs({name}))]") == [2, 4, 6]
