"""Text in the language, in the tool, in plain files and in the store's format."""

import csv
import io
import json

import h5py
import numpy as np
import pandas as pd
import pytest
from format_reader import Reader, xxh3
from harness import Store, tool
from tensordb import DTypeError

ODD = ["a,b", 'say "x"', "", "two\nlines", "\x1b[31m\x9b", "é日\U0001f600", " a ", "-", "-1.5"]
NAMES = [f"cell-{i}" for i in range(1200)]


def value(path, expression):
    return json.loads(tool("query", path, expression, "--json").stdout)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.tdb"


def test_the_language(store):
    store.run("""
        names = ["a", "b", None, "a"]; X = arange(8).reshape(4, 2)
        names[1] = "c"; append(names, ["d", None]); names[names == "d"] = None; resize(names, 4)
        grid = [["p", "q"], [names[0], None]]
        create("empty", shape=2, dtype=str)
    """)
    for text, expected in {
        "names": ["a", "c", None, "a"],
        "grid": [["p", "q"], ["a", None]],
        "empty": [None, None],
        'X[names == "a"]': [[0, 1], [6, 7]],
        "names == None": [False, False, True, False],
        '"b" < names': [False, True, False, False],
        'where(isnan(names), "?", names)': ["a", "c", "?", "a"],
        'where(names == "a", None, names)': [None, "c", None, None],
        'concatenate([names[:1], ["z"]])': ["a", "z"],
        'full(2, "x")': ["x", "x"],
        "array([], str)": [],
        "names.dtype == str": True,
        'tosparse(names).reshape(2, 2).T == "a"': [[True, False], [False, True]],
        'where(tosparse(X[:, 0] == 2), "hit", "miss")': ["miss", "hit", "miss", "miss"],
        'codes(categorical(names, ["c", "a"]))': [1, 0, -1, 1],
        'categories(categorical(["z", "a", "z"]))': ["a", "z"],
    }.items():
        assert json.loads(store.printed(text, json=True)) == expected, text
        store.run(f"kept = {text}")
        assert json.loads(store.printed("kept", json=True)) == expected, text
    assert [store.printed(f"names[{i}]") for i in (1, 2)] == ["c", "None"]
    for text in "names + 1", "X[names]", "names[0] = 1", "X[0] = 'a'", "X.reshape(names[0])":
        with pytest.raises(DTypeError):
            store.run(text if "=" in text else f"y = {text}")


def test_a_let_keeps_its_words(store):
    store.run("t = ['a', 'b']; let old = t; t[0] = 'c'; t = ['x', 'y', 'z']; u = old")
    assert store.printed("u") == "['a' 'b']"


@pytest.mark.parametrize("dtype", ["<U12", ">U12", "S12"])
def test_numpy_files(path, dtype):
    given = np.array([word.encode() if dtype[0] == "S" else word for word in ODD], dtype)
    expected = np.array(ODD).reshape(3, 3)
    np.save(path.with_name("f.npy"), np.asfortranarray(given.reshape(3, 3)))
    np.savez(path.with_name("z.npz"), one=given[0], none=given[:0], n=[1, 2], bad=[b"\xff"])
    tool("import", path, path.with_name("f.npy"))
    assert "cell 0: text must be UTF-8" in tool("import", path, path.with_name("z.npz")).stderr
    assert value(path, "f") == expected.tolist()
    tool("export", path, path.with_name("out.npy"), "f")
    tool("export", path, path.with_name("out.npz"))
    with np.load(path.with_name("out.npz")) as saved:
        for found in np.load(path.with_name("out.npy")), saved["f"]:
            assert found.dtype == expected.dtype and found.tolist() == expected.tolist()
        assert (saved["one"].tolist(), saved["none"].shape) == (ODD[0], (0,))


