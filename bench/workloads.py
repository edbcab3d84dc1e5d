"""The data that every system is given, and the rows that are timed."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse


def field(steps: int, seed: int) -> np.ndarray:
    """A smooth field around 280 with noise of 0.05, on a quarter-degree grid."""
    rng = np.random.default_rng(seed)
    y, x = np.ogrid[0 : np.pi : 721j, 0 : 2 * np.pi : 1440j]
    out = np.empty((steps, 721, 1440), np.float32)
    for t in range(steps):
        out[t] = 270 + 25 * np.sin(y) + 8 * np.sin(3 * x + 0.05 * t + seed) * np.sin(2 * y)
        out[t] += 0.05 * rng.standard_normal((721, 1440), np.float32)
    return out


def photons(frames: int) -> np.ndarray:
    """Poisson counts whose mean runs from 100 to 500 across the image."""
    rng = np.random.default_rng(2)
    y, x = np.ogrid[:1024, :1024]
    mean = 300 + 200 * np.sin(x / 150) * np.cos(y / 170)
    return np.stack([rng.poisson(mean).astype(np.uint16) for _ in range(frames)])


def scattered(side: int, entries: int) -> scipy.sparse.coo_array:
    """Unsorted entries with skewed rows and columns, and small whole-number values."""
    rng = np.random.default_rng(3)
    skewed = [rng.permutation(side)[(rng.random(entries) ** 2 * side).astype(int)] for _ in "rc"]
    cells = np.unique(skewed[0] * side + skewed[1])
    rng.shuffle(cells)
    values = rng.geometric(0.4, len(cells)).astype(np.float32)
    rows, columns = np.array(np.divmod(cells, side), np.int32)  # SciPy is faster with these
    return scipy.sparse.coo_array((values, (rows, columns)), shape=(side, side))


def operands_of(text: str) -> str:
    return "".join(sorted(set(re.findall(r"\b[abusx]\b", text))))


@dataclass
class Row:
    """`run(system, rng)` makes `calls` calls; with NumPy or SciPy it gives the right answer."""

    name: str
    run: Callable[[Any, np.random.Generator], Any]
    calls: int = 1
    uses: str = ""  # the tensors that it reads, if not just the main one
    writes: bool = False


def reads(name: str, calls: int, pick: Callable[..., tuple]) -> Row:
    """Reads at places that differ from call to call, so that no cache can answer."""

    def run(system: Any, rng: np.random.Generator) -> list[np.ndarray]:
        places = rng.integers(0, np.subtract(system.shape, system.margin), (calls, system.rank))
        return [system.read(pick(*place)) for place in places.tolist()]

    return Row(name, run, calls)


def formula(name: str, text: str) -> Row:
    return Row(name, lambda system, _: system.compute(text), uses=operands_of(text))


def updates(system: Any, rng: np.random.Generator) -> None:
    for place in rng.integers(0, system.shape, (20, 3)):
        system.update(tuple(map(int, place)), 280.5)


DENSE = [
    Row("ingest `a`", lambda system, _: system.ingest("a"), writes=True),
    Row("read all of `a`", lambda system, _: system.read((slice(None),) * 3)),
    reads("one element", 200, lambda t, y, x: (t, y, x)),
    reads("box 8x64x64", 50, lambda t, y, x: np.s_[t : t + 8, y : y + 64, x : x + 64]),
    reads("series `a[:, y, x]`", 20, lambda t, y, x: np.s_[:, y, x]),
    reads("plane `a[t]`", 10, lambda t, y, x: (t,)),
    formula("`sum(a)`, from summaries", "a.sum()"),
    formula("`mean(a, axis=0)`", "a.mean(axis=0)"),
    formula("`std(a, axis=0)`", "a.std(axis=0)"),
    formula("`max(u, axis=2)`", "u.max(axis=2)"),
    formula("`sum((a - b)**2)`", "((a - b) ** 2).sum()"),
    formula("`sum(sin(a) * cos(b))`", "(sin(a) * cos(b)).sum()"),
    formula("`count_nonzero(a > 300)`, partly from summaries", "count_nonzero(a > 300)"),
    Row("store `a - mean(a, axis=0)`", lambda system, _: system.store_anomaly(), writes=True),
    Row("durable update of one element", updates, calls=20, writes=True),
]

SPARSE = [
    Row("sparse ingest, unsorted", lambda system, _: system.ingest("s"), writes=True),
    reads("one row", 10, lambda row, column: np.s_[row : row + 1, :]),
    reads("one column", 2, lambda row, column: np.s_[:, column : column + 1]),
    formula("`sum(s, axis=0)`", "s.sum(axis=0)"),
    formula("`s @ x`", "s @ x"),
    formula("`sum(abs(s - s.T))`", "abs(s - s.T).sum()"),
]
