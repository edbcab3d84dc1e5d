"""Sparse tensors: products, writes, and shapes far too large to be dense."""

import numpy as np
import pytest
import scipy.sparse
from harness import DTYPES, Store, assert_matches
from tensordb import Error, LimitError, RangeError


def scattered(rng, shape, dtype=np.float64, density=0.15):
    values = rng.integers(1, 4, shape) * (rng.random(shape) < density)
    return (values * (1 + 2j) if np.dtype(dtype).kind == "c" else values).astype(dtype)


@pytest.mark.parametrize("memory", [2000, 0])
@pytest.mark.parametrize("layouts", ["ss", "sd", "ds"])
@pytest.mark.parametrize(
    "shapes",
    [
        ((40, 30), (30, 50)),
        ((40, 30), (30,)),
        ((30,), (30, 20)),
        ((30,), (30,)),
        ((3, 1, 8, 9), (2, 9, 7)),
        ((5, 0), (0, 4)),
    ],
)
def test_products_agree_with_numpy(tmp_path, shapes, layouts, memory):
    rng = np.random.default_rng(1)
    with Store(tmp_path / "s.tdb", memory=memory) as store:
        for dtype in DTYPES[:: 1 if shapes[1] == (30, 50) else 4]:
            a, b = (scattered(rng, shape, dtype) for shape in shapes)
            store.put("a", a, sparse=layouts[0] == "s")
            store.put("b", b, sparse=layouts[1] == "s")
            exact = np.matmul(a.astype(complex), b.astype(complex))
            expected = (exact if dtype.kind == "c" else exact.real).astype(dtype)
            assert_matches(store.query("a @ b"), expected)
            assert store.is_sparse("a @ b") == (layouts == "ss" and expected.ndim > 0)
            if expected.ndim > 1:
                assert_matches(store.query("(a @ b)[..., ::-2, 1:]"), expected[..., ::-2, 1:])


@pytest.mark.parametrize("memory", [2000, 0])
@pytest.mark.parametrize("dtype", ["i2", "f4", "c16"])
def test_a_nearly_full_right_factor(tmp_path, memory, dtype):
    rng = np.random.default_rng(1)
    a, b = scattered(rng, (2, 40, 30), dtype), scattered(rng, (2, 30, 21), dtype, density=0.9)
    with Store(tmp_path / "s.tdb", memory=memory) as store:
        store.put("a", a, sparse=True)
        store.put("b", b, sparse=True)
        for text in "a @ b", "(a @ b[0])[:, ::-2, 3:]", "a[1] @ b[0, :, 0]":
            assert_matches(store.query(text), eval(text))


def test_the_zeros_of_a_nearly_full_factor_stay_zero(store):
    store.put("a", [[np.inf, 0], [0, 2]], sparse=True)
    store.put("b", [[1, 0], [3, np.nan]], sparse=True)
    assert_matches(store.query("a @ b"), np.array([[np.inf, 0], [6, np.nan]]))
    assert_matches(store.query("a[1:] @ b"), np.array([[6, np.nan]]))


def test_a_nonzero_fill_is_not_multiplied_as_zero(store):
    a = scattered(np.random.default_rng(2), (6, 6))
    store.put("a", a, sparse=True)
    assert_matches(store.query("(a + 1) @ a"), (a + 1) @ a)


def test_zeros_stay_zero_against_nan_and_empty_rows(store):
    x = np.array([[0, 2, 0], [0, 0, 0], [1, 0, 3]], np.float32)
    store.put("x", x, sparse=True)
    cases = {
        "x * nan": np.where(x == 0, 0, np.nan),
        "(x - x) * full(3, inf, float32)": np.zeros((3, 3)),
        "x / sum(x, axis=1, keepdims=True)": [[0, 1, 0], [0, 0, 0], [0.25, 0, 0.75]],
        "x / 0": np.where(x == 0, 0, np.inf),
        "x / x": np.where(x == 0, np.nan, 1),
    }
    for text, expected in cases.items():
        assert store.is_sparse(text), text
        assert_matches(store.query(text), np.array(expected, np.float32))
    assert not store.is_sparse("x - mean(x, axis=0)")


