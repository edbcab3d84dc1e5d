"""How wide.py times a piece of work by each route, and its made-up values."""

import os
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("TENSORDB_BUILD", ROOT / "build"))
sys.path.insert(0, str(BUILD / "python"))

import tensordb  # noqa: E402

rng = np.random.default_rng(7)


def timed(work: Callable[[], Any], repeats: int = 1) -> float:
    return 1e3 * min(timeit.repeat(work, number=1, repeat=repeats))


def in_c(db: Any, *words: Any) -> float:
    return float(subprocess.check_output([BUILD / "bench/timer", db.path, *map(str, words)]))


def in_tool(db: Any, command: str, *words: Any, script: str = "") -> float:
    line = [BUILD / "tensordb", command, db.path, *words]
    options: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return timed(lambda: subprocess.run(line, input=script.encode(), check=True, **options))


def in_script(db: Any, statements: Iterator[str]) -> float:
    return in_tool(db, "exec", "-f", "-", script="\n".join(statements))


def show(label: str, *times: float, note: str = "") -> None:
    print(f"{label:58}{''.join(f'{time:9.1f}' for time in times):27}  {note}", flush=True)


def show_query(
    db: Any,
    label: str,
    text: str,
    note: str = "",
    before: Callable[[], None] = lambda: None,
    spelled: bool = True,
) -> None:
    ways = [
        lambda: timed(lambda: db.query(text).compute()),
        lambda: in_c(db, "read", text),
        lambda: in_tool(db, "query", text, "-o", "-", "--format", "npy"),
    ]

    def once(way: Callable[[], float]) -> float:
        before()
        return way()

    label += f": {text}" * spelled
    show(label, *(min(once(way), once(way)) for way in ways), note=note)


def show_cold(path: str, label: str, texts: list[str]) -> None:
    """Of a store that is closed, since a mapped page stays in the cache."""

    def evict() -> None:
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    closed = SimpleNamespace(path=path, query=lambda text: tensordb.open(path).query(text))
    for text in texts:
        show_query(closed, label, text, f"{os.path.getsize(path) >> 20} MiB", before=evict)


def walk(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    steps = rng.standard_normal(int(np.prod(shape)), np.float32)
    return (
        (1000 + 0.1 * steps + 50 * np.sin(np.arange(steps.size) / 5000))
        .astype(dtype)
        .reshape(shape)
    )
