"""Time tensordb away from the headline rows, to find cliffs: odd shapes, dtypes and habits.

Times are in ms: through Python, through C, and for the tool as a whole process, which writes a
result out as .npy. Expressions are shown beside NumPy on the same array in RAM.
"""

import argparse
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from wide_analyses import algebra, analyses, cold_analyses, labels, packed, real_field, variables
from wide_datasets import datasets
from wide_timing import (
    ROOT,
    in_c,
    in_script,
    in_tool,
    rng,
    show,
    show_cold,
    show_query,
    tensordb,
    timed,
    walk,
)

CELLS = 1 << 25


def expressions(db: Any, label: str, a: np.ndarray, texts: list[str], chunks: Any = None) -> None:
    file = Path(db.path).with_name("a.npy")
    np.save(file, a)
    os.sync()
    times = [timed(lambda: db.store("a", a, chunks=chunks))]
    if not chunks:
        times += [in_c(db, "store", "a"), in_tool(db, "import", file, "--as", "c/0", "--replace")]
    show(f"{label}: store", *times, note=f"ratio {a.nbytes / db['a'].stored_bytes:.2f}")
    for text in texts:
        numpy = timed(lambda: np.array(eval(text, vars(np), {"a": a}), order="C", copy=None))  # noqa: B023
        show_query(db, label, text, f"NumPy {numpy:.0f}")


