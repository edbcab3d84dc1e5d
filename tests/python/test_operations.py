"""Each function of the language beside its NumPy spelling, on dense, sparse and mixed operands."""

import re

import numpy as np
import oracle
import pytest
import scipy.special
import scipy.stats
from harness import ROOT, Store, assert_matches
from reference import signatures
from tensordb import BoundsError, DTypeError, Error, InvalidError, RangeError, ShapeError
from test_elementwise import EXACT, ROUNDED

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def make_operands():
    generator = np.random.default_rng(5)

    def halves(*shape):
        return generator.integers(-6, 7, shape) * (generator.random(shape) < 0.6) / 2

    a, b, t = halves(7, 9), halves(7, 9), halves(4, 7, 9)
    n = np.where(generator.random(a.shape) < 0.3, np.nan, a)
    n[0] = n[:, 0] = 1
    return {
        "a": a,
        "b": b,
        "t": t,
        "n": n,
        "f": halves(7, 9).astype("f4"),
        "c": a + 1j * b,
        "k": (a * 2).astype("i2"),
        "v": halves(9),
        "w": generator.uniform(1, 2, 9),
        "q": halves(9, 9),
        "i": np.array([3, 0, -1, 3, 5, 3]),
        "j": generator.integers(0, 9, (7, 4)),
    }


def added(x, index, source):
    result = x.copy()
    np.add.at(result, index, source)
    return result


OPERANDS = make_operands()
NUMPY = {
    **vars(np),
    "special": scipy.special,
    "norm": np.linalg.norm,
    "added": added,
    "argtopk": oracle.argtopk,
    "rankdata": scipy.stats.rankdata,
}

REDUCTIONS = "sum prod mean var std min max argmin argmax".split()

