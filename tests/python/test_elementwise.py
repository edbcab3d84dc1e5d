"""Every element-wise operation on every dtype, against NumPy."""

import itertools
import math

import numpy as np
import oracle
import pytest
from harness import DTYPES
from oracle import apply, assert_agrees, kind
from tensordb import DTypeError, Error, RangeError

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EXACT = """negative positive abs sign square sqrt reciprocal floor ceil trunc rint real imag conj
    isnan isinf isfinite logical_not invert round add subtract multiply divide floor_divide
    remainder minimum maximum equal not_equal less less_equal greater greater_equal logical_and
    logical_or logical_xor bitwise_and bitwise_or bitwise_xor left_shift right_shift signbit
    copysign nextafter""".split()
ROUNDED = """exp expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh
    arccosh arctanh deg2rad rad2deg angle erf erfc power arctan2 hypot""".split()
ROUNDED_WHEN_COMPLEX = "abs sign square sqrt reciprocal multiply divide".split()


def function_of(name):
    return getattr(np, name, None) or np.vectorize(getattr(math, name), [float])


def arity(name):
    return getattr(function_of(name), "nin", 1)


def samples(dtype):
    ordinary = [0, 1, 2, 3, 7, 31, 64, 100]
    if dtype.kind not in "bu":
        ordinary += [-1, -2, -7, -100]
    if oracle.is_inexact(dtype):
        ordinary += [0.5, -0.5, 1.5, 2.5, -2.5, 0.1, 1e-3, -0.99, 88.5, -89.2, 709.9, 6e4]
    if dtype.kind == "c":
        ordinary += [1j, -1j, 1 + 1j, 0.3 - 2j, -4 + 0.25j, 1e-3j]
    return np.concatenate([np.array(ordinary).astype(dtype), oracle.special_values(dtype)])


def result_dtype(name, operands):
    """NumPy has no erf, which is held to the rule of another real function."""
    if name.startswith("erf"):
        return apply(np.cbrt, *operands).dtype
    return apply(function_of(name), *operands).dtype


def correctly_rounded(name, operands, dtype):
    """By way of long double, or for what lacks that, double."""
    wide = np.float64 if name.startswith("erf") else np.longdouble
    loop = operands[0].dtype if name == "angle" and operands[0].dtype.kind == "c" else dtype
    wide = np.clongdouble if loop.kind == "c" else wide
    exact = function_of(name)(*(oracle.widest(x.astype(loop)).astype(wide) for x in operands))
    return oracle.astype(exact.astype("c16" if dtype.kind == "c" else "f8"), dtype)


def defined_part(name, operands):
    """Leave out the operands for which NumPy's answer is an accident of its platform."""
    keep = np.ones(operands[0].shape, bool)
    kinds = {kind(x.dtype) for x in operands}
    if "c" in kinds and name in ROUNDED + ROUNDED_WHEN_COMPLEX:
        for x in operands:
            sizes = np.abs(oracle.parts(x.astype("c16")))
            keep &= ((sizes < 50) & ((sizes > 1e-9) | (sizes == 0))).all(-1)
    if name == "power" and "c" in kinds:
        keep &= np.isfinite(np.power(*operands))
    if name == "power" and kinds <= set("biu"):
        keep &= operands[1] >= 0
    if name == "reciprocal" and kinds <= set("biu"):
        keep &= operands[0] != 0
    if name in ("minimum", "maximum") or (name == "nextafter" and operands[0].itemsize < 4):
        keep &= (operands[0] != 0) | (operands[1] != 0)
    return [x[keep] for x in operands]