@pytest.fixture
def huge(store):
    """A matrix of 10^18 cells, and its twin in SciPy with the unused indices left out."""
    rng = np.random.default_rng(3)
    used = np.sort(rng.choice(10**9 - 1, 300, replace=False)) + 1
    small = scipy.sparse.random_array((300, 300), density=1000 / 300**2, rng=rng).tocoo()
    store.run('create("s", shape=(10**9, 10**9), sparse=True)')
    entries = zip(used[small.row], used[small.col], small.data.tolist())
    store.run("\n".join(f"s[{i}, {j}] = {value!r}" for i, j, value in entries))
    return used, small.toarray()


def test_work_follows_the_entries(store, huge):
    used, small = huge
    row, column = np.unravel_index(small.argmax(), small.shape)
    assert store.query("argmax(s)") == used[row] * 10**9 + used[column]
    assert store.query("argmin(s)") == 0
    assert store.query(f"max(s, axis=0)[{used[column]}]") == small.max()
    assert store.query(f"argmax(s, axis=0)[{used[column]}]") == used[row]
    assert store.query("count_nonzero(s + s.T)") == np.count_nonzero(small + small.T)
    assert store.query("count_nonzero(s == 0)") == 10**18 - 1000
    for text, expected in {
        "sum(cos(s) - 1)": np.sum(np.cos(small) - 1),
        "sum(max(s, axis=0))": small.max(axis=0).sum(),
        "sum(square(s @ s))": np.square(small @ small).sum(),
        "mean(s)": small.sum() / 1e18,
        "sum(s / sum(s, axis=0))": np.count_nonzero(small.sum(axis=0)),
        "sum(s * arange(10**9)[:, None])": np.sum(small * used[:, None]),
        "sum(s.reshape(10**6, -1)[::-1])": small.sum(),
        "sum(where(arange(10**9) % 2, s, 0))": small[:, used % 2 == 1].sum(),
        "sum(where(max(s, axis=0) > 0.9, 0, s))": small[:, small.max(axis=0) <= 0.9].sum(),
        "min(s - mean(s))": -small.sum() / 1e18,
    }.items():
        assert store.query(text) == pytest.approx(expected, rel=1e-12), text


def test_a_mask_that_keeps_the_unstored_cells_costs_its_entries(store, huge):
    used, small = huge
    assert store.query("len(s[s < 0.5])") == 10**18 - np.count_nonzero(small >= 0.5)
    assert store.query("sum(s[s < 0.5])") == pytest.approx(small[small < 0.5].sum())
    light = small.sum(axis=1) < 2
    row = np.flatnonzero(light & small.any(axis=1))[-1]
    moved = used[row] - np.count_nonzero(~light[:row])
    assert store.query(f"max(s[sum(s, axis=1) < 2][{moved}])") == small[row].max()


@pytest.mark.parametrize("statement", ["d = todense(s)", "d = s + arange(10**9)", "s[:] = 1"])
def test_nothing_turns_dense_silently(store, huge, statement):
    with pytest.raises(LimitError, match=r"\(1000000000, 1000000000\).*8 EB"):
        store.run(statement)
    assert store.query("count_nonzero(s)") == 1000


def test_a_write_that_would_flood_a_sparse_tensor_is_refused_at_once(store):
    store.run('create("s", shape=(10**6, 10**6), sparse=True); s[1, 2] = 3; s *= 2')
    with pytest.raises(Error, match="8 TB"):
        store.run("s += 1")
    store.run("s = s + 1")
    assert store.query("sum(s)") == 10**12 + 6


