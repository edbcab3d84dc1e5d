"""Time one frame for each commit, and trim. It takes under a minute.

Appends with chosen chunks are shown against those with chunks one frame deep, as milliseconds for
each commit on the clock and of the processor. Each is the mean over whole rows of chunks, in the
best of three turns. The two kinds alternate, since a disk's pace drifts.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("TENSORDB_BUILD", ROOT / "build"))
sys.path.insert(0, str(BUILD / "python"))

import tensordb  # noqa: E402
import tensordb.xarray  # noqa: E402

Shape = tuple[int, ...]
Way = Callable[[Any, Any], float | None]

# The shape of a frame, and how many make a turn: whole rows of chosen chunks.
FRAMES = {(32, 32): 32, (128, 256): 16, (512, 1024): 16, (50_000,): 128}
TURNS = 3


def field(count: int, shape: Shape) -> Any:
    """Smooth, with noise."""
    waves = sum(np.sin(axis / 40, dtype="f4") for axis in np.ogrid[tuple(map(slice, shape))])
    return 280 + 10 * waves + np.random.default_rng(7).random((count, *shape), "f4")


def processor_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(work: Callable[..., float | None], *args: Any) -> tuple[float, float]:
    """Milliseconds on the clock, unless the work gives its own, and of the processor."""
    clock, processor = time.perf_counter(), processor_time()
    own = work(*args)
    return own or 1e3 * (time.perf_counter() - clock), 1e3 * (processor_time() - processor)


def in_python(db: Any, frames: Any) -> None:
    for frame in frames:
        db.append("a", frame)


def in_c(db: Any, _: Any) -> float:
    return float(subprocess.check_output([BUILD / "bench/timer", db.path, "frames", "source"]))


def in_language(db: Any, frames: Any) -> None:
    for index in range(len(frames)):
        db.exec(f"append(a, source[{index}])")


def by_import(db: Any, frames: Any) -> None:
    for index in range(len(frames)):
        file = Path(db.path).with_name(f"{index}.npy")
        line: list[Any] = [BUILD / "tensordb", "import", db.path, file, "--as", "a", "--append"]
        subprocess.run(line, check=True, capture_output=True)


def from_xarray(db: Any, frames: Any) -> None:
    dims = db["a"].dims
    for label, frame in enumerate(frames, len(db["a"])):
        part = xr.Dataset({"a": (dims, frame[None])}, {"time": [label]})
        tensordb.xarray.store(part, db, append_dim="time")


WAYS: dict[str, Way] = {
    "Python": in_python,
    "C": in_c,
    "language": in_language,
    "import": by_import,
    "xarray": from_xarray,
}


def empty_store(path: Path, way: Way, frames: Any, chunks: Shape | None) -> Any:
    db, shape = tensordb.open(path), frames.shape[1:]
    dims = ("time", "y", "x")[: frames.ndim] if way is from_xarray else None
    db.create("a", (0, *shape), "f4", chunks=chunks, dims=dims)
    if dims:
        db.create("time", (0,), "i8", dims=("time",))
    if way in (in_c, in_language):
        db.store("source", frames, chunks=(1, *shape))
    return db


def time_commits(folder: Path, way: Way, frames: Any) -> Any:
    """Rows for chosen chunks and thin ones; columns for the clock and the processor."""
    layouts, spent = [None, (1, *frames.shape[1:])], np.zeros((TURNS, 2, 2))
    stores = [empty_store(folder / f"{n}.tdb", way, frames, layouts[n]) for n in range(2)]
    for turn in spent:
        for row, db in zip(turn, stores, strict=True):
            row[:] = timed(way, db, frames)
    for db in stores:
        assert np.array_equal(db["a"][-len(frames) :].compute(), frames)
        db.close()
        os.remove(db.path)
    return spent.min(axis=0) / len(frames)


def commits(folder: Path) -> None:
    print(f"{'frame':14}{'way':10}{'chosen':>8}{'thin':>8}{'ratio':>7}   processor:")
    for shape, count in FRAMES.items():
        frames = field(count, shape)
        for index, frame in enumerate(frames):
            np.save(folder / f"{index}.npy", frame[None])
        for name, way in WAYS.items() if count < 100 else [("Python", in_python)]:
            both = time_commits(folder, way, frames).T
            cells = "".join(f"{a:8.2f}{b:8.2f}{a / b:7.2f}" for a, b in both)
            print(f"{shape!s:14}{name:10}{cells}", flush=True)


def time_query(db: Any, text: str) -> float:
    def work() -> None:
        db.query(text).compute()

    return min(timed(work)[1] for _ in range(7))


def show_reads(label: str, db: Any) -> None:
    queries = ["a[:, 100, 100]", "a[-1]", "mean(a, axis=0)", "sum(a)"]
    times = [time_query(db, text) for text in queries]
    print(f"{label:32}{os.path.getsize(db.path) / 1e6:8.1f}", *(f"{t:8.2f}" for t in times))


def reads(folder: Path) -> None:
    """203 frames, so that three are in a tail, and the ring's first chunks are cut."""
    frames = field(203, (256, 512))
    print(f"\n{'203 frames of 256 x 512':32}      MB   series    plane     mean      sum")
    with tensordb.open(folder / "whole.tdb") as db:
        db["a"] = frames
        show_reads("stored at once", db)
    with empty_store(folder / "grown.tdb", in_python, frames, None) as db:
        in_python(db, frames)
        show_reads("one for each commit", db)
        for turn in range(1, 4):
            for frame in frames:
                with db.write() as tx:
                    tx.append("a", frame)
                    tx.trim("a", 1)
            show_reads(f"as a ring, after turn {turn}", db)
        assert np.array_equal(db["a"].compute(), frames)


def trims(folder: Path) -> None:
    print(f"\n{'trim and commit':32}{'1':>16}{'8':>16}{'100':>16} frames")
    frames = field(100, (128, 256))
    for length in 400, 2000:
        with empty_store(folder / f"{length}.tdb", in_python, frames, None) as db:
            for _ in range(length // len(frames)):
                db.append("a", frames)
            times = [
                np.min([timed(db.trim, "a", count) for _ in range(TURNS)], axis=0)
                for count in (1, 8, 100)
            ]
        os.remove(db.path)
        print(f"{f'of {length} frames of 128 x 256':32}", end="")
        print("".join(f"{clock:10.2f}{processor:6.2f}" for clock, processor in times))


PARTS = [commits, reads, trims]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(part.__name__ for part in PARTS))
    parser.add_argument("--folder", default=ROOT)
    options = parser.parse_args()
    for part in PARTS:
        if part.__name__ in options.parts or not options.parts:
            with tempfile.TemporaryDirectory(prefix="build-bench-", dir=options.folder) as folder:
                part(Path(folder))


if __name__ == "__main__":
    main()
