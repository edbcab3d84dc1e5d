"""Save ten checkpoints of GPT-2 whole, each with one layer changed, and see what they cost.

    python bench/checkpoints.py [--model FILE.safetensors] [--folder FOLDER]

Checkpoints are imported by the tool and assigned in Python by turns. The exit status is 1 if the
store is over 5% larger than one copy plus the changed layers, if a snapshot does not read back, or
if `diff` names or reads anything but the layer that changed.
"""

import argparse
import json
import math
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

BUILD = Path(os.environ.get("TENSORDB_BUILD", Path(__file__).resolve().parents[1] / "build"))
sys.path.insert(0, str(BUILD / "python"))
import tensordb  # noqa: E402

CHECKPOINTS = 10
Model = dict[str, NDArray[np.float32]]


def download() -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("openai-community/gpt2", "model.safetensors"))


def mapped(path: Path) -> Model:
    """Arrays that write through to the file."""
    data = np.memmap(path, np.uint8, "r+")
    start = 8 + int(data[:8].view("<u8")[0])
    header = json.loads(data[8:start].tobytes())
    header.pop("__metadata__", None)
    return {
        name: data[start:][slice(*entry["data_offsets"])].view("<f4").reshape(entry["shape"])
        for name, entry in header.items()
    }


def layer(model: Model, number: int) -> list[str]:
    """Its weights; `attn.bias` is the causal mask, which training leaves alone."""
    names = (name for name in model if name.startswith(f"h.{number}."))
    return sorted(name for name in names if not name.endswith(".attn.bias"))


def tool(*args: object) -> subprocess.CompletedProcess[str]:
    line = [str(BUILD / "tensordb"), *map(str, args)]
    return subprocess.run(line, capture_output=True, text=True, check=True)


def cpu_seconds() -> float:
    uses = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(use.ru_utime + use.ru_stime for use in uses)


def chunks_in(db: tensordb.Store, names: list[str]) -> int:
    tensors = (db[name] for name in names)
    return sum(math.prod(-(-n // c) for n, c in zip(x.shape, x.chunks or ())) for x in tensors)


def save(db: tensordb.Store, path: Path, model: Model, step: int) -> str:
    if step % 2 == 0:
        tool("import", db.path, path, "--replace")
    else:
        with db.write() as tx:
            for name, values in model.items():
                tx[name] = values
    db.snapshot(f"step-{step}")
    return "assign" if step % 2 else "import"


def run(source: Path, folder: Path) -> bool:
    path = Path(shutil.copyfile(source, folder / "model.safetensors"))
    model, rng, db = mapped(path), np.random.default_rng(0), tensordb.open(folder / "model.tdb")
    sound, needed = True, 0
    print("step  saved by  CPU s  store MB  diff: tensors  chunks read  CPU s")
    for step in range(CHECKPOINTS):
        changed = layer(model, step) if step else []
        for name in changed:
            model[name] += np.float32(1e-3) * rng.standard_normal(model[name].shape, np.float32)
        start = cpu_seconds()
        way = save(db, path, model, step)
        size = os.path.getsize(db.path)
        print(f"{step:4}  {way:8}  {cpu_seconds() - start:5.2f}  {size / 1e6:8.1f}", end="")
        needed += sum(db[name].stored_bytes for name in changed) if step else size
        if step:
            start = cpu_seconds()
            done = tool("diff", db.path, f"step-{step - 1}", f"step-{step}", "--json", "--stats")
            spent, named = cpu_seconds() - start, [row["name"] for row in json.loads(done.stdout)]
            read = next(int(word) for word in done.stderr.split() if word.isdigit())
            sound &= named == changed and read == 2 * chunks_in(db, changed)
            print(f"  {len(named):13}  {read:11}  {spent:5.2f}", end="")
        print()
    first = mapped(Path(shutil.copyfile(source, folder / "first.safetensors")))
    for step, expected in [(0, first), (CHECKPOINTS - 1, model)]:
        with db.read(f"step-{step}") as then:
            sound &= all(np.array_equal(then[name], x) for name, x in expected.items())
    db.verify()
    plain = sum(x.nbytes for x in model.values())
    print(f"A checkpoint is {plain / 1e6:.1f} MB, in {chunks_in(db, list(model))} chunks.")
    print(f"One stored copy and the changed layers are {needed / 1e6:.1f} MB.")
    print(f"The store is {size / 1e6:.1f} MB, {size / needed - 1:.1%} more.")
    return sound and size <= 1.05 * needed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="default: openai-community/gpt2, from the Hub")
    parser.add_argument("--folder", help="for 2 GB of temporary files")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        sys.exit(0 if run(args.model or download(), Path(folder)) else "a target was missed")


if __name__ == "__main__":
    main()