def test_cells_beyond_2_to_the_64(store):
    store.run("""
        create("t", shape=(2**62, 2**62, 3), dtype=int8, sparse=True)
        t[-1, 5, 2] = 7; t[5, -1, 0] = 2; t[0, 0] = [1, 0, 1]
        u = transpose(t, (1, 0, 2))
    """)
    assert store.query("u[5, -1]").tolist() == [0, 0, 7]
    assert store.query("sum(t + u, axis=(0, 1))").tolist() == [6, 0, 16]
    assert store.query("(t[..., 2] @ t[..., 0])[-1, -1]") == 14
    assert store.query("t.reshape(2**61, 2**62, 6)[-1, 2**61 + 2, 5]") == 7
    for text in ("argmax(t)", "count_nonzero(t == 0)", "t.size"):
        with pytest.raises(Error, match="int64"):
            store.query(text)


@pytest.mark.parametrize("fill", [0, 2])
def test_random_writes_keep_pages_right(tmp_path, fill):
    rng = np.random.default_rng(4)
    model = np.where(rng.random((60, 50)) < 0.3, rng.integers(0, 5, (60, 50)), fill)
    with Store(tmp_path / "s.tdb", memory=8192) as store:
        store.put("s", model, sparse=True, fill=fill)
        for _ in range(150):
            (top, bottom), (left, right) = (np.sort(rng.integers(0, n + 1, 2)) for n in model.shape)
            step, kind = int(rng.choice([1, 1, 2, 7])), rng.integers(4)
            target = model[top:bottom:step, left:right]
            if kind == 3:
                shape = tuple(int(n + rng.integers(-4, 6)) for n in model.shape)
                store.run(f"resize(s, {shape})")
                model = np.pad(model, (0, 5), constant_values=fill)[: shape[0], : shape[1]]
            else:
                density = [0, 0.1, 0.9][kind]
                target[...] = np.where(rng.random(target.shape) < density, 9, fill)
                store.put("v", target, sparse=rng.random() < 0.5, fill=rng.choice([fill, 9]))
                store.run(f"s[{top}:{bottom}:{step}, {left}:{right}] = v")
            if rng.random() < 0.3:
                store.commit()
                assert_matches(store.query("s"), model)
        assert_matches(store.query("s"), model)


def test_results_do_not_depend_on_the_number_of_threads(tmp_path):
    rng = np.random.default_rng(5)
    values = rng.normal(size=(300, 400)) * (rng.random((300, 400)) < 0.2)
    answers = set()
    for threads in (1, 2, 5):
        with Store(tmp_path / f"{threads}.tdb", threads=threads, memory=1 << 18) as store:
            store.put("s", values, sparse=True)
            store.put("d", values, chunks=(16, 32))
            texts = ["sum(sin(s.T))", "var(s, axis=0)", "sum(sin(d))", "var(d, axis=0)"]
            answers.add(b"".join(store.query(text).tobytes() for text in texts))
    assert len(answers) == 1


@pytest.mark.parametrize(
    "divisor",
    [
        "sum(x, axis=1, keepdims=True)",
        "sum(x, axis=1)[:, None]",
        "norm(x, axis=1, keepdims=True)",
        "x[:, 0, None]",
    ],
)
def test_empty_rows_of_one_column_stay_zero(store, divisor):
    store.put("x", np.array([[2.0], [0.0]]), sparse=True)
    assert_matches(store.query(f"x / {divisor}"), np.array([[1.0], [0.0]]))
    assert_matches(store.query("x / x"), np.array([[1.0], [np.nan]]))