# Our spelling, then NumPy's if it differs, then the size of each cell's terms if they cancel.
CASES = [
    *(
        f"{prefix}{name}({x}, axis={axis}, keepdims={axis == 0})"
        for name in REDUCTIONS
        for prefix, x in (("", "a"), ("nan", "n"))
        for axis in (None, 0, -1)
    ),
    *(f"{name}(a, axis={axis})" for name in ("any", "all", "count_nonzero") for axis in (None, 1)),
    *"""
    sum(t, axis=(0, 2))
    sum(k, dtype=int8)
    mean(f, axis=0, dtype=float64)
    var(c, axis=1, ddof=1)
    nanstd(n, axis=0, ddof=1)
    max(n, axis=1)
    argmin(n, axis=1)
    average(a)
    average(a, 1, w)
    average(k, weights=abs(k))
    average(t, axis=(2, 1), weights=abs(a.T), keepdims=True)
    average(f, axis=0, weights=f * f + 1)
    nanaverage(n, axis=0) | nanmean(n, axis=0)
    nanaverage(n, 1, w) | nansum(n * w, 1) / sum(~isnan(n) * w, 1)
    nanaverage(n[1:, 1:] + nan, 1, w[1:]) | full(6, nan)
    norm(t)
    norm(f, axis=1, keepdims=True)
    norm(c, 1, 0)
    norm(k, inf, 1)
    norm(v, -inf)
    norm(v, 0)
    norm(v, 3)
    norm(a, 'fro')
    norm(a, 1)
    vector_norm(t, (0, 2), True, 1) | linalg.vector_norm(t, axis=(0, 2), keepdims=True, ord=1)
    norm(t, -inf, (2, 0))
    cumsum(a)
    cumsum(k, 0)
    cumsum(c, 1)
    cumsum(t, 1, float32)
    cumsum(a > 0, 1)[:, ::-2]
    sort(n, 0)
    argsort(k, 1, stable=True)
    median(t, (0, 2))
    nanmedian(n, 1)
    quantile(a, [0.25, 1], 0)
    nanquantile(n, 0.5, 0, method="higher")
    percentile(k, 30)
    nanpercentile(n, [75], 1, keepdims=True)
    rankdata(a, axis=0)
    searchsorted(sort(v), a, side="right")
    digitize(a, [2, 0, -1])
    unique(n)
    isin(a, v)
    argtopk(n, 4, 1)
    argtopk(k, 7, 0)
    argtopk(a, 3, None) | argtopk(a.ravel(), 3, 0)
    topk(t, 2) | -sort(-t)[..., :2]
    array([[1, 2.5], [3, 4]])
    array([1, 2], dtype=uint8)
    array([a[0], b[1]])
    zeros((2, 3), int8)
    ones(4)
    full((2, 2), 7)
    zeros_like(f)
    ones_like(k)
    full_like(a, 3, int16)
    arange(5)
    arange(1, 2, 0.3)
    arange(9, 0, -4, dtype=uint8)
    arange(-3, 3, 0.7, dtype=int64)
    sum(a[0, 1], axis=0) + cumsum(a[0, 1], -1)
    arange(2**63 + 1, 2**63 + 4, dtype=uint64)
    linspace(0, 1, 7)
    linspace(v, a[:, :1], 4) | linspace(v, a[:, :1], 4) | linspace(abs(v), abs(a[:, :1]), 4)
    linspace(0, [1, 2], 1, endpoint=False)
    linspace(-3, 9, 5, endpoint=False, dtype=int32)
    eye(3)
    eye(3, 5, 1, int8)
    narrow(t, 1, 2, 3) | t[:, 2:5]
    reshape(t, (-1, 6))
    t.reshape(2, 2, 63)
    flatten(t.T) | t.T.ravel()
    squeeze(t[:1, :, 3:4])
    expand_dims(a, (0, 2))
    unsqueeze(a, -1) | a[..., None]
    transpose(t, (1, 2, 0))
    t.permute(2, 0, 1) | t.transpose(2, 0, 1)
    swapaxes(t, 0, -1)
    moveaxis(t, 0, 2)
    flip(t, (0, 2))
    broadcast_to(v, (3, 2, 9))
    diagonal(a)
    diagonal(t, -2, 2, 1)
    diagonal(a, 20)
    trace(t, 1, 1, 2)
    concatenate([a, f, k], axis=1)
    concatenate([a, v], axis=None)
    stack([a, b], axis=-1)
    tile(a, (2, 1, 3))
    astype(a, int8)
    copy(a)
    todense(a) | a
    tosparse(a) | a
    tosparse(n, fill=nan) | n
    t[1, ::-2, None, ...]
    a[i]
    a[:, j]
    a[i, i]
    a[i[:, None], i]
    a[[0, 6]][:, [8, 8, 1]]
    t[[0, 3], :, [1, 2]]
    t[0, :, i]
    t[:, i, 2]
    t[:, a > 0]
    t[[True, False, True, True], 1:]
    a[a > b]
    a[a == 0]
    a[a > 99]
    a[a < 99]
    t[:, a < 1][::-1, 2:]
    t[1, :, v < 1]
    take(a, a > 0, 1)
    a[nonzero(b)]
    a[True]
    a[[]]
    take(a, [5, 62, -1])
    take(t, j, axis=2)
    take(a, 3, axis=0)
    take_along_axis(a, j, 1)
    take_along_axis(a, j[:1, :1] % 7, 0)
    index_add(a, i, b[:6], 0) | added(a, i, b[:6])
    index_add(t, i, 1, 2)[::-1, 2, 1::2] | added(t, (..., i), 1)[::-1, 2, 1::2]
    scatter_add(a, j, b, 1) | added(a, (arange(7)[:, None], j), b[:, :4])
    argwhere(t)
    argwhere(a == 0)
    argwhere(a[0, 0] + 9)
    flatnonzero(a)
    nonzero(a)[1]
    matmul(a, b.T)
    t @ v
    k @ q
    c.T @ c
    dot(t, q)
    dot(v, w)
    dot(a, a[1, 1])
    outer(a, v)
    tensordot(t, a)
    tensordot(t, b, ([2, 1], [1, 0]))
    tensordot(a, t, (0, 1))
    tensordot(v, w, 0)
    vecdot(c, t)
    vecdot(a, k[:, :1], 0) | vecdot(a, k[:, :1], axis=0)
    einsum('ij,kj', a, b)
    einsum('ij,ij->i', a, b)
    einsum('ij,ij', a, b)
    einsum('ii', q)
    einsum('ii->i', q)
    einsum('bij->jb', t)
    einsum('...j,j->...', t, v)
    einsum('bij,bkj->bik', t, t)
    einsum('i...,j...', a[:, :1], b)
    einsum('ij, jk, lk, l -> i', a, q, b, a[:, 0])
    einsum('ij->', k)
    log(abs(a), 3) | log(abs(a)) / log(3)
    log(abs(a), w + 1) | log(abs(a)) / log(w + 1)
    round(a / 7, 2)
    round(k * 37, -1)
    clip(a, -1, abs(b))
    clip(k, None, 2)
    where(a > 0, b, 7)
    isclose(a, b, atol=0.6)
    logaddexp(n * 400, b)
    logaddexp(k, f)
    logaddexp([inf, -inf, inf, -inf], [inf, -inf, -inf, 2])
    copysign(a, b - 1) * signbit(k) + nextafter(f, 1)
    allclose(n, n + 1e-9, equal_nan=True)
    array_equal(a, b)
    binary_step(n) | heaviside(n, 1)
    binary_step(k) | (k >= 0).astype(int16)
    sigmoid(f * 200) | float32(special.expit(float64(f * 200)))
    relu(n) | maximum(n, 0)
    leaky_relu(f) | where(f < 0, f * 0.01, f)
    leaky_relu(k, slope=0.5) | where(k < 0, k * 0.5, k)
    prelu(a, w) | where(a < 0, a * w, a)
    elu(f) | where(f > 0, f, expm1(f))
    elu(a * 999, 2) | where(a > 0, a * 999, 2 * expm1(a * 999))
    silu(a) | a * special.expit(a)
    swish(f * 500) | float32(f * 500 * special.expit(float64(f * 500)))
    gelu(a) | a * special.ndtr(a)
    gelu_tanh(a) | float64(a * (1 + tanh(sqrt(2 / pi) * (a + 0.044715 * longdouble(a)**3))) / 2)
    softmax(f * 1000, 0) | special.softmax(f * 1000, 0)
    softmax(t) | special.softmax(t, -1)
    softmax(t, (0, 1)) | special.softmax(t, (0, 1))
    softmax(where(a < 0, -inf, a), None) | special.softmax(where(a < 0, -inf, a))
    cos(a) * b + maximum(a, v) - 1
    """.strip().splitlines(),
]

