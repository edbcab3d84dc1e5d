"""Format 2 against docs/format.md, as it is written today and as its fixture has it.

Run as a program, this writes the fixture. That is for a new format only: keep the old ones.
"""

import gzip
import mmap
import tempfile
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from format_reader import SCALED, TAIL, TRIMMED, Reader, Text, dense_of
from harness import Store, same_bits, tool
from test_format import FAR, dense_tensors, noise, parts_of_format_1
from test_sparse_pages import check_random_reads

FIXTURE = Path(__file__).parent / "fixtures" / "format-2.gz"
NAMES = [f"cell-{i}" for i in range(460)]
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


def rounded():
    """Rounding has left -0.0 in each."""
    digits = noise(300, 8) - 128
    return {
        "rounded32": np.round(digits / 30).astype("f4"),
        "rounded64": np.round(digits / 3000, 2),
        "converted": np.round(noise((40, 64), 4).cumsum(1) % 90 / 10, 1).astype("f4") / -0.3048,
        "widened": np.round(digits / 3000, 2).astype("f4").astype("f8"),
    }


def phrases():
    """Too many values for a table, in short runs that recur: Zstandard takes them whole."""
    return {"phrases": noise((600, 2), 60)[noise(1000, 20) % 600].ravel().astype("i8")}


def sparse_tensors():
    """Pages without an index, and with each kind of index."""
    return {
        "few": noise((3, 9), 1).astype("c8"),
        "runs": noise((3, 500), 2, 2).astype("u1"),
        "marked_runs": noise((3, 1900), 2, 3) > 0,
        "short_rows": (noise((700, 4), 1, 4) * 2.5).astype("f4"),
        "marked": noise(6000, 2, 5) > 0,
        "few_columns": (noise((8, 900), 4, 7) * (noise(900, 2, 8) == 0)).astype("u1"),
        "scattered": noise((3, 40_000), 6, 9) == 0,
        "cube": noise((3, 20, 30), 2, 6) > 0,
    }


def labels():
    """Out of order, so that its chunks get filters."""
    return (np.arange(2600) * 7 % 2600).astype("i2")


def write_scaled(store, folder):
    for name, values in on_the_grid().items():
        store.tx.store(name, values + values.dtype.type(0.25), tolerance=0.5)
    for part, (factor, offset) in enumerate(PACKINGS):
        with netCDF4.Dataset(folder / "part.nc", "w") as file:
            for dim, length in [("time", None), ("y", 20), ("x", 32)]:
                file.createDimension(dim, length)
            variable = file.createVariable("packed", "i2", ("time", "y", "x"))
            variable[:] = packed_integers(part)
            variable.setncatts({"scale_factor": factor, "add_offset": offset})
        store.tx.import_file(folder / "part.nc", if_exists="append")
    store.run("rechunk(packed)")


def write_text(store):
    store.run(f"names = {NAMES[:450]}; rare = tosparse([None, 'é', None])")
    store.commit()
    store.run(f"append(names, {NAMES[450:]}); kinds = categorical(['b', 'a'])")
    store.run("sizes = categorical(['L', None], ['S', 'M', 'L'], ordered=True)")


def write_rings(store):
    """With origins, an offset, dead cells and a tail."""
    store.run("ring = arange(90).reshape(9, 10); rechunk(ring, (8, 4))")
    store.run("sparse_ring = tosparse(arange(130).reshape(13, 10) % 3)")
    store.commit()
    for row in range(9, 13):
        store.run(f"append(ring, arange(10) + {10 * row})")
        store.commit()
    store.run("trim(ring, 3); trim(ring, 1, axis=1); ring[0, 0] = -1")
    store.run("trim(sparse_ring, 3); trim(sparse_ring, 1, axis=1)")


def interrupted(path, statement):
    """The file as if power had failed after the statement's commit, before that of its clean-up.

    LMDB's commits take turns between two headers, so the second goes over the present one."""
    before = path.read_bytes()
    tool("exec", path, statement)
    image = bytearray(path.read_bytes())
    headers = [slice(start, start + 152) for start in (0, mmap.PAGESIZE)]
    present = max(headers, key=lambda header: commit_of(before[header]))
    assert commit_of(image[present]) == commit_of(before[present]) + 2
    image[present] = before[present]
    return image


def commit_of(header):
    return int.from_bytes(header[-8:], "little")


def write_sample(folder):
    """Returns the file as it is between the commit that deletes a tensor and its clean-up."""
    path = folder / "sample.tdb"
    with Store(path, threads=1) as store:
        for name, values in (dense_tensors() | rounded() | phrases()).items():
            store.put(f"dense/{name}", values, chunks=values.shape if values.size else None)
        for name, values in sparse_tensors().items():
            store.put(name, values, sparse=True)
        store.run(f"create('far', (9, 9, {2**60}), int8, sparse=True, fill=-1)")
        store.tx["far"][tuple(FAR.T)] = [1, 2, 3, 4]
        store.tx.store("id", labels(), chunks=512, dims=["id"], attrs={"step": np.float32(0.5)})
        write_scaled(store, folder)
        write_text(store)
        store.run("gone = arange(12); rechunk(gone, 1); edited = arange(3); small = 1")
        store.commit()
    with Store(path, threads=1, memory=30_000) as store:
        write_rings(store)
        store.tx.snapshot("old")
        store.commit()
        store.run("edited[0] = 9; del small")
        store.commit()
    tool("compact", path)
    return interrupted(path, "del gone")


