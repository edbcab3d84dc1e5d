"""Time every operation on every dtype beside NumPy in RAM, and list those that are slower.

    python bench/sweep.py [--cells N] [--threads N] [--above RATIO] [PATTERN]

tensordb reads its operands from a store and writes the result to a new array, as NumPy does. Times
are the best of three. A row may take over 3 times as long as NumPy only for a reason: one of those
below, or that it is within the limit but for decompressing its operands. Else the exit status is 1.
"""

import argparse
import math
import re
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.special

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "python"))
from harness import DTYPES, Store
from reference import signatures
from tensordb import Error

LIMIT = 3

# NumPy's spelling, where it is not ours.
COMPOSED = {
    "log(a, 3)": "log(a) / log(3)",
    "a ** 2": None,
    "a ** 3": None,
    "a * 2 + b": None,
    "where(a > 50, a, b)": None,
    "clip(a, 10, 50)": None,
    "round(a, 1)": None,
    "angle(a)": None,
    "isclose(a, b)": None,
    "a.astype(float32)": None,
    "a.astype(int32)": None,
    "binary_step(a)": "(a >= 0).astype(a.dtype)",
    "sigmoid(a)": "1 / (1 + exp(-a))",
    "relu(a)": "maximum(a, 0)",
    "leaky_relu(a)": "where(a < 0, a * 0.01, a)",
    "elu(a)": "where(a > 0, a, expm1(a))",
    "silu(a)": "a / (1 + exp(-a))",
    "gelu(a)": "a * (1 + erf(a * 0.7071)) / 2",
    "gelu_tanh(a)": "a * (1 + tanh(0.7979 * (a + 0.044715 * a * a * a))) / 2",
    "softmax(a, 0)": "softmax(a, 0)",
    "softmax(a, 1)": "softmax(a, 1)",
    "average(a, 0, b)": None,
    "norm(a, axis=1)": None,
    "cumsum(a)": None,
    "cumsum(a, 0)": None,
    "cumsum(a, 1)": None,
    "topk(a, 5)": "partition(a, -5)",
    "argtopk(a, 5, 0)": "argpartition(a, -5, 0)",
    "a.T": "a.T.copy()",
    "a[::-1, ::2]": "a[::-1, ::2].copy()",
    "a.T.reshape(-1)": None,
    "concatenate([a, b], 1)": None,
    "stack([a, b], -1)": None,
    "tile(a, (1, 2))": None,
    "a[rows]": None,
    "a[:, columns]": None,
    "a[cells // a.shape[1], cells % a.shape[1]]": None,
    "take_along_axis(a, order, 1)": None,
    "index_add(a, rows, b)": None,
    "scatter_add(a, order, b, 1)": None,
    "a[a > 50]": None,
    "argwhere(a > 50)": None,
    "a @ b[0]": None,
    "a[:256] @ b[:256].T": None,
    "einsum('ij,ij->i', a, b)": None,
}

# Rows that may be over the limit, as patterns of "dtype expression".
REASONS = {
    r"^bool a \*\* 2": "the result is int64 as from power(); NumPy's operator makes it int8",
    r" cumsum\(a\)": "a long axis is read twice, so that threads can share it",
    r"float16 (abs|real|imag)\(": "16-bit floats go through float32, where NumPy only moves bits",
    r" tile\(": "the operand is copied once, so that its repeats are not decompressed again",
}


def added(x: np.ndarray, index: Any, source: np.ndarray) -> np.ndarray:
    result = x.copy()
    np.add.at(result, index, source)
    return result


NUMPY = {
    **vars(np),
    "erf": scipy.special.erf,
    "erfc": scipy.special.erfc,
    "softmax": scipy.special.softmax,
    "norm": np.linalg.norm,
    "real": lambda x: x.real.copy(),  # NumPy's are views
    "imag": lambda x: x.imag.copy(),
    "index_add": added,
    "scatter_add": lambda x, i, source, _: added(x, (np.arange(len(x))[:, None], i), source),
}