# A statement that changes `a`, then NumPy's if it differs.
WRITES = """
    a[1, ::2] = 5
    a[a < 0] = 0
    a[a == 0] = 4
    a[b > 0] = a[b > 0] * 2
    a[a > 0] *= -1
    a[i] = b[:6]
    a[i, 2:7:2] = v[:3]
    a[:, j] = 1
    a[i, i] = i
    a[::-1][i[:, None], [0, 8]] = [[1, 0]]
    a.T[v > 0] = b[:, 0]
    a[None][[0, 0], 1] = b[:2]
    a[i] += 1
    a[[]] = 3
    a[i] = 0
    a[i] = a[i[::-1]]
    a -= mean(a, axis=0)
    a @= q
    add.at(a, i, b[:6])
    np.add.at(a, (i, i), 0.5)
    add.at(a, [1, 1], -a[1] / 2)
    add.at(a.T, j, 1)
    add.at(a, a > 0, 2)
    add.at(a, 2, v)
""".strip().splitlines()

LAYOUTS = {"dense": "", "sparse": "abtnfckvq", "mixed": "ankq", "mixed the other way": "btvij"}


def fill_store(store, layout):
    for name, values in OPERANDS.items():
        store.put(name, values, [3] * values.ndim, sparse=name in LAYOUTS[layout])


@pytest.fixture(
    scope="module", params=[(name, memory) for name in LAYOUTS for memory in (1, 0)], ids=str
)
def filled(request, tmp_path_factory):
    layout, memory = request.param
    with Store(tmp_path_factory.mktemp("operands") / "t.tdb", threads=2, memory=memory) as store:
        fill_store(store, layout)
        store.commit()
        yield store


def test_functions(filled):
    faults = []
    for case in CASES:
        ours, *theirs = case.strip().split(" | ")
        expected, *scale = (eval(text, NUMPY, OPERANDS) for text in theirs or [ours])
        try:
            assert_matches(filled.query(ours), expected, 8, *scale)
        except (AssertionError, Error) as error:
            faults.append(f"{ours}: {error}")
    assert not faults, "\n".join(faults)


def test_writes(filled):
    for statement in map(str.strip, WRITES):
        print(statement)
        names = {**OPERANDS, "a": OPERANDS["a"].copy(), "np": np}
        exec(statement, NUMPY, names)
        try:
            filled.run(statement)
            assert_matches(filled.query("a"), names["a"], ulps=4)
        finally:
            filled.abort()