def expected_numbers():
    ring = np.arange(130).reshape(13, 10)[3:, 1:]
    parts = [packed_integers(i) * factor + offset for i, (factor, offset) in enumerate(PACKINGS)]
    return {
        **{
            f"dense/{name}": values
            for name, values in (dense_tensors() | rounded() | phrases()).items()
        },
        **sparse_tensors(),
        **on_the_grid(),
        "packed": np.concatenate(parts),
        "id": labels(),
        "ring": np.where(ring == 31, -1, ring),
        "sparse_ring": ring % 3,
        "edited": np.array([9, 1, 2]),
    }


@pytest.fixture(params=["fixture", "today"])
def path(request, tmp_path):
    is_kept = request.param == "fixture"
    image = gzip.decompress(FIXTURE.read_bytes()) if is_kept else write_sample(tmp_path)
    (tmp_path / "x.tdb").write_bytes(image)
    return tmp_path / "x.tdb"


def read_independently(path):
    reader = Reader(path)
    tensors = reader.tensors()
    for name, values in expected_numbers().items():
        assert same_bits(dense_of(tensors.pop(name), values.shape), values), name
    at, entries, fill = tensors.pop("far")
    assert (at.tolist(), entries.tolist(), fill) == (FAR.tolist(), [1, 2, 3, 4], -1)
    for name, text in {
        "names": Text(list(range(460)), NAMES, 0, [450, 460]),
        "rare": Text([-1, 0, -1], ["é"], 0, [1]),
        "kinds": Text([1, 0], ["a", "b"], 1, [2]),
        "sizes": Text([2, -1], ["S", "M", "L"], 2, [3]),
    }.items():
        found = tensors.pop(name)
        assert found._replace(codes=dense_of(found.codes, len(text.codes)).tolist()) == text
    assert not tensors and reader.format == 2
    assert reader.attributes()["id", "step"] == "0.5"
    assert reader.filters("id") == [1, 2, 3, 4]
    old = reader.tensors("old")
    assert [old[name].tolist() for name in ("gone", "edited", "small")] == [
        [*range(12)],
        [0, 1, 2],
        1,
    ]
    return reader


def check_in_library(path):
    assert tool("verify", path).stdout == "ok\n"
    with Store(path, writes=False) as store:
        tx = store.tx
        for name, values in expected_numbers().items():
            assert same_bits(tx[name], values), name
        for name, values in sparse_tensors().items():
            assert tx[name].sparse
            check_random_reads(store, name, values, 50)
        assert tx["far"][tuple(FAR.T)].tolist() == [1, 2, 3, 4] and tx["far"][1, 1, 1] == -1
        assert tx["names"].tolist() == NAMES and tx["rare"].tolist() == [None, "é", None]
        assert [int(np.argmax(tx["names"] == NAMES[place])) for place in (7, 455)] == [7, 455]
        assert tx["kinds"].tolist() == ["b", "a"] and not tx["kinds"].ordered
        assert tx["sizes"].tolist() == ["L", None] and tx["sizes"].ordered
        assert tx["id"].sel(id=labels()[2000]) == labels()[2000]
        assert same_bits(tx["id"].attrs["step"], np.float32(0.5)) and tx["coast"].tolerance == 0.5
        assert "gone" not in tx and store.query("at(gone, 'old')").tolist() == [*range(12)]


def test_it_has_every_encoding_and_record_kind(path):
    assert all(np.signbit(values[values == 0]).any() for values in rounded().values())
    reader = read_independently(path)
    assert reader.dropped()
    parts = {
        "table": "KN",
        "record": "BDWX",
        "flag": [TRIMMED, TAIL, SCALED],
        "offset": [True],
        "attribute dtype": [12],
        "tolerance": [0.5],
        "tag": [5, 6, 7],
        "numbers": [2, 4],
        "single": [0, 1],
        "pieces": [False, True],
        "strays": [False, True],
        "presence": ["exact", "hashed"],
        "rice mask": range(3),
        "inertia": range(5),
    }
    wanted = {(part, choice) for part, choices in parts.items() for choice in choices}
    wanted |= {("index", runs, marks) for runs in (False, True) for marks in (False, True)}
    wanted |= {("form", 4, 4), ("form", 4, 8)}
    wanted |= parts_of_format_1() - {("form", 3, 4), ("form", 3, 8)}  # form 4 has replaced these
    assert wanted - reader.met == set()


def test_it_reads_the_same_after_a_write_and_in_a_sealed_copy(path):
    before = path.read_bytes()
    check_in_library(path)
    assert path.read_bytes() == before
    tool("exec", path, "edited += 1; edited -= 1")
    tool("backup", path, sealed := path.with_name("sealed.tdb"), "--sealed")
    for one in path, sealed:
        assert not read_independently(one).dropped()
        check_in_library(one)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        FIXTURE.write_bytes(gzip.compress(write_sample(Path(scratch)), mtime=0))