@pytest.mark.parametrize("name", ["var", "nanvar"])
@pytest.mark.parametrize(("dtype", "mean"), [("f4", 1e6), ("f8", 1e9)])
@pytest.mark.parametrize("density", [1, 0.3, 0.01])
def test_variances_of_many_outputs(store, name, dtype, mean, density):
    """The mean dwarfs the spread. In short rows, neighbouring entries may share a column."""
    rng = np.random.default_rng(2)
    shape = (int(60 / density**0.8), 603)
    x = (rng.normal(mean, 1, shape) * (rng.random(shape) < density)).astype(dtype)
    x[:, 7] = rng.normal(mean, 1, len(x))
    x[rng.integers(len(x), size=40), rng.integers(10, 603, size=40)] = np.nan
    store.put("x", x, sparse=True)
    fold, wide = getattr(np, name), x.astype("f8")
    for text, expected in {
        f"{name}(x, axis=0)": fold(wide, axis=0),
        f"{name}(x.reshape(-1, 3, 201)[:, :, None], axis=0).reshape(-1)": fold(wide, axis=0),
        f"x.groupby(arange({len(x)}) % 2).{name}()": [fold(wide[g::2], axis=0) for g in (0, 1)],
    }.items():
        np.testing.assert_allclose(store.query(text), expected, rtol=1e-6, err_msg=text)


def test_one_broadcast_cell_keeps_the_layout(store):
    x = np.array([[3, 0], [0, 5]], "f4")
    store.put("x", x, sparse=True)
    store.put("one", x[0, :1], sparse=True)
    store.put("d", x)
    for text in "broadcast_to(one, (2, 2)).astype(int8)", "x + x[:1, :1]", "x - d[1:, 1:]":
        assert store.is_sparse(text), text
        assert_matches(store.query(text), eval(text, vars(np), {"x": x, "d": x, "one": x[0, :1]}))


def test_an_operation_on_a_broadcast_does_not_repeat_its_entries(store):
    store.run('create("v", (10**9,), int64, sparse=True); v[3] = -1')
    assert store.query("(broadcast_to(v, (10**9, 10**9)) + 1)[5, :5]").tolist() == [1, 1, 1, 0, 1]
    assert store.query("sum(broadcast_to(v, (10**9, 10**9)) * 2 * v[:, None])") == 2
    store.run("f = zeros(2, float32); f[:] = broadcast_to(v[3:4], 2)")
    assert store.query("f").tolist() == [-1, -1]


def test_a_fill_value_must_fit_only_if_a_cell_has_it(store):
    store.run("s = tosparse([301, 302]); k = zeros(2, uint8); k[:] = s - min(s)")
    assert store.query("k").tolist() == [0, 1]
    with pytest.raises(RangeError, match=r"-302"):
        store.run("s[0] = 0; k[:] = s - max(s)")


def test_joining_follows_the_larger_share(store):
    store.run('create("v", (10**15,), sparse=True); v[3] = 2')
    for other, total in {"[1, 2]": 5, "-v": 0, "zeros(10**15)": 2, "v[:9] + 1": 13}.items():
        assert store.query(f"sum(concatenate([v, {other}]))") == total
    assert store.query("concatenate([[1, 2], v])[:7]").tolist() == [1, 2, 0, 0, 0, 2, 0]
    assert not store.is_sparse("concatenate([v[:4], ones(4)])")
    assert store.query("sum(tosparse(-v))") == -2


def test_a_product_with_a_long_vector_costs_its_entries(store):
    store.run('create("s", (10**11, 10**11), sparse=True); s[7, 9] = 2; s[7, 10**10] = 1')
    for text in "(s @ arange(10**11))[7]", "s[7] @ arange(10**11)":
        assert store.query(text) == 2 * 9 + 10**10


def test_an_outer_product_costs_its_entries(store):
    store.run('create("v", (10**12,), sparse=True); v[3] = 2; v[10**11] = 5')
    assert store.query("sum(outer(v, v))") == (2 + 5) ** 2
    assert store.query('einsum("i,j->ij", v, v)[3, 10**11]') == 2 * 5


@pytest.mark.parametrize("k", [1, 2, 5])
def test_a_dense_factor_may_lie_in_memory_with_gaps(store, k):
    rng = np.random.default_rng(3)
    s, scores = scattered(rng, (4, 30), np.int64, 0.5), rng.random((30, 6))
    store.put("s", s, sparse=True)
    store.put("scores", scores)
    assert_matches(store.query(f"s @ argtopk(scores, {k}, 1)"), s @ np.argsort(-scores, 1)[:, :k])
