"""A handle shows writes. Everything made from one is a value, fixed when it is made."""

import copy
import itertools
import os
import pickle
import random
import shutil
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import random_values
import tensordb
from numpy.testing import assert_allclose, assert_array_equal

ROWS = np.arange(1, 25).reshape(8, 3)
SHUFFLES = {
    "Generator": lambda x: np.random.default_rng(1).shuffle(x),
    "RandomState": lambda x: np.random.RandomState(1).shuffle(x),
    "random": lambda x: random.Random(1).shuffle(x),
}


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("shuffle", SHUFFLES.values(), ids=SHUFFLES)
@pytest.mark.parametrize("sparse", [False, True])
def test_a_shuffle_moves_rows_as_it_moves_the_items_of_a_list(place, shuffle, sparse):
    for view in lambda x: x, lambda x: x[2:], lambda x: x[:, 1], lambda x: x.T:
        expected = ROWS.copy()
        shuffle(items := view(expected).tolist())
        view(expected)[:] = items
        place.store("a", ROWS, sparse=sparse)
        shuffle(view(place["a"]))
        assert_array_equal(place["a"], expected)


def test_swapping_rows_and_columns(place):
    a, b = place.store("a", ROWS), place.store("b", -ROWS)
    a[0], b[0], a[-1], b[-1] = a[-1], b[-1], a[0], b[0]
    place["a"][:, 0], place["a"][:, 2] = place["a"][:, 2], place["a"][:, 0]
    a[3], a[3] = a[3], a[3]
    rows = ROWS[[7, 1, 2, 3, 4, 5, 6, 0]]
    a[:], b[:] = b[:], a[:]
    assert_array_equal(a, -rows)
    assert_array_equal(b, rows[:, ::-1])


def test_swapping_whole_tensors(place):
    place.store("a", ROWS, dims=("y", "x"))
    place.store("b", [0.5], dims=["t"], sparse=True)
    place["a"], place["b"] = place["b"], place["a"]
    assert (place["a"].tolist(), place["a"].dims, place["a"].sparse) == ([0.5], ("t",), True)
    assert (place["b"].tolist(), place["b"].dims) == (ROWS.tolist(), ("y", "x"))


def test_cells_move_as_in_numpy(place):
    expected = ROWS.copy()
    for a in expected, place.store("a", ROWS):
        a[0, 0], a[0, 1], a[0, 2] = a[0, 2], a[0, 0], a[0, 1]
        a[1][0], a[2][np.int8(1)] = a[2][1], a[1][0]
        aside = a[7, 0]
        for row in range(7, 3, -1):
            a[row, 0] = a[row - 1, 0]
        a[3, 0] = aside
    assert_array_equal(place["a"], expected)


def test_cells_that_are_put_aside_keep_their_values(place):
    v = place.store("v", [1, 2, 3, 4, 5])
    amount = v[0]
    v[0] -= amount
    v[1] += amount
    last = v[-1]
    v[4] = v[0]
    v[0] = last
    assert v.tolist() == [5, 3, 3, 4, 0]
    for i in range(1, len(v)):
        key, j = v[i], i - 1
        while j >= 0 and v[j] > key:
            v[j + 1] = v[j]
            j -= 1
        v[j + 1] = key
    assert v.tolist() == [0, 3, 3, 4, 5]


def test_rows_swap_and_rotate_however_they_are_spelled(place):
    m = place.store("m", ROWS)
    m[0, :], m[2, :] = m[2], m[0]
    m[3], m[4], m[5] = m[4], m[5], m[3]
    assert_array_equal(m, ROWS[[2, 1, 0, 4, 5, 3, 6, 7]])