def test_exports(path):
    np.save(path.with_name("t.npy"), [*ODD, "=1+1"])
    tool("import", path, path.with_name("t.npy"))
    tool("exec", path, "append(t, ['x', None]); m = t.reshape(6, 2); s = tosparse(m)")
    cells = [*ODD, "'=1+1", "x", ""]
    for name, delimiter in ("m.csv", ","), ("s.tsv", "\t"):
        tool("export", path, path.with_name(name), name[0])
        with path.with_name(name).open(newline="") as file:
            assert list(csv.reader(file, delimiter=delimiter)) == np.reshape(cells, (6, 2)).tolist()
    piped = tool("export", path, "-", "t", "--format", "csv").stdout
    column = pd.read_csv(io.StringIO(piped), header=None)[0]
    assert column[4] == ODD[4] and len(column) == 12 and column.isna().iloc[-1]
    for command in ["query", "t"], ["query", "t[4]"], ["query", "t", "--json"], ["info"]:
        assert not set(tool(command[0], path, *command[1:]).stdout) & set("\x1b\x9b")

    tool("export", path, path.with_name("out.h5"))
    with h5py.File(path.with_name("out.h5")) as file:
        for name in "tms":
            assert file[name].asstr()[...].ravel().tolist() == [*ODD, "=1+1", "x", ""]
    for extension, cause in {
        **dict.fromkeys(["safetensors", "mtx", "tns", "raw"], "cannot hold text"),
        **dict.fromkeys(["npy", "npz"], "missing text"),
    }.items():
        target = path.with_name(f"refused.{extension}")
        assert cause in tool("export", path, target, "m", status=1).stderr
        assert not target.exists()


def test_ls_and_info(path):
    tool("exec", path, "c = categorical(['L', 'S'], ['S', 'M', 'L'], ordered=True)")
    assert tool("ls", path).stdout.split()[:3] == ["c", "(2,)", "str"]
    assert '3 ordered categories: ["S", "M", "L"]' in tool("info", path, "c").stdout
    [listed] = json.loads(tool("info", path, "--json").stdout)["tensors"]
    assert [listed[key] for key in ("words", "ordered", "fill")] == [3, True, None]
    assert "text" in tool("plot", path, "c", status=1).stderr


def write_sample(path):
    with Store(path) as store:
        store.run(f"names = {NAMES[:900]}; sparse = tosparse([None, 'é', None])")
        for start, end in (900, 1000), (1000, 1010), (1010, 1190), (1190, 1200):
            store.run(f"append(names, {NAMES[start:end]})")
            store.commit()
        store.run("sizes = categorical(['L', None], ['S', 'M', 'L'], ordered=True)")
        store.commit()


def test_the_format(path):
    write_sample(path)
    found = Reader(path).tensors()
    names, sizes, sparse = (found[name] for name in ("names", "sizes", "sparse"))
    assert (names.words, names.codes.tolist()) == (NAMES, list(range(1200)))
    assert names.runs == [1190, 1200]
    assert (sizes.words, sizes.codes.tolist(), sizes.kind) == (["S", "M", "L"], [2, -1], 2)
    assert (sparse.words, [part.tolist() for part in sparse.codes]) == (["é"], [[[1]], [0], -1])
    assert value(path, "names") == NAMES
    assert value(path, "[argmax(names == 'cell-7'), argmax(names == 'cell-1195')]") == [7, 1195]
    assert tool("verify", path).stdout == "ok\n"


@pytest.mark.parametrize(
    "kind, old, new, fault",
    [
        (b"W", b"two\0", b"one\0", "twice"),
        (b"W", b"two\0", b"tw\xff\0", "not UTF-8"),
        (b"W", b"two\0", b"six\0", "do not match"),
        (b"W", b"two\0", b"twos", "malformed"),
        (b"X", b"\1\0\0\0", b"\0\0\0\0", "index does not match"),
    ],
)
def test_verify_finds_what_checksums_cannot(path, kind, old, new, fault):
    tool("exec", path, "t = ['one', 'two']")
    key, sound = next(
        x for x in Reader(path).entries.items() if x[0][:1] + x[0][9:10] == b"R" + kind
    )
    values = sound, sound.replace(old, new)
    before, after = (xxh3(key, xxh3(one)).to_bytes(8, "little") + one for one in values)
    path.write_bytes(path.read_bytes().replace(before, after))
    checked = tool("verify", path, status=1)
    assert fault in checked.stdout + checked.stderr
