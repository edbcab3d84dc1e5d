"""The language: its syntax, its statements and its errors."""

import numpy as np
import pytest
from harness import assert_matches
from tensordb import (
    AssertError,
    BoundsError,
    DTypeError,
    Error,
    ExistsError,
    InvalidError,
    LimitError,
    NotFoundError,
    ParseError,
    ReadOnlyError,
    ShapeError,
)

A = np.arange(12.0).reshape(3, 4)


@pytest.fixture
def store(store):
    store.put("a", A, (2, 3))
    return store


@pytest.mark.parametrize(
    "text",
    """1 + 2 * 3 - 4 / 8
    -2 ** 2
    2 ** -1
    2 ** 3 ** 2
    -7 // 2
    -7 % 3
    7.5 % -2
    1 << 4 | 3 & 6 ^ 1
    ~5
    (1 << 200) == 2.0 ** 200, 0 << 200, -5 >> 200, (1 << 70) >> 68, (1 << 70) + 1 & 3
    2 ** 64 + 1 > 2 ** 64, 3 <= 3, 2 != 2, True & False, True ^ 2
    {"a": 1, "b": [2]} == {"b": [2], "a": 1}, {"a": 1} == {"b": 1}, {} == []
    "\\b\\f" == "\\x08\\x0c"
    2 ** 63
    2 ** 64 - 1
    10 ** 30 // 10 ** 29 - (1 << 70) % 1000
    -9223372036854775808
    0x1f + 0b11 + 0o17 + 1_000
    1e3 + .5 + 2. + 1E-2
    1 + 2 == 3
    True + True
    not 0 and 3 or 4
    0 or None
    (1, 2) + (3,)
    [1, 2, 3][-1]
    (1, 2, 3)[::-2]
    (1,)
    a.ndim, a.size,
    ()
    'a' == "a"
    {"k": [1, 2]}["k"]
    a.shape
    a.shape[0] * a.ndim + a.size
    a[1:].shape == (2, 4)
    a.dtype
    len(a)
    np.shape(a) + (np.ndim(a), np.size(a))
    np.broadcast_shapes((3, 1), (4,), ())""".split("\n    "),
)
def test_plain_values_are_those_of_python(store, text):
    assert store.printed(text) == str(eval(text, {"a": A, "np": np}))


@pytest.mark.parametrize(
    "text",
    """a.sum(axis=0)
    np.sum(a, 0)
    numpy.linalg.norm(a)
    a.T[1]
    a.mT
    (a * 1j).imag + a.real
    a.astype("float32")
    a.astype(np.uint8)
    np.float32(a)
    a.reshape((4, 3)).reshape(2, -1)
    a[np.newaxis, ..., 1]
    a[(1, 2)]
    a[(1, 2),]
    a[1:,]
    a[()]
    a[a.argmax() // 4]
    a[:a.shape[0] - 1, ::-1]
    a[-99:99]
    np.pi * a - np.e
    -a ** 2
    a + [1, 2, 3, 4]
    (a > 2) & ~(a >= 9)
    np.sum(a,\n  axis=1,  # a comment\n)""".split("\n    "),
)
def test_tensors_are_those_of_numpy(store, text):
    assert_matches(store.query(text), eval(text, {"a": A, "np": np, "numpy": np}), ulps=1)


@pytest.mark.parametrize(
    ("text", "kind", "words", "column"),
    [
        ("a +", ParseError, "expected a value", 4),
        ("sum(a", ParseError, "expected ',' or ')'", 6),
        ("a a", ParseError, "expected an operator", 3),
        ("a[]", ParseError, "expected an index", 3),
        ("1 < a < 3", ParseError, "do not chain", 7),
        ("a $ 2", ParseError, "no meaning", 3),
        ("2m_wind", ParseError, "backticks", 1),
        ("'open", ParseError, "never closed", 1),
        ("b = a", ParseError, "run it with exec", 3),
        ("resize(a, (1, 1))", ParseError, "run it as a statement", 1),
        ("1 + sqtr(a)", NotFoundError, "did you mean 'sqrt'", 5),
        ("sum(A)", NotFoundError, "did you mean 'a'", 5),
        ("a.shap", NotFoundError, "no 'shap'", 3),
        ("sum(a, axes=0)", DTypeError, "no parameter 'axes'; use sum(x, axis=None", 1),
        ("sum(a, 0, axis=0)", DTypeError, "given twice", 1),
        ("sin()", DTypeError, "'x' is missing", 1),
        ("sin('a')", DTypeError, "write a tensor's name bare", 1),
        ("sum(a, axis=0.5)", DTypeError, "'axis' of sum", 1),
        ("a ^ 2", DTypeError, "for a power write **", 3),
        ("a > 0 & a", DTypeError, "put comparisons in brackets", 7),
        ("a.attrs[units]", DTypeError, "in quotes", 8),
        ("a + a.T", ShapeError, "(3, 4)", 3),
        ("a and a", ShapeError, "use all() or any()", 3),
        ("[[1, 2], [3]] + a", ShapeError, "differ in length", 15),
        ("a[3]", BoundsError, "3", 2),
        ("a[1.5]", DTypeError, "to select by value use sel", 3),
        ("{'k': 1} + [2]", DTypeError, "not defined for a dict and a list", 10),
        ("array([{'k': 1}])", DTypeError, "not a dict", 1),
        ("1 << -1", InvalidError, "cannot be negative", 3),
        ("a[::0]", InvalidError, "step", 2),
    ],
)
def test_errors_name_the_cause_and_the_column(store, text, kind, words, column):
    with pytest.raises(kind) as caught:
        store.query(text)
    assert words in str(caught.value)
    assert f"(column {column})\n  {text}\n  {' ' * (column - 1)}^" in str(caught.value)


