"""The scaled encoding and Rice segments against docs/format.md, and their fixture.

Run as a program, this writes the fixture.
"""

import gzip
import tempfile
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from format_reader import Reader
from harness import Store, same_bits, tool
from test_format import noise

FIXTURE = Path(__file__).parent / "fixtures" / "format-2-scaled.gz"
PACKINGS = [(0.0013, 271.7), (0.0017, 269.1)]


def on_the_grid():
    """Whole numbers, which is the grid of a tolerance of 0.5. Each draws other choices."""
    shape = (40, 32)
    slopes = (noise(32, 7, 1) - 64).cumsum()
    coast = (slopes + noise((300, 32), 2) + noise((300, 32), 2, 1)).astype("f4")
    coast[3:9, 5:20] = coast[30:50] = coast[128:256] = np.nan
    coast[1, 1:3] = np.inf, 1e30

    tall = (noise((128, 32), 4, 8) - 8) >> noise((128, 32), 2, 9)

    def rough(seed):
        return (noise(shape, 4, seed) - 8) >> noise(shape, 2, seed + 1)

    return {
        "coast": coast,
        "left": rough(0).cumsum().reshape(shape).astype("f8"),
        "plane": rough(2).cumsum(0).cumsum(1).astype("f4"),
        "drifting": (rough(4).cumsum(0) + rough(6) * 2).cumsum(1).astype("f4"),
        "noisy": (rough(4).cumsum(0) + rough(6) * 5).cumsum(1).astype("f4"),
        "noisier": (4 * tall.cumsum().reshape(-1, 32) + slopes).astype("f4"),
        "wide": noise(shape, 20).astype("f8"),
    }


def packed_integers(part):
    return (noise((4, 20, 32), 5, part).cumsum(2) + 900 * part).astype("i2")


def write_sample(folder):
    path = folder / "x.tdb"
    with Store(path) as store:
        for name, values in on_the_grid().items():
            store.put(name, values + values.dtype.type(0.25))
            store.run(f"store('{name}', `{name}`, tolerance=0.5)")
        store.commit()
    for part, (factor, offset) in enumerate(PACKINGS):
        with netCDF4.Dataset(folder / "part.nc", "w") as file:
            for dim, length in [("time", None), ("y", 20), ("x", 32)]:
                file.createDimension(dim, length)
            variable = file.createVariable("packed", "i2", ("time", "y", "x"))
            variable[:] = packed_integers(part)
            variable.setncatts({"scale_factor": factor, "add_offset": offset})
        tool("import", path, folder / "part.nc", "--append")
    tool("exec", path, "rechunk(packed)")
    tool("backup", path, folder / "copy.tdb")
    return folder / "copy.tdb"


@pytest.mark.parametrize("source", ["fixture", "today"])
def test_both_readers_get_the_values_and_meet_every_choice(tmp_path, source):
    path = write_sample(tmp_path) if source == "today" else tmp_path / "fixture.tdb"
    if source == "fixture":
        path.write_bytes(gzip.decompress(FIXTURE.read_bytes()))
    parts = [packed_integers(i) * factor + offset for i, (factor, offset) in enumerate(PACKINGS)]
    reader = Reader(path)
    tensors = reader.tensors()
    with Store(path, writes=False) as store:
        for name, values in {**on_the_grid(), "packed": np.concatenate(parts)}.items():
            assert same_bits(tensors[name], values), name
            assert same_bits(store.query(f"`{name}`"), values), name
    choices = {
        "tolerance": [0.5],
        "tag": [5],
        "numbers": [2, 4],
        "single": [0, 1],
        "pieces": [False, True],
        "strays": [False, True],
        "rice mask": range(3),
        "inertia": range(5),
    }
    missing = {(part, one) for part, some in choices.items() for one in some} - reader.met
    assert not missing
    assert tool("verify", path).stdout == "ok\n"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        FIXTURE.write_bytes(gzip.compress(write_sample(Path(scratch)).read_bytes(), mtime=0))
