"""Pages with an index, and the reads that decode only a part of one."""

import gzip

import numpy as np
import pytest
import scipy.sparse
from format_reader import Reader
from harness import Store, same_bits, tool
from tensordb import CorruptError
from test_format import FIXTURE, noise, sparse_tensors


def matrices():
    """Each draws one layout of page."""
    band = np.abs(np.subtract.outer(np.arange(700), np.arange(700))) < 4
    counts = np.where(noise((24, 3000), 2), 0, noise((24, 3000), 5, 1) + 1).astype("f4")
    counts[[3, 4, 17]] = 0
    return {
        "long_rows": counts,
        "few_rows": noise((5, 400), 2, 2).astype("u1"),
        "short_rows": np.where(noise((900, 60), 3), 0, noise((900, 60), 3, 3)).astype("i2"),
        "band": band[:300].astype("c8"),
        "vector": noise(9000, 1, 4) > 0,
        "cube": np.where(noise((6, 40, 90), 1), 0, noise((6, 40, 90), 2, 5) / 2),
    }


def write_sample(path):
    with Store(path) as store:
        for name, values in matrices().items():
            store.put(name, values, sparse=True)
        store.commit()


def random_key(rng, shape):
    """Rows, columns, cells, boxes, strides and lists, as text and for NumPy."""

    def of_axis(length, lists):
        first, kind = int(rng.integers(length)), rng.integers(5 + 2 * lists)
        if kind < 2:
            return [":", str(first)][kind]
        if kind < 5:
            reach = length // int(rng.choice([1, 6, 200])) + 1
            return f"{first}:{first + rng.integers(reach) + 1}:{[1, 1, 3][kind - 2]}"
        return str(rng.integers(-length, length, rng.choice([1, 3, 40])).tolist())

    text = ", ".join(of_axis(length, axis == 0) for axis, length in enumerate(shape))
    return text, eval(f"np.s_[{text}]")


def check_random_reads(store, name, values, count):
    rng = np.random.default_rng(len(name))
    for _ in range(count):
        text, key = random_key(rng, values.shape)
        assert same_bits(store.query(f"{name}[{text}]"), values[key]), f"{name}[{text}]"


def test_each_layout_follows_the_format_and_is_read_in_parts(tmp_path):
    path = tmp_path / "x.tdb"
    write_sample(path)
    reader = Reader(path)
    tensors = reader.tensors()
    with Store(path, writes=False) as store:
        for name, values in matrices().items():
            at, entries, _ = tensors[name]
            assert same_bits(at, np.argwhere(values)) and same_bits(entries, values[values != 0])
            check_random_reads(store, name, values, 150)
    layouts = {("index", runs, marks) for runs in (False, True) for marks in (False, True)}
    assert reader.met >= layouts | {("tag", 4)} and tool("verify", path).stdout == "ok\n"


@pytest.mark.parametrize("memory", [1 << 17, 5 << 20, 0])
@pytest.mark.parametrize(
    ("shape", "density"), [((3, 90_000), 0.4), ((150, 2000), 0.3), ((9000, 50), 0.1)]
)
def test_parts_of_many_pages_after_writes_and_trims(tmp_path, shape, density, memory):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(shape) < density, rng.normal(size=shape), 0)
    with Store(tmp_path / "x.tdb", memory=memory) as store:
        store.put("x", values, sparse=True)
        check_random_reads(store, "x", values, 40)
        store.run("x[2, 7:40] = 5; x[:, 11] = 0; trim(x, 1); trim(x, 3, axis=1); x[0, 0] = 9")
        values[2, 7:40], values[:, 11], values[1, 3] = 5, 0, 9
        values = values[1:, 3:]
        check_random_reads(store, "x", values, 40)
        rows = [1, 0, 1, len(values) - 1]
        store.run(f"y = x[{rows}][1:, 5:] * 2")
        assert same_bits(store.query("y"), values[rows][1:, 5:] * 2)
        assert np.allclose(store.query(f"x[{rows}] @ x[{rows}].T"), values[rows] @ values[rows].T)
        store.run("x[:2] = x[[1, 0]]; x = x[[-1, 0, 1, 0]]")
        values[:2] = values[[1, 0]]
        assert same_bits(store.query("x"), values[[-1, 0, 1, 0]])