def shapes(db: Any) -> None:
    for shape in [
        (10, 10),
        (CELLS,),
        (CELLS // 3, 3),
        (3, CELLS // 3),
        (5792, 5792),
        (32,) * 5,
        (40, 512, 512, 3),
    ]:
        reductions = [f"a.{op}(axis={axis})" for op in ("sum", "argmax") for axis in (0, -1)]
        views = [
            "a.copy()",
            "a.T.copy()",
            "a[::3].copy()",
            "a[..., ::-1].copy()",
            "a.reshape(-1)[5::2].copy()",
        ]
        expressions(
            db,
            str(shape),
            walk(shape),
            [*views, *reductions, "a.T.std(axis=0)", "(a[1:] * a[:-1]).sum()"],
        )


def dtypes(db: Any) -> None:
    texts = ["a.copy()", "(a * a).sum()", "a.max(axis=0)", "a.mean(axis=2)"]
    for name in ("bool", "int8", "uint16", "int32", "int64", "float16", "float64", "complex64"):
        values = walk((128, 512, 512)) - 950
        expressions(db, name, (values > 50 if name == "bool" else values).astype(name), texts)


def textures(db: Any) -> None:
    shape = (128, 512, 512)
    kinds = {
        "incompressible": rng.integers(0, 2**32, shape, np.uint32),
        "normal": rng.standard_normal(shape, np.float32),
        "a fifth NaN": np.where(rng.random(shape, np.float32) < 0.2, np.nan, walk(shape)),
        "mostly zero": rng.poisson(0.1, shape).astype(np.float32),
        "labels": (walk(shape) // 20).astype(np.int8),
        "decimals": walk(shape, np.float64).round(2),
    }
    for label, values in kinds.items():
        expressions(db, label, values, ["nanmean(a, axis=0)"])


def chunkings(db: Any) -> None:
    a = walk((128, 512, 512))
    db["b"] = a
    for chunks in [(1, 512, 512), (128, 16, 16), (7, 50, 90), (4, 8, 8)]:
        expressions(db, f"chunks {chunks}", a, ["a.copy()", "a.mean(axis=0)"], chunks)
        show_query(db, f"chunks {chunks}, b's as chosen", "sum(a * b)")
        show(f"chunks {chunks}: rechunk", timed(lambda: db.rechunk("a", (128, 8, 32))))


def in_one_transaction(db: Any, steps: Iterator[Any], step: Callable[[Any, Any], Any]) -> float:
    def work() -> None:
        with db.write() as tx:
            for item in steps:
                step(tx, item)

    return timed(work)


def small_writes(db: Any) -> None:
    db["a"] = walk((128, 512, 512))
    cells = [tuple(cell) for cell in rng.integers(0, (128, 512, 512), (100_000, 3)).tolist()]

    def increment(tx: Any, cell: tuple[int, ...]) -> None:
        tx["a"][cell] += 1

    show(
        "100,000 point writes",
        in_one_transaction(db, iter(cells), lambda tx, c: tx["a"].__setitem__(c, 1)),
        in_c(db, "set", "a", len(cells)),
        in_script(db, (f"a[{cell}] = 3" for cell in cells)),
    )
    show("20,000 times a[cell] += 1", in_one_transaction(db, iter(cells[:20_000]), increment))
    small, row = walk((10, 10)), walk((256,))
    db["small"], db["row"] = small, row
    names = (f"python/{i}" for i in range(10_000))
    show(
        "10,000 small tensors",
        in_one_transaction(db, names, lambda tx, name: tx.store(name, small)),
        in_c(db, "store", "small", 10_000),
        in_script(db, (f"t{i} = small" for i in range(10_000))),
    )
    show_query(db, "among 30,000 tensors", "a[1, 2, 3]")
    db.create("rows", (0, 256), "float32")
    show(
        "50,000 rows appended",
        in_one_transaction(db, iter(range(50_000)), lambda tx, _: tx.append("rows", row)),
        in_c(db, "append", "row", 50_000),
        in_script(db, ("append(rows, row)" for _ in range(50_000))),
    )
    for label in ("no snapshots", "100 snapshots"):
        show(
            f"200 commits, {label}", timed(lambda: [db["a"].__setitem__(c, 2) for c in cells[:200]])
        )
        for i in range(100 if label.startswith("no") else 0):
            db["a"][cells[i]] = i
            db.snapshot(f"s{i}")
    show_query(db, "100 snapshots", "a.mean(axis=0)")


def live_frames(db: Any) -> None:
    frames, done = walk((8, 1024, 1024), np.uint16), threading.Event()
    db.create("movie", (0, 1024, 1024), "uint16")

    def watch() -> None:
        while not done.wait(0.01):
            with db.read() as tx:
                tx["movie"][-1:].sum().compute()

    reader = threading.Thread(target=watch)
    reader.start()
    show(
        "100 frames of 2 MB, one per commit, with a reader",
        timed(lambda: [db.append("movie", frames[i % 8]) for i in range(100)]),
    )
    done.set()
    reader.join()


def sparse(db: Any) -> None:
    side, count = 10**6, 10**7
    entries = (np.ones(count, np.float32), rng.integers(0, side, (2, count)))
    show(
        "sparse: store",
        timed(lambda: db.store("s", scipy.sparse.coo_array(entries, shape=(side, side)))),
    )
    cells = [tuple(cell) for cell in rng.integers(0, side, (100_000, 2)).tolist()]
    show(
        "sparse: 100,000 random inserts",
        in_one_transaction(db, iter(cells), lambda tx, c: tx["s"].__setitem__(c, 2)),
        in_c(db, "set", "s", len(cells)),
        in_script(db, (f"s[{j}, {i}] = 2" for i, j in cells)),
    )
    show(
        "sparse: 200 commits of one insert",
        timed(lambda: [db["s"].__setitem__(c, 3) for c in cells[:200]]),
    )
    db["m"] = walk((side, 16))
    for text in [
        "s.sum(axis=1)",
        "s.var(axis=0)",
        "s.argmax(axis=1)",
        "(s * s.T).sum()",
        "s @ m",
        "(s[:50000] @ s).sum()",
        "(s @ tosparse(m)).sum()",
    ]:
        show_query(db, "sparse", f"todense({text})")


def cold_cache(db: Any) -> None:
    db["a"] = walk((512, 512, 512))
    db.close()
    show_cold(db.path, "cold", ["(+a).sum()", "a.mean(axis=0)", "a[:, 9, 9].copy()"])


def threads(db: Any) -> None:
    """The serial fraction is by Amdahl's law, from the times on one thread and on all."""
    a, cores = walk((512, 512, 512)), len(os.sched_getaffinity(0))
    times: dict[str, list[float]] = {"ingest": [], "scan": []}
    for count in (1, cores):
        with tensordb.open(db.path, threads=count) as own:
            times["ingest"].append(timed(lambda: own.store("a", a), 3))
            times["scan"].append(timed(lambda: own.query("a.std(axis=0)").compute(), 3))
    for label, (one, many) in times.items():
        serial = (cores * many / one - 1) / max(cores - 1, 1)
        print(f"{label}: {one:.0f} ms on 1 thread, {many:.0f} on {cores}; {serial:.2f} is serial")


PARTS = [
    shapes,
    dtypes,
    textures,
    chunkings,
    small_writes,
    live_frames,
    sparse,
    analyses,
    labels,
    algebra,
    datasets,
    packed,
    variables,
    real_field,
    cold_cache,
    cold_analyses,
    threads,
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(part.__name__ for part in PARTS))
    parser.add_argument("--folder", default=ROOT)
    options = parser.parse_args()
    np.seterr(over="ignore")  # in its float16 sums
    print(f"{'':58}{'Python':>9}{'C':>9}{'tool':>9}")
    for part in PARTS:
        if part.__name__ in options.parts or not options.parts:
            with (
                tempfile.TemporaryDirectory(prefix="build-bench-", dir=options.folder) as folder,
                tensordb.open(Path(folder) / "wide.tdb") as db,
            ):
                part(db)


if __name__ == "__main__":
    main()