def expressions() -> Iterator[tuple[str, str]]:
    """Each row, in our spelling and in NumPy's."""
    for signature in signatures():
        name, parameters = signature[:-1].split("(")
        texts = []
        if isinstance(getattr(np, name, None) or NUMPY.get(name), np.ufunc) or name in (
            "real",
            "imag",
        ):
            texts = [f"{name}(a, b)" if parameters == "x, y" else f"{name}(a)"] * (name != "matmul")
        elif re.fullmatch(r"x, axis=None, (dtype.*)?keepdims=False", parameters):
            texts = [f"{name}(a, axis={axis})" for axis in (None, 0, 1)]
        yield from ((text, text) for text in texts)
    yield from ((ours, theirs or ours) for ours, theirs in COMPOSED.items())


def operands(dtype: np.dtype, cells: int) -> dict[str, np.ndarray]:
    """Noise from 1 to 100, which hardly compresses and is in the domain of most functions."""
    generator = np.random.default_rng(0)
    side = math.isqrt(cells)
    noise = generator.uniform(1, 100, (3, side, side))
    values = noise[:2] + 1j * noise[2] / 50 if dtype.kind == "c" else noise[:2]
    a, b = (values > 50) if dtype.kind == "b" else values.astype(dtype)
    indices = {"rows": side, "columns": side, "order": (side, side)}
    return {
        "a": a,
        "b": b,
        "cells": generator.integers(0, side * side, cells // 16),
        **{name: generator.integers(0, side, shape) for name, shape in indices.items()},
    }


def best_time(run: Callable[[], object]) -> float:
    times = []
    while len(times) < 3 and sum(times) < 0.3:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def sweep(store: Store, cells: int, pattern: str) -> Iterator[tuple[str, float, float, float]]:
    """Each row with our time, NumPy's, and that of only reading the operands."""
    for dtype in DTYPES:
        rows = [pair for pair in expressions() if re.search(pattern, f"{dtype} {pair[0]}")]
        arrays = operands(dtype, cells) if rows else {}
        for name, values in arrays.items():
            store.put(name, values)
        store.commit()
        reading = {name: best_time(lambda name=name: store.query(name)) for name in arrays}
        for ours, theirs in rows:
            try:
                times = (
                    best_time(lambda text=ours: store.query(text)),
                    best_time(lambda text=theirs, names=arrays: eval(text, NUMPY, names)),
                )
            except (Error, TypeError, ValueError):
                continue  # not defined for this dtype
            names = set(re.findall(r"\w+", ours))
            yield f"{dtype} {ours}", *times, sum(reading.get(name, 0) for name in names)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="", help='of "dtype expression"')
    parser.add_argument("--cells", type=int, default=1 << 22)
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--above", type=float, default=LIMIT, help="print rows over this ratio")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    ratios, unexplained = [], 0
    with (
        tempfile.TemporaryDirectory() as folder,
        Store(f"{folder}/s.tdb", threads=options.threads) as store,
    ):
        for row, ours, theirs, reading in sweep(store, options.cells, options.pattern):
            ratios.append(ratio := ours / theirs)
            reason = next((why for rows, why in REASONS.items() if re.search(rows, row)), "")
            reason = "decompressing" if ours - reading <= LIMIT * theirs else reason
            unexplained += ratio > LIMIT and not reason
            if ratio > options.above:
                times = f"{ours * 1e3:8.2f} ms, NumPy {theirs * 1e3:7.2f} ms {ratio:6.1f}x"
                print(f"{row:45}{times}  {reason * (ratio > LIMIT)}", flush=True)
    over = sum(ratio > LIMIT for ratio in ratios)
    print(
        f"{len(ratios)} rows take {np.exp(np.log(ratios).mean()):.2f} of NumPy's time in geometric"
    )
    print(f"mean; {over} take over {LIMIT} times as long, {unexplained} of them without a reason")
    return int(unexplained > 0)


if __name__ == "__main__":
    sys.exit(main())