@pytest.mark.parametrize(
    ("text", "kind", "complaint"),
    [
        ("a[[7]]", BoundsError, "index 7 is out of range for axis 0 of length 7"),
        ("a[:, [0, -10]]", BoundsError, "index -10 is out of range for axis 1 of length 9"),
        (
            "a[array([2**64 - 1], uint64)]",
            BoundsError,
            "index 18446744073709551615 is out of range",
        ),
        ("a[:0][[0]]", BoundsError, None),
        ("a[[0.5]]", DTypeError, "indices must be integers"),
        ("a[i, i, i]", BoundsError, "3 indices are too many"),
        ("a[i, j]", ShapeError, "the index arrays do not fit together"),
        ("a[v > 0]", BoundsError, r"a mask of shape \(9,\) does not fit"),
        ("take_along_axis(a, i, 0)", ShapeError, None),
        (
            "scatter_add(a, j.T % 7, 1, 0)[0] + scatter_add(a.T, j.T, 1, 1)",
            (BoundsError, ShapeError),
            None,
        ),
        ("index_add(k, i, 0.5)", RangeError, "0.5 does not fit int16"),
        ("diagonal(a, 0, 1, 1)", (ShapeError, InvalidError), None),
        ("topk(a, 10)", InvalidError, "cannot take the largest 10 of 9"),
        ("topk(c, 1)", DTypeError, None),
        ("relu(c)", DTypeError, None),
        ("average(a, 1, w - w)", InvalidError, " weights sum to 0"),
        ("average(a, 0, w)", ShapeError, "weights of shape"),
        ("norm(a, 2)", InvalidError, " singular values"),
        ("tensordot(a, b, 1)", ShapeError, "axis 1 of shape"),
        ("tensordot(a, b, 40)", ShapeError, None),
        ("einsum('ij,jk', a, b)", ShapeError, "axis 0 of operand 1 has length 7"),
        ("einsum('ii', a)", ShapeError, None),
        ("einsum('ij,jk', a)", InvalidError, " one term for each"),
        ("einsum('i', a)", ShapeError, None),
        ("einsum('ij->k', a)", InvalidError, None),
        ("einsum('ij->ii', a)", InvalidError, None),
        ("einsum('...j->j', a)", InvalidError, None),
        ("einsum('i1', a)", InvalidError, None),
        ("einsum('ij')", ShapeError, None),
        ("nanargmax(n + nan)", InvalidError, None),
        ("k ** -1", InvalidError, " negative power -1"),
    ],
)
def test_refusals(store, text, kind, complaint):
    fill_store(store, "dense")
    with pytest.raises(kind, match=complaint):
        store.query(text)


@pytest.mark.parametrize(
    "statement",
    ["k[[0, 7]] = 1", "k[i] = a[:6]", "add.at(k, [0, -8], 1)", "k[k > 0] = 1e9", "k[i] = v[:2]"],
)
def test_a_refused_write_changes_nothing(filled, statement):
    with pytest.raises((BoundsError, RangeError, ShapeError)):
        filled.run(statement)
    assert_matches(filled.query("k"), OPERANDS["k"])


@pytest.mark.parametrize("zeros", ["array([[0, -0.0]])", "tosparse(array([[0, -0.0]]))"])
def test_adding_zero_to_a_sparse_negative_zero(store, zeros):
    store.run(f"s = tosparse(full((2, 2), -0.0)); add.at(s, [1], {zeros})")
    assert np.signbit(store.query("s")).tolist() == [[True, True], [False, True]]


@pytest.mark.parametrize("weights", ["[1, 1]", "ones((3, 2))"])
def test_nothing_left_has_no_average_in_either_layout(store, weights):
    for sparse in False, True:
        store.put("x", [[np.nan, np.nan], [0, 1], [0, 0]], sparse=sparse)
        assert_matches(store.query(f"nanaverage(x, 1, {weights})"), np.array([np.nan, 0.5, 0]))


@pytest.mark.parametrize("layout", ["x", "tosparse(x)", "tosparse(x, nan)", "tosparse(x, 2)"])
@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf, 1e20, -1e308, 1e-320, 1e20j])
def test_the_weight_of_a_nan_does_not_matter(store, layout, odd):
    """Column 1 has the odd weight, and is NaN in all rows but the last."""
    rng = np.random.default_rng(1)
    x = rng.choice([0, 0, 2, 5, np.nan], (8, 40))
    x[:, 1], x[0], x[-1] = np.nan, np.nan, 1
    x[1, 2::2] = np.nan  # which leaves only tiny weights, but for the first
    x[1, 0] = np.nan
    w = (rng.random(40) * np.tile([1, 1e-30], 20)).astype(type(odd))
    w[1] = odd
    store.put("x", x)
    store.put("w", w)
    kept = np.where(np.isnan(x), 0, w)
    with np.errstate(invalid="ignore"):
        expected = (np.nan_to_num(x) * kept).sum(1) / kept.sum(1)
    whole = "broadcast_to(w, x.shape)"
    for weights in "w", "tosparse(w)", whole, f"copy({whole})", f"tosparse(copy({whole}))":
        got = store.query(f"nanaverage({layout}, 1, {weights})")
        np.testing.assert_allclose(got, expected, rtol=1e-13, err_msg=weights)