def test_an_error_in_a_script_names_its_line(store):
    with pytest.raises(Error, match=r"line 3, column 5"):
        store.run("b = a\r\n# nothing\r\nc = missing")


@pytest.mark.parametrize(
    "text",
    ["(" * 5000 + "1" + ")" * 5000, "a" + " + a" * 5000, "-" * 5000 + "a", "a" + "[None]" * 40],
)
def test_text_past_the_limits_is_refused(store, text):
    with pytest.raises(LimitError):
        store.query(text)


def test_a_long_sum_is_evaluated(store):
    assert_matches(store.query("a" + " + a" * 999), A * 1000)


def test_names(store):
    store.run("`2m wind/u` = a + 1; e = a * 2; température = e; let = 5; sum = a")
    assert_matches(store.query("`2m wind/u` + e + température + let"), A * 5 + 6)
    store.run("`my ``x``` = a; rename(`my ``x```, 'y\\\\')")
    assert_matches(store.query("`y\\`"), A)
    assert_matches(store.query("sum(sum) + np.e"), A.sum() + np.e)


def test_let_keeps_its_value(store):
    store.run("let m = mean(a, axis=0); let old = a; a -= m; a[0] = 0; b = old + m")
    assert_matches(store.query("b"), A + A.mean(0))
    assert_matches(store.query("let x = b[0]; let x = x * 2; x"), (A + A.mean(0))[0] * 2)
    with pytest.raises(NotFoundError):
        store.query("m")


@pytest.mark.parametrize(
    "change",
    [
        "a = 1",
        "del a",
        "rename(a, 'z')",
        "resize(a, (1, 1))",
        "append(a, a)",
        "add.at(a.T, [0], 1)",
    ],
)
def test_let_outlives_any_change(store, change):
    store.run(f"let old = a[1:]; {change}; b = old")
    assert_matches(store.query("b"), A[1:])


@pytest.mark.parametrize("write", ["a = m", "a[:] = m", "a[[0, 1, 2]] = m", "append(a, m)"])
def test_a_let_can_be_written_to_the_tensor_that_it_reads(store, write):
    store.run(f"let m = a * 2; {write}; b = m")
    assert_matches(store.query("a[-3:]"), A * 2)
    assert_matches(store.query("b"), A * 2)


def test_tuples_and_first_axes_are_unpacked(store):
    store.run("let i, j = nonzero(a > 8); let n, m = a.shape; i2, j2 = i * n, j * m")
    i, j = np.nonzero(A > 8)
    assert_matches(store.query("stack([i2, j2])"), np.stack([i * 3, j * 4]))
    store.run("top, _, a = a; top, a = a, top; only, = nonzero(top)")
    assert_matches(store.query("stack([a, top])"), A[::2])
    assert_matches(store.query("only"), np.flatnonzero(A[2]))
    with pytest.raises(Error, match="no tensor"):
        store.query("_")


def test_a_let_can_hold_the_coordinates_of_a_mask(store):
    store.run("let hits = nonzero(a > 8); a *= -1; a[hits] = 0")
    assert_matches(store.query("a"), np.where(A > 8, 0, -A))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a + 1", "not used"),
        ("let i, j, k = nonzero(a)", "2 values cannot be unpacked into 3 names"),
        ("i, j = sum(a)", "a single value cannot be unpacked"),
        ("a[0], j = 1, 2", "stored whole"),
        ("y = svd(a, 2)", "each of the 3 values a name"),
        ("let i, 2 = 1, 2", "expected a name"),
        ("sum(a)", "not used"),
        ("let m = a; m[0] = 1", "let name"),
        ("(a + 1)[0] = 1", "only a stored tensor"),
        ("a[[0]][0] = 1", "only a stored tensor"),
        ("broadcast_to(a, (2, 3, 4))[[0]] = 1", "broadcast"),
        ("a.shape = (4, 3)", "can be set"),
        ("del a[0]", "can be deleted"),
        ("assert (a.ndim == 3, 'why')", "checks nothing"),
        ("assert a > 0", "use all"),
    ],
)
def test_refused_statements(store, text, complaint):
    with pytest.raises(Error, match=complaint):
        store.run(text)
    assert_matches(store.query("a"), A)