CHANGES = {
    "a cell": lambda place: place["a"].__setitem__((0, 0), 0),
    "everything": lambda place: place["a"].__imul__(0),
    "a script": lambda place: place.exec("b = a * 2; a[:] = b"),
    "the shape": lambda place: place.resize("a", (1, 1)),
    "the tensor": lambda place: place.store("a", 1.5),
    "the name": lambda place: place.rename("a", "b"),
    "the catalog": lambda place: place.__delitem__("a"),
    "the snapshot": lambda place: place.restore("empty"),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("sparse", [False, True])
def test_no_write_changes_a_value_or_makes_it_fail(place, change, sparse):
    place.snapshot("empty")
    a = place.store("a", ROWS - 1, sparse=sparse)
    a += 1
    makers = [
        lambda x: x[0],
        lambda x: x.T,
        lambda x: x.reshape(-1)[::2],
        lambda x: x + 1,
        lambda x: x[0].sum(),
        lambda x: x[[0]],
        lambda x: x[x > 5],
        copy.copy,
        copy.deepcopy,
    ]
    values, query, rows = [make(a) for make in makers], place.query("a * 2"), iter(a)
    change(place)
    place["later"] = place["later still"] = 0
    for make, value in zip(makers, values):
        assert_array_equal(value, make(ROWS))
        assert_array_equal(place.store("c", value), make(ROWS))
    assert_array_equal(query, ROWS * 2)
    assert [row.tolist() for row in rows] == ROWS.tolist()


def test_a_value_outlasts_other_threads_and_processes(db, python):
    v = db.store("v", ROWS)
    kept = v.copy()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(v.__setitem__, 0, 0).result()
        writer = python("""
            import tensordb
            with tensordb.open("test.tdb") as db:
                for _ in range(3):
                    db["v"] += 1
        """)
        assert writer.wait() == 0
        assert_array_equal(pool.submit(kept.compute).result(), ROWS)
    assert_array_equal(v[1:] - kept[1:], np.full((7, 3), 3))


@pytest.mark.parametrize("how", ["assign", "delete", "script", "renames", "import", "blocks"])
def test_a_handle_keeps_a_tensor_that_loses_its_name(place, how, tmp_path):
    np.save(tmp_path / "v.npy", np.zeros(2))
    old = place.store("v", ROWS, dims=("y", "x"), attrs={"units": "K"})
    row = old[0]
    {
        "assign": lambda: place.__setitem__("v", np.zeros(2)),
        "delete": lambda: (place.__delitem__("v"), place.create("v", 2)),
        "script": lambda: place.exec("b = 1; del b, v; `v` = zeros(2)"),
        "renames": lambda: place.exec("rechunk(v, (1, 1)); rename(v, 'w'); del w; v = zeros(2)"),
        "import": lambda: place.import_file(tmp_path / "v.npy", if_exists="replace"),
        "blocks": lambda: place.store("v", np.zeros(2), fill=1),
    }[how]()
    for target in old, row:
        with pytest.raises(tensordb.InvalidError, match="replaced or deleted"):
            target[0] = 1
    assert (place["v"].tolist(), old.name, old.attrs) == ([0, 0], None, {"units": "K"})
    place["v"] = old
    assert (place["v"].tolist(), place["v"].dims) == (ROWS.tolist(), ("y", "x"))


def test_a_handle_follows_a_rename_and_survives_a_failed_or_aborted_replacement(db):
    a = db.store("a", [1, 2])
    with pytest.raises(tensordb.RangeError):
        db.store("a", [300], dtype="u1")
    with pytest.raises(ZeroDivisionError), db.write() as tx:
        tx["a"] = [0]
        raise ZeroDivisionError
    db.rename("a", "b")
    a[0] = 5
    assert (a.name, db["b"].tolist()) == ("b", [5, 2])
    with tensordb.open(db.path) as other:
        other["b"] = [7]
    assert a.tolist() == [7]
    with db.write() as tx:
        tx["b"] = [8]
        assert a.name == "b"
    assert (a.name, a.tolist()) == (None, [7])


def test_a_view_writes_to_the_store_and_then_shows_it(place):
    expected = ROWS.copy()
    for a in expected, place.store("a", ROWS):
        a[0][1] = 5
        a[1][2] += 5
        turned = a.T[::-1]
        turned[0, 3] = -1
        turned[1] *= 2
        turned += 1
    assert_array_equal(place["a"], expected)
    assert_array_equal(turned, expected.T[::-1])
    place["a"][0] = 0
    with pytest.raises(IndexError):
        turned[99] = 1
    assert_array_equal(turned, expected.T[::-1])


def test_a_view_keeps_its_cells_when_the_tensor_grows(place):
    a = place.store("a", ROWS)
    last = a[-1]
    a.append([0, 0, 0])
    last[:] = 9
    assert a[-2:].tolist() == [[9, 9, 9], [0, 0, 0]]
    a.resize((2, 3))
    with pytest.raises(tensordb.StaleError, match="take the view again"):
        last[:] = 1


def test_an_operator_changes_a_computed_value_in_place(place):
    alias = x = place.store("a", ROWS) + 1
    part = x[0]
    x *= 2
    assert_array_equal(alias, (ROWS + 1) * 2)
    assert_array_equal(part, ROWS[0] + 1)
    assert_array_equal(place["a"], ROWS)


@pytest.mark.parametrize("key", [0, np.s_[:1], [0]])
def test_an_update_in_separate_statements_stores_the_value_that_it_has(db, key):
    v = db.store("v", [1, 2])
    with tensordb.open(db.path) as other:
        part = v[key]
        part += 1
        other["v"][0] = 100
        v[key] = part
        assert v.tolist() == [2, 2]

        def interfere():
            other["v"][0] += 10
            return 1

        v[key] += interfere()
        assert v.tolist() == [13, 2]


def test_a_snapshot_holds_the_writes_before_it(db):
    db["w"] = [1]
    with db.write() as tx:
        tx["w"] = [2]
        tx["w"][0] += 1
        tx.snapshot("s")
        tx["w"][0] = 4
    assert db.query('[at(w, "s"), w]').tolist() == [[3], [4]]


def test_a_value_outlasts_the_snapshot_that_it_reads(db):
    db["a"] = [1]
    db.snapshot("last")
    values = db.query('at(a, "last") * 1'), db["a"].at("last")
    db["a"][0] = 2
    db.delete_snapshot("last")
    for _ in range(2):
        assert [db.store("b", value).item() for value in values] == [1, 1]
        if not db.snapshots():
            db.snapshot("last")


def test_a_pickled_value_is_read_for_as_long_as_any_copy_lives(db):
    pickled = pickle.dumps(value := db.store("a", ROWS)[1:] * 2)
    db["a"][:] = db["a"][:] = 0
    twin = pickle.loads(pickled)
    del value
    db["a"][:] = db["a"][:] = 1
    assert_array_equal(twin, ROWS[1:] * 2)
    del twin
    with pytest.raises(tensordb.StaleError, match="'a' has changed"):
        pickle.loads(pickled).compute()


def test_values_do_not_keep_a_closed_store_open(db):
    kept = db.store("a", ROWS) + 1
    db.close()
    tensordb.compact(db.path)
    with pytest.raises(tensordb.MisuseError, match="closed"):
        kept.compute()


def test_a_write_under_a_vast_value_stores_only_its_own_chunk(place):
    a = place.create("a", (10**7, 10**7), fill=1)
    a[0, 0] = 2
    whole, doubled = a.copy(), a * 2
    a[0, 0] = 3
    place["a"] = ROWS
    assert (whole[0, 0], doubled[0, 0], a[0, 0]) == (2, 4, 3)


def test_writing_rows_while_iterating_takes_the_space_of_the_data(db):
    values = np.random.default_rng(0).random((300, 500))
    db["a"] = values
    db.create("b", values.shape)
    for i, row in enumerate(db["a"]):
        db["b"][i] = row
    assert_array_equal(db["b"], values)
    assert db.info().bytes < 3.5 * values.nbytes


def test_a_reader_outlasts_a_copy_of_its_folder(db, python, tmp_path_factory):
    db["a"] = np.arange(1, 101)
    with db.read() as tx:
        shutil.copytree(db.path.removesuffix("test.tdb"), tmp_path_factory.mktemp("copy") / "copy")
        writer = python("""
            import tensordb
            with tensordb.open("test.tdb") as db:
                for _ in range(5):
                    db["a"] = db["a"] * 0
        """)
        assert writer.wait() == 0
        assert tx["a"].sum() == 5050


SAME_PROCESS_NUMBER = """
import os, sys, tensordb
with tensordb.open(sys.argv[1]) as db, db.read() as tx:
    print(os.getpid(), flush=True)
    input()
    for _ in range(3):
        db["a"] += 1
    print(int(tx["a"].sum()), flush=True)
"""


@pytest.mark.plain_only
def test_two_containers_with_the_same_process_number_share_a_store(db, monkeypatch):
    contained = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
    if not shutil.which("unshare") or subprocess.run([*contained, "true"]).returncode:
        pytest.skip("process namespaces cannot be made here")
    monkeypatch.setenv("PYTHONPATH", tensordb.__path__[0].removesuffix("tensordb"))
    db["a"] = np.arange(1, 101)
    command = [*contained, sys.executable, "-c", SAME_PROCESS_NUMBER, db.path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as two:
        assert one.stdout.readline() == two.stdout.readline() == "1\n"
        assert one.communicate("\n")[0] == two.communicate("\n")[0] == "5050\n"
    assert db["a"][0] == 7


@pytest.mark.parametrize("checkpoints", [False, True])
def test_an_iteration_of_many_steps_with_a_test_for_convergence(place, checkpoints):
    matrix = np.random.default_rng(0).random((20, 20))
    expected, x = np.ones(20), place.call("ones", 20)
    place["m"] = matrix
    for step in range(600):
        old, x = x, place["m"] @ x + np.full(20, step % 2)
        x /= np.linalg.norm(x)
        assert float(np.linalg.norm(x - old)) > 0
        if checkpoints and step % 7 == 0:
            place["x"] = x
        expected = matrix @ expected + step % 2
        expected /= np.linalg.norm(expected)
    assert_allclose(x, expected)


def test_random_programs_match_a_dict_of_arrays(tmp_path):
    random_values.run(range(150), tmp_path)


def test_an_operator_writes_once_though_it_changes_its_own_key(place):
    a = place.store("a", [2, 0, 0, 0])
    a[: a[0]] += 1
    assert a.tolist() == [3, 1, 0, 0]


def test_a_cell_is_kept_whatever_replaces_it(place):
    expected = np.arange(1, 7)
    for v in expected, place.store("v", expected):
        v[0], v[1] = -v[1], v[0]
        v[2], v[3], v[4] = 9, 8, v[2]
    assert_array_equal(place["v"], expected)


def test_a_copy_outlasts_writes_to_its_source(place):
    expected = ROWS.copy()
    for a in expected, place.store("a", ROWS):
        first, whole = a[0].copy(), np.copy(a)
        a[0] = a[1]
        a[1] = first
        a[2:] *= 2
        a[7] = whole[3]
    assert_array_equal(place["a"], expected)


@pytest.mark.parametrize("sparse", [False, True])
def test_an_integer_from_a_tensor_gives_a_view_as_a_numpy_scalar_does(place, sparse):
    def run(m, order, one):
        first, best = m[order[0]], m[order.argmax()]
        column = m.T[one if isinstance(one, tensordb.Tensor) else one[()], 1:]
        order[:] = one[()] = 0
        first *= 2
        best[1] = 0
        column += 100
        cell, picked = m[order[0], 0], m[order[:1]]
        cell += 1
        picked += 1
        return column, cell, picked

    expected = ROWS.copy()
    m = place.store("m", ROWS, sparse=sparse)
    results = run(m, place.store("order", [4, 2, 7]), place.store("one", 1))
    for result, right in zip(results, run(expected, np.array([4, 2, 7]), np.array(1))):
        assert_array_equal(result, right)
    assert_array_equal(m, expected)


def test_out_takes_a_mask_and_refuses_a_result_of_another_shape(place):
    def run(x):
        np.divide(12, x, out=x, where=x != 0)
        np.add(x[0], 1, out=x[1:], where=[True, False, True])
        np.sqrt(np.arange(3), out=x, where=x > 5)
        np.negative(x[0, 1], out=x[0])
        for reduce in np.sum, np.add.reduce:
            with pytest.raises(ValueError):
                reduce(x, axis=0, out=x)
        return x

    assert_array_equal(run(place.store("x", ROWS - 1.0)), run(ROWS - 1.0))


def test_an_operator_does_not_keep_every_earlier_operand(place):
    v = place.store("v", [1, 2, 3])
    total = v * 0
    first = weakref.ref(total)
    for _ in range(3):
        term = v * 1
        term += total
        total = term
    assert first() is None
    assert total.tolist() == [3, 6, 9]


def test_a_long_chain_of_large_values_can_be_pickled(db):
    x = db.create("x", 1 << 20, "int64").copy()
    for _ in range(400):
        x += 1
    assert pickle.loads(pickle.dumps(x + x))[5] == 800


@pytest.mark.parametrize(
    "read", [np.asarray, copy.copy, lambda x: x[1], lambda x: x[:1], lambda x: x + 0]
)
def test_a_handle_keeps_its_tensor_when_another_thread_replaces_it_during_a_read(db, read):
    """The replacement comes at each call of the read in turn."""

    def replace_in_time(frame, event, argument):
        if event in ("call", "c_return") and next(calls) == moment:
            pool.submit(db.store, "v", [7, 8]).result()

    with ThreadPoolExecutor(1) as pool:
        for moment in itertools.count():
            v, calls = db.store("v", [1, 2]), itertools.count()
            sys.setprofile(replace_in_time)
            try:
                result = read(v)
            finally:
                sys.setprofile(None)
            assert_array_equal(result, read(np.array([1, 2])))
            if next(calls) <= moment:
                break


def test_a_handle_keeps_its_name_if_the_commit_fails(db):
    v = db.store("v", [1, 2])
    with pytest.raises(tensordb.Error), db.write() as tx:
        tx["v"] = [7, 8]
        os.remove(db.path)
    assert v is db["v"]
    assert (v.name, v.tolist()) == ("v", [1, 2])


def test_a_running_total_does_not_keep_every_version_of_its_transaction(db):
    values = np.random.default_rng(0).random((400, 20))
    with tensordb.open(db.path, memory=1 << 20) as tight, tight.write() as tx:
        a = tx.store("a", values, dims=("y", "x"))
        total = a[0] * 0
        for i in range(len(a)):
            a[i] *= 2
            total += a[i]
        assert_allclose(total, 2 * values.sum(axis=0))
        assert total.dims == ("x",)
    assert db.info().bytes < 100 * values.nbytes


def test_versions_that_a_transaction_is_done_with_stay_out_of_the_file(db):
    values = np.random.default_rng(0).random((400, 20))
    with db.write() as tx:
        a, recent = tx.store("a", values), []
        for i in range(len(a)):
            recent = [*recent[-2:], a[i]]
            a[i] *= 2
    assert_array_equal(db["a"], 2 * values)
    assert db.info().bytes < 2 * values.nbytes


def test_an_operand_that_was_copied_from_a_memmap_is_fixed_like_any_array(place, tmp_path):
    array = np.memmap(tmp_path / "zeros", "int32", "w+", shape=3).astype("int64")
    value = place.store("v", [1, 2, 3]) + array
    array[:] = 7
    assert value.tolist() == [1, 2, 3]


@pytest.mark.parametrize("suffix", ["nc", "h5", "zarr", "safetensors", "csv"])
def test_a_fixed_value_is_exported_with_the_attributes_that_a_handle_has(db, tmp_path, suffix):
    def attributes(value, name):
        tx.export(tmp_path / f"{name}.{suffix}", {"g/a": value})
        with tensordb.open(tmp_path / f"{name}.tdb") as other:
            other.import_file(tmp_path / f"{name}.{suffix}")
            own = [dict(x.attrs) for x in other.values()]
            return own, dict(other.attrs), dict(other.group_attrs("g"))

    db.store("g/a", np.eye(2), dims=["y", "x"], attrs={"columns": ["p", "q"]})
    db.attrs["title"] = "whole"
    db.group_attrs("g")["title"] = "part"
    earlier = db["g/a"].copy()
    with db.write() as tx:
        expected = attributes(tx["g/a"], "handle")
        assert ("'p'" if suffix == "csv" else "whole") in repr(expected)
        fixed = tx["g/a"].copy()
        assert attributes(fixed, "fixed") == expected
        tx["g/a"].attrs["columns"] = ["r", "s"]
        assert attributes(fixed, "changed") == expected
        assert attributes(earlier, "earlier") == expected