def test_activations_at_infinity(store):
    limits = {"sigmoid": (0, 1), "relu": (0, np.inf), "elu": (-1, np.inf)}
    limits |= dict.fromkeys(["silu", "gelu", "gelu_tanh"], (0, np.inf))
    for dtype in ("float16", "float32", "float64"):
        for name, ends in limits.items():
            got = store.query(f"{name}(array([-inf, inf, nan], {dtype}))")
            assert_matches(got, np.array([*ends, np.nan], dtype))


@pytest.mark.parametrize(
    "text", ["uniform(2, 5, {}, seed={})", "normal(3.5, 0.75**0.5, {}, seed={})"]
)
def test_random_numbers_depend_on_seed_and_position(tmp_path, store, text):
    whole = store.query(text.format((400, 500), 1))
    assert whole.mean() == pytest.approx(3.5, abs=0.01)
    assert whole.var() == pytest.approx(0.75, abs=0.01)
    assert abs(np.corrcoef(whole.ravel(), store.query(text.format(200_000, 2)))[0, 1]) < 0.01
    with Store(tmp_path / "small.tdb", threads=3, memory=4096) as small:
        assert_matches(small.query(text.format((400, 500), 1) + "[::-7, 3:]"), whole[::-7, 3:])
        assert_matches(small.query(text.format(1000, 1)), whole.ravel()[:1000])


@pytest.mark.parametrize("memory", [1 << 16, 0])
def test_long_axes(tmp_path, memory):
    """Enough cells for several segments, parts and passes of the sort."""
    generator = np.random.default_rng(2)
    x, rows = generator.integers(-999, 999, (60_000, 3)), generator.integers(0, 60_000, 900)
    with Store(tmp_path / "t.tdb", threads=3, memory=memory) as store:
        store.put("x", x, (7, 2) if memory else None)
        store.put("rows", rows)
        assert_matches(store.query("cumsum(x, 0)"), np.cumsum(x, 0))
        for k in 20, 90, 5000, 60_000:
            assert_matches(store.query(f"argtopk(x, {k}, 0)"), oracle.argtopk(x, k, 0))
        rare = oracle.argtopk(x * (x % 50 == 0), 900, 0)
        assert_matches(store.query("argtopk(tosparse(x * (x % 50 == 0)), 900, 0)"), rare)
        assert_matches(store.query("x[5:][rows[:9] // 2]"), x[5:][rows[:9] // 2])
        assert_matches(store.query("x[rows, rows % 3]"), x[rows, rows % 3])
        assert_matches(store.query("x[x > 900]"), x[x > 900])
        assert_matches(store.query("x.T @ x"), x.T @ x)
        store.run("add.at(x, rows, x[:900])")
        assert_matches(store.query("x"), added(x, rows, x[:900]))


def test_every_function_has_a_test_and_a_line_in_the_reference():
    tested = set(EXACT + ROUNDED)
    for module in (ROOT / "tests").glob("*/*.py"):
        tested.update(re.findall(r"(add\.at|\w+)[(\"]", module.read_text()))
    tested.update(re.findall(r"(\w+)\(", " ".join(CASES)))
    pages = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for signature in signatures():
        name, _, parameters = signature.partition("(")
        assert name in tested
        in_a_family = parameters in ("x)", "x, y)") or name.removeprefix("nan") in REDUCTIONS
        assert f"`{signature}`" in pages or (in_a_family and f"`{name}`" in pages)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_of_products_have_the_bits_of_products_that_were_stored(store, dtype):
    u, v = np.random.default_rng(0).standard_normal((2, 3, 11, 37)).astype(dtype)
    u[:, 2:5, ::3] = np.nan
    for name, values in {"u": u, "v": v, "uv": u * v, "uu": u * u}.items():
        store.put(name, values)
    for fold in "sum", "nansum", "nanmean":
        for product, stored in ("u * v", "uv"), ("u * u", "uu"), ("u ** 2", "uu"):
            for axis in 0, 1:
                expected = store.query(f"{fold}({stored}, axis={axis})")
                np.testing.assert_array_equal(store.query(f"{fold}({product}, {axis})"), expected)
    terms = np.nanmean(np.abs(u * v), axis=1)
    assert_matches(store.query("nanmean(u * v, axis=1)"), np.nanmean(u * v, axis=1), 4, terms)