@pytest.mark.parametrize(("shape", "kind"), [((300, 4000), "exact"), ((9000, 10**7), "hashed")])
def test_every_column_is_found_among_pages_that_lack_it(tmp_path, shape, kind):
    rng, path = np.random.default_rng(0), tmp_path / "x.tdb"
    at = rng.integers(shape[0], size=70_000), (rng.random(70_000) ** 9 * shape[1]).astype(int)
    values = scipy.sparse.csc_array((rng.normal(size=70_000), at), shape)
    with Store(path) as store:
        store.tx["x"] = values
        store.run("trim(x, 2, axis=1)")
        store.commit()
    values, reader = values[:, 2:], Reader(path)
    reader.tensors()
    assert ("presence", kind) in reader.met and tool("verify", path).stdout == "ok\n"
    present = np.flatnonzero(np.diff(values.indptr))
    with Store(path, writes=False) as store:
        for c in [0, *rng.choice(present, 60), present[-1]]:
            for key in (
                np.s_[c : c + 1],
                np.s_[c + 1 : c + 2],
                np.s_[max(c - 14, c % 7) : c + 9 : 7],
            ):
                assert same_bits(store.tx["x"][:, key], values[:, key].toarray()), key


def test_a_column_is_read_without_the_pages_that_lack_it(tmp_path):
    """It does not see damage to them."""
    path, values = tmp_path / "x.tdb", noise((60, 3000), 9).astype("i2")
    values[:, 1::2] = 0
    values[-1, 77] = 5
    with Store(path) as store:
        store.put("x", values, sparse=True)
        store.commit()
    image = bytearray(path.read_bytes())
    payload = next(bytes(value) for value in Reader(path).entries.values() if len(value) > 9000)
    for offset in range(500, len(payload) - 500, 100):
        image[image.index(payload[:400]) + offset] ^= 1
    path.write_bytes(image)
    with Store(path, writes=False) as store:
        assert reads_rightly(store, values, ":, 77") and not reads_rightly(store, values, ":, 78")


def test_columns_further_apart_than_32_bits(tmp_path):
    values = noise((7, 900), 2).astype("i1")
    step = 2**33
    with Store(tmp_path / "x.tdb") as store:
        store.put("dense", values)
        store.run(f"create('x', (7, {900 * step}), int8, sparse=True)")
        store.run(f"x[:, ::{step}] = dense")
        for column in 0, 1, 450, 899:
            assert same_bits(store.query(f"x[:, {column * step}]"), values[:, column])
            assert not store.query(f"x[:, {column * step + 1}]").any()
        assert same_bits(store.query(f"x[[6, 2], ::{step}]"), values[[6, 2]])


def test_pages_of_format_1_are_read_in_part_beside_new_ones(tmp_path):
    path = tmp_path / "x.tdb"
    path.write_bytes(gzip.decompress(FIXTURE.read_bytes()))
    values = sparse_tensors()["scattered"][0]
    with Store(path) as store:
        check_random_reads(store, "scattered", values, 60)
        store.run("scattered[40:90] = 3")
        values[40:90] = 3
        check_random_reads(store, "scattered", values, 60)


def test_damage_to_a_page_never_changes_an_answer_and_spares_other_parts(tmp_path):
    path, values = tmp_path / "x.tdb", matrices()["long_rows"][:20] * noise((20, 3000), 9, 7)
    with Store(path) as store:
        store.put("x", values, sparse=True)
        store.commit()
    whole = path.read_bytes()
    payload = max((bytes(value) for value in Reader(path).entries.values()), key=len)
    start, keys = whole.index(payload[:-8]), ["0", "[19, 9]", ":, 77", "9, 5:900", ":"]
    outcomes = set()
    for offset in [*range(130), *range(130, len(payload) - 8, 401)]:
        with open(path, "r+b") as file:
            file.seek(start + offset)
            file.write(bytes([whole[start + offset] ^ 4]))
            file.flush()
            with Store(path, writes=False) as store:
                read = [reads_rightly(store, values, key) for key in keys]
            file.seek(start + offset)
            file.write(whole[start + offset :][:1])
        outcomes.add((any(read), all(read)))
    assert outcomes >= {(False, False), (True, False)}


def reads_rightly(store, values, key):
    try:
        assert same_bits(store.query(f"x[{key}]"), values[eval(f"np.s_[{key}]")])
    except CorruptError as error:
        assert "'x'" in str(error)
        return False
    return True