def test_a_taken_name_and_a_false_assertion_have_errors_of_their_own(store):
    with pytest.raises(ExistsError):
        store.run("create('a', 3)")
    with pytest.raises(AssertError, match=r"^assertion failed: too warm"):
        store.run("assert max(a) < 5, 'too warm'")
    assert_matches(store.query("a"), A)


def test_a_script_with_a_syntax_error_does_nothing(store):
    with pytest.raises(ParseError):
        store.run("a[0] = 9; b = (")
    assert_matches(store.query("a"), A)


def test_statements_of_the_catalog(store):
    store.run("""
        create("t", shape=(0, 4), dtype=float32, chunks=(2, 2), fill=nan)
        append(t, a[0:1], axis=0); append(t, [9, 8, 7, 6])
        resize(t, (3, 2)); rechunk(t, (1, 2)); rename(t, "u"); del a
        assert u.dtype == float32 and u.shape == (3, 2)
    """)
    assert_matches(store.query("u"), np.array([[0, 1], [9, 8], [np.nan] * 2], "f4"))
    for gone in "at":
        with pytest.raises(NotFoundError):
            store.query(gone)


@pytest.mark.parametrize("symbol", "+ - * // % ** & | ^ << >>".split())
def test_operators_in_place(store, symbol):
    names = {"k": np.arange(6, dtype="i2")}
    store.put("k", names["k"])
    script = f"k {symbol}= 3; k[::2] {symbol}= 2"
    store.run(script)
    exec(script, names)
    assert_matches(store.query("k"), names["k"])


def test_attributes(store):
    value = {"units": "°K\n", "range": [1, 2.5, None, True], "big": 2**63 - 1}
    store.run(f"a.attrs['about'] = {value!r}; a.attrs['top'] = max(a); attrs['title'] = 'mine'")
    store.run("a = a * 2; a.attrs['top'] += 1")
    assert eval(store.printed("a.attrs['about']")) == value
    assert store.printed("attrs", json=True).replace(" ", "") == '{"title":"mine"}'
    assert_matches(store.query("a / a.attrs['top']"), A * 2 / 12)
    store.run("del a.attrs['top']")
    with pytest.raises(NotFoundError):
        store.query("a.attrs['top']")


@pytest.mark.parametrize(
    ("text", "dims"),
    [
        ("a.T * 2", ("x", "time")),
        ("sum(a, axis='time')", ("x",)),
        ("a[0, None]", (None, "x")),
        ("a[[0, 2]]", ("time", "x")),
        ("a[a > 0]", (None,)),
        ("a.T @ a", ("x", "x")),
        ("einsum('ij,kj->ki', a, ones((5, 4)))", (None, "time")),
        ("cumsum(a, 'x')", ("time", "x")),
        ("topk(a, 2)", ("time", "x")),
        ("softmax(a, 'time')", ("time", "x")),
        ("diagonal(a)", (None,)),
    ],
)
def test_dimension_names_follow_their_axes(store, text, dims):
    store.run("a.dims = 'time', 'x'")
    assert eval(store.printed(f"({text}).dims")) == dims


def test_a_dimension_name_is_an_axis_of_its_own_tensor_and_never_a_length(store):
    store.run("a = a[:, :3]; a.dims = 'time', 'x'")
    assert_matches(store.query("tensordot(a, a.T, ('x', 'x'))"), A[:, :3] @ A[:, :3].T)
    for text in "resize(a, ('time', 3))", "b = a.reshape('x', -1)", "b = tensordot(a, a, 'x')":
        with pytest.raises(DTypeError, match=r"expected an integer"):
            store.run(text)


def test_at_reads_a_snapshot(store):
    store.commit()
    store.tx.snapshot("monday")
    store.commit()
    store.run("a += 1; b = a - at(a, 'monday'); del a")
    assert_matches(store.query("b + at(a, 'monday')"), A + 1)
    with pytest.raises(ReadOnlyError):
        store.run("at(a, 'monday')[[0]] = 1")


def test_at_has_the_attributes_of_the_snapshot(store):
    store.run("a.attrs['units'] = 'K'")
    store.commit()
    store.tx.snapshot("monday")
    store.commit()
    store.run("a.attrs['units'] = 'C'; a.attrs['new'] = 1")
    assert eval(store.printed("at(a, 'monday').attrs")) == {"units": "K"}
    with pytest.raises(ReadOnlyError):
        store.run("at(a, 'monday').attrs['units'] = 'F'")
    store.run("del a")
    assert store.printed("at(a, 'monday').attrs['units']") == "K"


def test_only_a_dtype_equals_its_other_names(store):
    store.run("""
        a = zeros(2, dtype=float32)
        let kept = a.dtype
        assert a.dtype == "f4" and "f4" == float32 and kept == "f4" and [kept] == ["f4"]
        assert a.dtype != "f8" and a.dtype != "text"
        assert "f4" != "float32" and "f4" == "f4"
    """)