def check(store, name, operands):
    operands = defined_part(name, operands)
    for letter, x in zip("xy", operands):
        store.put(letter, x)
    text = f"{name}({', '.join('xy'[: len(operands)])})"
    try:
        dtype = result_dtype(name, operands)
    except TypeError:
        with pytest.raises(DTypeError):
            store.query(text)
        return
    has_complex = any(x.dtype.kind == "c" for x in operands)
    got = store.query(text)
    if name in ROUNDED and oracle.is_inexact(dtype):
        expected = correctly_rounded(name, operands, dtype)
        assert_agrees(got, expected, 256 if has_complex and name == "power" else 4, None, operands)
        special = ~np.isfinite(operands[0]) | (operands[0] == 0)
        special &= ~np.isfinite(expected) | (expected == 0)
        if not has_complex:
            assert_agrees(got[special], expected[special], inputs=[operands[0][special]])
    elif name == "nextafter":  # which the oracle would compute in float32 for bfloat16
        assert_agrees(got, np.nextafter(*operands), inputs=operands)
    else:
        ulps = 4 * (has_complex and name in ROUNDED_WHEN_COMPLEX)
        assert_agrees(got, apply(function_of(name), *operands), ulps, None, operands)


@pytest.mark.parametrize("name", EXACT + ROUNDED)
def test_every_dtype(store, name):
    for dtype in DTYPES:
        grids = np.meshgrid(*[samples(dtype)] * arity(name))
        print(dtype)
        check(store, name, [grid.ravel() for grid in grids])


@pytest.mark.parametrize("name", "add divide floor_divide less equal bitwise_or hypot".split())
def test_every_pair_of_dtypes(store, name):
    for pair in itertools.permutations(DTYPES, 2):
        print(pair)
        check(store, name, [grid.ravel() for grid in np.meshgrid(*map(samples, pair))])


@pytest.mark.parametrize("name", "add subtract divide power less equal maximum arctan2".split())
@pytest.mark.parametrize("number", [True, 3, -1, 256, 2**40, 2**63, 0.5, 2.0, 1j])
def test_python_numbers_take_the_other_dtype(store, name, number):
    for dtype, order in itertools.product(DTYPES, (1, -1)):
        if dtype.kind == "b" and number == 2**63:
            continue  # NumPy refuses what we compute in uint64
        x = np.array([1, 2]).astype(dtype)
        store.put("x", x)
        text = f"{name}({', '.join(['x', str(number)][::order])})"
        print(dtype, text)
        try:
            expected = apply(function_of(name), *[x, number][::order])
        except (TypeError, OverflowError, ValueError):
            with pytest.raises(Error):
                store.query(text)
        else:
            assert_agrees(store.query(text), expected, 200 if name == "power" else 4)


@pytest.mark.parametrize("name", [*ROUNDED, "sqrt", "remainder", "floor_divide"])
@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")], ids=str)
def test_accuracy_over_the_whole_range(store, name, dtype):
    generator, count = np.random.default_rng(7), 3000

    def draw():
        bits = np.frombuffer(generator.bytes(count * dtype.itemsize), dtype)
        near = [generator.uniform(-limit, limit, count) for limit in (1, 10, 120, 800)]
        around_one = 1 + generator.normal(size=count) * 10.0 ** generator.integers(-9, 0, count)
        return generator.permutation(np.concatenate([bits, *near, around_one]).astype(dtype))

    check(store, name, [draw() for _ in range(arity(name))])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("exponent", [-2, -1, -0.5, 0, 0.5, 1, 2, 3, 4, 5])
def test_constant_exponents(store, dtype, exponent):
    x = np.concatenate([np.random.default_rng(3).uniform(0, 9, 999), [0, np.inf, np.nan, -2]])
    store.put("x", x := x.astype(dtype))
    expected = (x.astype(np.longdouble) ** exponent).astype(dtype)
    assert_agrees(store.query(f"x ** {exponent}"), expected, 4, None, [x])


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_astype_and_storing(store, source):
    x = samples(source)
    store.put("x", x)
    for dtype in DTYPES:
        print(dtype)
        assert_agrees(store.query(f"x.astype({dtype})"), oracle.astype(x, dtype), inputs=[x])
        fits = np.array([oracle.can_store(x[i : i + 1], dtype) for i in range(x.size)])
        kept = store.query(f"array(x[{fits.tolist()}], {dtype})")
        assert_agrees(kept, oracle.astype(x[fits], dtype))
        for i in np.flatnonzero(~fits):
            with pytest.raises(RangeError, match=f"does not fit {dtype}"):
                store.query(f"array(x[{i}:{i + 1}], {dtype})")
