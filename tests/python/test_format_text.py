"""Matrix Market, FROSTT and CSV, and the numbers in them."""

import csv
import gzip
import json
import re

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from files import (
    assert_same,
    attributes,
    entries,
    entries_of,
    load,
    random_bits,
    random_values,
    read,
    save,
    written,
)
from harness import DTYPES, same_bits, tool
from tensordb import Error

nan = np.nan


def dense(matrix):
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


def mmread(path):
    return scipy.io.mmread(path, spmatrix=False)


def hard_doubles():
    powers = np.concatenate(
        [2.0 ** np.arange(-1074, 1024), [float(f"1e{k}") for k in range(-323, 309)]]
    )
    random = np.random.default_rng(0)
    plain = np.round(random.normal(size=5000) * 1000, 2)
    values = [
        random_values(np.float64, 30000),
        powers,
        np.nextafter(powers, 0),
        np.nextafter(powers, np.inf),
    ]
    return np.concatenate([*values, plain, random.random(5000), [0.0, -0.0, np.inf, -np.inf]])


def test_doubles_are_written_with_their_shortest_digits(store, tmp_path):
    def digits(text):
        return re.sub(r"e.*|\D", "", text).strip("0")

    store.put("a", values := hard_doubles())
    lines = save(store, tmp_path / "a.csv", "a").read_text().split()
    assert same_bits([float(line) for line in lines], values)
    assert [digits(line) for line in lines] == [digits(repr(x)) for x in values.tolist()]


def test_decimals_are_rounded_correctly(store, tmp_path):
    values = hard_doubles()[::3].tolist()
    texts = [style % x for style in ("%r", "%.18e", "%.9g", "%.30e") for x in values]
    halves = [str(2**53 + 1 + 2 * k << shift) for k in range(40) for shift in range(12)]
    texts += [
        *halves,
        *(f"{text}.0000000000000001" for text in halves),
        "1e999",
        "1e-999",
        "0e9999",
    ]
    texts += [".5", "5.", "+1E+2", "-0", "0." + "0" * 30 + "123", "2.4703282292062328e-324"]
    got = read(store, written(tmp_path / "a.csv", "\n".join(texts)), dtype="float64")
    assert same_bits(got[:, 0], [float(text) for text in texts])


def mtx(tmp_path, text):
    return written(tmp_path / "a.mtx", "%%MatrixMarket matrix " + text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("array real skew-symmetric / 3 3 / 1 / 2 / 3", [[0.0, -1, -2], [1, 0, -3], [2, 3, 0]]),
        ("coordinate complex hermitian / 2 2 2 / 1 1 3 0 / 2 1 1 2", [[3, 1 - 2j], [1 + 2j, 0]]),
        ("coordinate pattern symmetric / 2 2 2 / 1 1 / 2 1", [[1.0, 1], [1, 0]]),
        ("coordinate pattern symmetric / 2 2 3 / 1 1 / 2 1 / 1 2", [[1.0, 1], [1, 0]]),
        ("coordinate real symmetric / 2 2 1 / 1 2 3", [[0, 3.0], [3, 0]]),
        ("coordinate real symmetric / 2 2 2 / 1 2 nan / 2 1 nan", [[0, np.nan], [np.nan, 0]]),
        ("coordinate integer symmetric / 3 3 2 / 1 2 4 / 3 1 5", [[0, 4, 5], [4, 0, 0], [5, 0, 0]]),
        ("coordinate integer general / 1 2 2 / 1 2 5 / 1 2 -3", [[0, 2]]),
        ("coordinate integer general / 1 1 1 / 1 1 9007199254740993", [[9007199254740993]]),
        ("coordinate integer general / 1 1 1 / 1 1 18446744073709551613", [[np.uint64(2**64 - 3)]]),
        ("coordinate real\r1 2 1\r1.0\t2 1.5D2 % why\r", [[0, 150.0]]),
        ("array real general / 0 2", np.zeros((0, 2))),
    ],
)
def test_mtx_cases(store, tmp_path, text, expected):
    assert_same(read(store, mtx(tmp_path, text)), np.array(expected))
    assert_same(read(store, save(store, tmp_path / "b.mtx", "x")), np.array(expected))


def test_mtx_with_spaces_and_blank_lines(store, tmp_path):
    text = "\ufeff  %%MatrixMarket MATRIX Coordinate Real General\n\n2 2 1\n\n2 1 4.\n\n"
    assert_same(read(store, written(tmp_path / "a.mtx", text)), np.array([[0, 0], [4.0, 0]]))


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
def test_mtx_of_every_field_and_symmetry(store, tmp_path, symmetry, sparse):
    random = np.random.default_rng(0)
    small = random.integers(-3, 4, (7, 7))
    large = random.normal(size=(400, 400)) * (random.random((400, 400)) < 0.7)  # of several pieces
    for a in (small, large, small + 0.5j * small.T):
        a = {"general": a[1:], "symmetric": a + a.T, "skew-symmetric": a - a.T}.get(
            symmetry, a + a.conj().T
        )
        scipy.io.mmwrite(
            tmp_path / "a.mtx", scipy.sparse.coo_array(a) if sparse else a, symmetry=symmetry
        )
        assert_same(read(store, tmp_path / "a.mtx"), a)
        assert store.is_sparse("x") == sparse
        if sparse:  # with both triangles
            scipy.io.mmwrite(
                path := tmp_path / "a.mtx", scipy.sparse.coo_array(a), symmetry="general"
            )
            path.write_text(path.read_text().replace("general", symmetry, 1))
            assert_same(read(store, path), a)
            assert store.is_sparse("x")


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_mtx_export_opens_in_scipy(store, tmp_path, dtype, sparse):
    store.put("a", values := random_values(dtype, (4, 5), 0.5), sparse=sparse)
    back = dense(mmread(save(store, tmp_path / "a.mtx", "a")))
    assert_same(back, values.astype(back.dtype))
    half = dtype.itemsize == 2 and dtype.kind not in "iu"
    assert_same(read(store, tmp_path / "a.mtx"), back if half else values)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("coordinate real general / 2 2 2 / 1 1 1 / 3 1 1", "line 4: row 3 is not from 1 to 2"),
        ("coordinate real general\r\n2 2 1\r\n\r\n1 0 1", "line 4: column 0"),
        ("coordinate real general / 2 2 1 / 1 1 1,5", "line 3: '1,5' is not a number"),
        ("coordinate real general / 2 2 1 / 1 1", "line 3: a number is missing"),
        ("coordinate real general / 2 2 1 / 1 1 1 2", "line 3: '2' is one field too many"),
        ("coordinate real general / 2 2 1 / 1.5 1 1", "line 3: '1.5' is not a whole number"),
        ("coordinate integer general / 2 2 1 / 1 1 1.5", "line 3: 1.5 does not fit int64"),
        ("coordinate real general / 2 2 2 / 1 1 1", "promises 2 .* has 1"),
        ("array real general / 1 1 / 1 / 2", "promises 1 .* has 2"),
        ("array real general / 4000000000 4000000000 / 1", "cut off"),
        ("coordinate real symmetric / 2 3 0", "line 2: .*square"),
        ("coordinate real symmetric / 2 2 2 / 1 2 1 / 2 1 2", "both triangles, and they disagree"),
        ("coordinate real skew-symmetric / 2 2 2 / 1 2 1 / 2 1 1", "they disagree"),
        ("coordinate float general / 1 1 0", "line 1: .*'float'"),
        (
            "coordinate integer skew-symmetric / 2 2 1 / 2 1 -9223372036854775808",
            "line 3: .*negative",
        ),
    ],
)
def test_a_bad_mtx_names_its_line(store, tmp_path, text, cause):
    with pytest.raises(Error, match=cause):
        load(store, mtx(tmp_path, text))


def test_the_first_bad_line_of_a_large_file_is_named(store, tmp_path):
    lines = ["1 2 3.25"] * 400_000
    lines[250_000], lines[390_000] = "1 2 x", "1 y 3"
    with pytest.raises(Error, match="line 250001: 'x'"):
        load(store, written(tmp_path / "a.tns", "\n".join(lines)))
    lines[130_000] = "\0\0\0"
    with pytest.raises(Error, match="line 130001: a zero byte"):
        load(store, written(tmp_path / "a.tns", "\n".join(lines)))


def test_public_mtx_files_round_trip(store, tmp_path, data):
    for path in sorted(data.glob("mtx/*")):
        text = path.read_text()
        if "uint64" in path.name:  # SciPy reads these three only when they are put its way
            text = text.replace("integer", "unsigned-integer", 1)
        elif "jumbled" in path.name:
            text = text.replace("% this is a comment", "")
        elif "vector" in path.name:
            assert_same(read(store, path), np.array([101.0, 202, 0, 404]))
            text = "%%MatrixMarket matrix array real general\n4 1\n101\n202\n0\n404\n"
        expected = dense(mmread(written(tmp_path / "plain.mtx", text.encode())))
        np.testing.assert_array_equal(read(store, path).reshape(expected.shape), expected)
        np.testing.assert_array_equal(dense(mmread(save(store, tmp_path / "b.mtx", "x"))), expected)


def test_public_tns_files_round_trip(store, tmp_path, data):
    for path in sorted(data.glob("tns/*")):
        rows = np.loadtxt(path)
        indices = rows[:, :-1].astype(np.int64) - int(rows[:, :-1].min() > 0)
        cells = zip(map(tuple, indices.tolist()), rows[:, -1].tolist(), strict=True)
        expected = tuple(indices.max(axis=0) + 1), {at: value for at, value in cells if value}
        [name] = load(store, path)
        assert entries(store, name) == expected
        load(store, save(store, tmp_path / "b.tns", name), name=f"{name}2")
        assert store.query(f"all({name} == {name}2)")


@pytest.mark.parametrize(
    ("text", "shape", "expected"),
    [
        ("# c / 1 2 1.5 /  / 3\t1  -2\r\n1 2 1", (3, 2), {(0, 1): 2.5, (2, 0): -2}),
        ("1 0 1 / 2 1 2", (3, 2), {(1, 0): 1, (2, 1): 2}),
        ("i j value / 1.0e0 2 7", (1, 2), {(0, 1): 7}),
        ("2 2 / 4 5 / 1 1 1 / 2 2 2", (4, 5), {(0, 0): 1, (1, 1): 2}),
        ("3 / 2 2 9 / 0 1 1 4", (2, 2, 9), {(0, 1, 1): 4}),
        ("2 5 / 3 6", (3,), {(1,): 5, (2,): 6}),
        ("4611686018427387903 1 9007199254740993", (2**62 - 1, 1), {(2**62 - 2, 0): 2**53 + 1}),
    ],
)
def test_tns_cases(store, tmp_path, text, shape, expected):
    load(store, written(tmp_path / "a.tns", text))
    assert entries(store, "a") == (shape, expected)
    load(store, save(store, tmp_path / "b.tns", "a"))
    assert entries(store, "b") == (shape, expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 1 1 / 1 1 1 1", "line 2: '1' is one field too many"),
        ("1 1 1 / -1 1 1", "line 2: '-1'"),
        ("l 1 1 / 1 1 1", "line 1: 'l'"),
        ("2 3 / 4 5 / 1 1 1", "promises 3"),
        ("# nothing", "no entries"),
    ],
)
def test_a_bad_tns_names_its_line(store, tmp_path, text, cause):
    with pytest.raises(Error, match=cause):
        load(store, written(tmp_path / "a.tns", text))


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1.5,2\n3,-1234.5\n",
        "\ufeffa,b\r\n1.5,2\r\n3,-1234.5",
        "a,b\r1.5,2\r3,-1234.5\r\x1a",
        "a\tb\n1.5\t2\n3\t-1234.5\n",
        "a|b\n1.5|2\n3|\u22121234.5\n",
        "a;b\n1,5;2\n3;-1234,5\n",
        "a;b\n1,5;2\n3;-1.234,5\n",
        "a;b\n1,5;2\n3;-1\u00a0234,5\n",
        "sep=;\na;b\n1.5;2\n3;-1234.5\n",
        '"a","b"\n"1.5","2"\n"3","-1,234.5"\n',
        'a,b\n"1,5",2\n3,"-1234,5"\n',
        " a , b \n 1.5 , 2 \n3, -1.2345E+03\n",
        "  a      b\n  1.5    2\n  3  -1234.5  \n",
        "a,b,\n1.5,2,\n3,-1234.5,\n",
        ",,\n,a,b\n,1.5,2\n,3,-1234.5\n",
        "Results for 2024\n\na,b\n1.5,2\n3,-1234.5\n",
        "Results,\nVersion,3\n,\na,b\nm,s\n1.5,2\n,\n\n3,-1234.5\n,\n",
        "# made, by 2 tools\n# a,b\n1.5,2\n# pause\n3,-1234.5\n",
    ],
)
def test_csv_as_people_save_it(store, tmp_path, text):
    got = read(store, written(tmp_path / "a.csv", text))
    assert_same(got, np.array([[1.5, 2], [3, -1234.5]]))
    assert attributes(store, "x")["columns"] == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1,2,3\n4.5,5,6", {}, [[1.0, 2, 3], [4.5, 5, 6]]),
        ("A title\n1,2,3\n4,5,6", {}, [[1.0, 2, 3], [4, 5, 6]]),
        ("A title\n400nm,410nm\n1,2", {}, [[1.0, 2]]),
        ("a,b\n1/s,m\n1,2", {}, [[1.0, 2]]),
        ("a,b\n-,-\n1,2", {}, [[1.0, 2]]),
        ("0,1\nx,5\ny,6", {"skipped": []}, [[5.0], [6]]),
        ("0,1,2,3,4,5\n6,7,8,9,10,11", {}, np.arange(12.0).reshape(2, 6)),
        ("0,1,2\n2,1,3", {"header": 0}, [[0.0, 1, 2], [2, 1, 3]]),
        ("1,2,3\n4,5,6", {}, [[1.0, 2, 3], [4, 5, 6]]),
        ("1,2,3\n4.5,5,6", {}, [[1, 2, 3], [4.5, 5, 6]]),
        ("0,5\n0.1,5.5", {}, [[0, 5], [0.1, 5.5]]),
        ("False,True\nTrue,True", {}, [[0.0, 1], [1, 1]]),
        ('"400","410"\n1,2', {}, [[1.0, 2]]),
        ('"400","410"\n"1","2"', {}, [[400.0, 410], [1, 2]]),
        ('"1,400.5","2,410"\n1,2', {}, [[1400.5, 2410], [1, 2]]),
        ("a    b\n---  ---\n1    2", {}, [[1.0, 2]]),
        ("a,b,c\n,NA,1\n#N/A,nan,", {}, [[nan, nan, 1], [nan, nan, nan]]),
        ("a,b\nTRUE,1\nfalse,2", {}, [[1.0, 1], [0, 2]]),
        ('a\n1\n""\n2', {}, [[1], [nan], [2]]),
        (",0,1\n0,5,6\n1,7,8", {}, [[5.0, 6], [7, 8]]),
        ("a;b\n1,234;2", {}, [[1.234, 2]]),
        ("a;b\n1.234;2", {"decimal": "."}, [[1.234, 2]]),
        ("a\n1,5\n2", {"decimal": ","}, [[1.5], [2]]),
        ("t,400,410\n1,2,3", {"header": 1}, [[1.0, 2, 3]]),
        ("1990,1991\n1,2", {"header": 0}, [[1990.0, 1991], [1, 2]]),
        ("(1.5),2-\n3,4", {}, [[-1.5, -2], [3, 4]]),
        ("k,v\na,1\nb,2\nTotal:,3\n,\n", {"skipped": []}, [[1.0], [2]]),
        ("1;2\n" * 1500 + "3;4.5", {}, [[1, 2]] * 1500 + [[3, 4.5]]),
        ("1:2", {"delimiter": ":"}, [[1.0, 2]]),
        ("18446744073709551613,3", {"dtype": "uint64"}, np.uint64([[2**64 - 3, 3]])),
        ("18446744073709551613,3", {}, np.uint64([[2**64 - 3, 3]])),
        ("9007199254740993,-3", {}, [[2**53 + 1, -3]]),
        ("1.0,2e2", {"dtype": "uint8"}, np.uint8([[1, 200]])),
        ("i,j,v\n0,1,5\n1,0,4\n0,1,-3", {"coordinates": True}, [[0.0, 2], [4, 0]]),
    ],
)
def test_csv_cases(store, tmp_path, text, options, expected):
    assert_same(read(store, written(tmp_path / "a.csv", text), **options), np.array(expected))


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("a,b\n1,2\n3,x\n5,6", {}, "line 3: 'x' in column 2"),
        ("a,b\n1,x\n3,4\n5,6", {}, "line 2: 'x'"),
        ("1,x,3\n4,5,6\n7,8,9", {}, "line 1: 'x' is not a number"),
        ("t,400,410\n1,2,3\n4,5,6", {}, "line 1: 't' .* header option: 1"),
        ("land,1990,1991\nx,2,3\ny,5,6", {}, "line 1: this may be names"),
        ("a\n#DIV/0!\n1\n2", {}, "line 2: '#DIV/0!' is not a number"),
        ("#REF!,#REF!\n1,2\n3,4", {}, "line 1: '#REF!' is not a number"),
        ("k,v\nx,<0.5\ny,1\nz,2", {}, "line 2: '<0.5' is not a number"),
        ("a\n\uff11.5\n1\n2", {}, "line 2: .* is not a number"),
        ("a\n?\n1\n3", {}, r"line 2: '\?' is not a number"),
        ("0,1,2,3,4,5\n0,0,0,0,0,0", {}, "line 1: this may be names"),
        ("0,1\n0.5,1.5", {}, "line 1: this may be names"),
        ("a,b\n1,2\n3,4\n5", {}, "line 4: column 2 is absent"),
        ("a,b\n1\n3,4\n5,6", {}, "line 2: column 2 is absent"),
        ("a,b\n1,2\n3,4\n5,6,7", {}, "line 4: column 3 is in use"),
        ('a,b\n1,2\n"3,4\n5,6', {}, "line 3: a quote"),
        ("a;b\n1.234;2", {}, r"line 2: 1\.234 may be a fraction or thousands"),
        ('a,b\n"1,234",2', {}, "line 2: 1,234 may be a fraction or thousands"),
        ("a\n1,5\n2,5", {}, "line 2: .*decimal comma"),
        ("a;b\n1,5;2,5\n3.5;4", {}, r"line 3: '3\.5'"),
        ("9007199254740993,0.5", {}, "line 1: 9007199254740993 would lose digits"),
        ("1,\n3,4", {"dtype": "int32"}, "line 1: column 2 has no value"),
        ("0,1,5\n0.5,0,4", {"coordinates": True}, r"line 2: '0\.5' .* not an index"),
        ("a,b\nx,y", {}, "no numbers"),
        ('""\n0,1', {}, "line 2"),
        ("k,a,b\nx,1\ny,2,3\nz,4,5", {}, "line 2: column 3 is absent"),
        ("1,x,\n4,5,6\n7,8,9", {}, "line 1: 'x'"),
        ("a,b\n1,2".encode("utf-16-le"), {}, "save it as UTF-8"),
        ("a,b\n1,2".encode("utf-16")[:-1], {}, "cut off at byte 14"),
        ("a,b\n" + "1,\n" * 1500 + "1,2\n1,2x\n1,3", {}, "line 1503: '2x' in column 2"),
    ],
)
def test_a_bad_or_unclear_csv_names_its_line(store, tmp_path, text, options, cause):
    with pytest.raises(Error, match=cause):
        load(store, written(tmp_path / "a.csv", text), **options)


@pytest.mark.parametrize(
    "values", [[0.37], [0.37, 0.92], [nan, 2.0], [0.5, 1.0, 1.5], [True, False]]
)
def test_the_header_that_pandas_gives_one_column_is_not_a_value(store, tmp_path, values):
    pd.Series(values).to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.raises(Error, match=r"line 1: .* 1 if it is names, 0 if it is a row"):
        load(store, path)
    assert_same(read(store, path, header=1)[:, 0], np.float64(values))


@pytest.mark.parametrize("dtype", ["int64", "bool", "float64"])
@pytest.mark.parametrize("shape", [(2, 1), (9, 1), (1, 2), (2, 3), (1500, 5), (3, 8)])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_the_header_that_pandas_gives_nameless_columns_is_never_a_row(
    store, tmp_path, dtype, shape, delimiter
):
    values = np.random.default_rng(3).integers(4, size=shape).astype(dtype)
    pd.DataFrame(values).to_csv(path := tmp_path / "a.csv", index=False, sep=delimiter)
    with pytest.raises(Error, match=r"line 1: .* 1 if it is names, 0 if it is a row"):
        load(store, path)
    assert_same(read(store, path, header=1), np.float64(values))


@pytest.mark.parametrize("names", [[1, 2], [1, 2, 3], [412, 443, 490]])
@pytest.mark.parametrize("value", [0.5, 2.0, True])
def test_numbers_for_names_above_floats_are_asked_about(store, tmp_path, names, value):
    table = pd.DataFrame(np.full((2, len(names)), value), columns=names)
    table.to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.raises(Error, match="line 1: this may be names"):
        load(store, path)
    assert_same(read(store, path, header=1), np.float64(table))


@pytest.mark.parametrize("first", [[0, 1, 2], [1, 2, 3], [-4, 10, 1990]])
def test_exported_floats_under_a_row_like_names_read_back(store, tmp_path, first):
    store.put("a", values := np.array([first, [0.5, 0.25, 7.5]]))
    path = save(store, tmp_path / "a.csv", "a")
    assert same_bits(read(store, path), values)
    assert_same(np.loadtxt(path, delimiter=","), values)


@pytest.mark.parametrize("code", ["\x1b[2J", "\x07", "\x9b31m", "\x7f"])
def test_control_characters_from_a_table_are_spelled_out_only_in_messages(store, tmp_path, code):
    shown, skipped = f"\\u{ord(code[0]):04x}{code[1:]}", []
    read(store, written(tmp_path / "a.csv", f"é{code},t{code} / 1,x / 2,y"), skipped=skipped)
    assert attributes(store, "x")["columns"] == [f"é{code}"]
    assert f"t{shown}" in skipped[0]
    assert save(store, tmp_path / "b.csv", "x").read_text() == f'"é{code}"\n1\n2\n'
    with pytest.raises(Error, match=re.escape(f"'3{shown}' in column 1")):
        load(store, written(tmp_path / "c.csv", f"a / 1 / 2 / 3{code}"))


@pytest.mark.parametrize("text", ["0", "0 0.37 2", "0.0 0.37 2.0", "0 0.333 0.667"])
def test_a_column_of_numbers_may_start_with_zero(store, tmp_path, text):
    got = read(store, written(tmp_path / "a.csv", text.replace(" ", "\n")))
    assert_same(got[:, 0], np.array(text.split(), float))


@pytest.mark.parametrize("first", [0.0, -0.0])
def test_an_exported_column_that_starts_with_zero_reads_back(store, tmp_path, first):
    store.put("a", values := np.array([[first], [0.37], [0.92]]))
    assert same_bits(read(store, save(store, tmp_path / "a.csv", "a")), values)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_excels_unicode_text(store, tmp_path, encoding):
    values = np.arange(300_000.0).reshape(-1, 2)  # more than one buffer
    text = "\ufeff°C\t🌧\r\n" + "".join(f"{a}\t{b}\r\n" for a, b in values.tolist())
    assert_same(read(store, written(tmp_path / "a.txt", text.encode(encoding))), values)
    assert attributes(store, "x") == {"columns": ["°C", "🌧"]}


def test_text_columns_are_named_and_kept_apart(store, tmp_path):
    count = 40_000
    frame = pd.DataFrame(
        {
            "note": [f'#{i} said "1,2"\n3,4,5,6\n' * (i % 3) + "x" for i in range(count)],
            "value": random_values(np.float64, count),
            "late": [""] * (count - 1) + ["at last"],
            "n": np.arange(count),
        }
    )
    frame.to_csv(
        tmp_path / "a.csv.gz", index=False, compression={"method": "gzip", "compresslevel": 1}
    )
    skipped = []
    assert_same(
        read(store, tmp_path / "a.csv.gz", skipped=skipped), frame[["value", "n"]].to_numpy()
    )
    assert skipped == ["column 3 ('late') holds text, so it is not in the matrix but in 'x_late'"]
    assert attributes(store, "x") == {"columns": ["value", "n"], "text_columns": ["x_late"]}
    assert json.loads(store.printed("x_late", json=True)) == [x or None for x in frame["late"]]
    assert json.loads(store.printed("note", json=True)) == [
        x.strip() or None for x in frame["note"]
    ]


def test_a_row_of_words_under_the_header_is_named(store, tmp_path):
    path, skipped = written(tmp_path / "a.csv", "a,b\nm,s\n1,2"), []
    assert_same(read(store, path, skipped=skipped), np.array([[1.0, 2]]))
    assert skipped == ["line 2 has no numbers; see the attribute 'preamble'"]
    assert attributes(store, "x") == {"columns": ["a", "b"], "preamble": "a,b\nm,s"}


def test_a_header_that_is_not_utf8_costs_no_numbers(store, tmp_path):
    read(store, written(tmp_path / "a.csv", "Log 7\n°C,b\n1,2".encode("latin-1")))
    assert attributes(store, "x") == {"columns": ["\ufffdC", "b"], "preamble": "Log 7"}


def test_appending_refuses_other_columns(store, tmp_path):
    for text in ("a,b\n1,2", "a,b\n3,4"):
        load(store, written(tmp_path / "t.csv", text), if_exists="append")
    assert_same(store.query("t"), np.array([[1.0, 2], [3, 4]]))
    with pytest.raises(Error, match="differ in 'columns'"):
        load(store, written(tmp_path / "t.csv", "b,a\n6,5"), if_exists="append")


def test_public_csv_files_round_trip(store, tmp_path, data):
    for name, delimiter in [("co2-annmean-mlo", ","), ("winequality-red", ";")]:
        path = data / f"csv/{name}.csv"
        expected = pd.read_csv(path, sep=delimiter, dtype=float)
        assert_same(read(store, path), expected.to_numpy())
        back = pd.read_csv(save(store, tmp_path / "b.csv", "x"), dtype=float)
        pd.testing.assert_frame_equal(back, expected, check_exact=True)


def test_table_export_opens_in_numpy(store, tmp_path):
    for dtype in (np.float32, np.int64, np.uint64):
        store.put("a", values := random_bits(dtype, (20_000, 3)))
        with gzip.open(save(store, tmp_path / "a.tsv.gz", "a"), "rt") as text:
            assert_same(np.loadtxt(text, dtype, delimiter="\t"), values)


def test_a_sparse_table_keeps_its_shape(store, tmp_path):
    matrix = scipy.sparse.coo_array(([1.5, -2], ([0, 1], [2, 0])), shape=(4, 5))
    store.put("s", matrix.toarray(), sparse=True)
    load(store, save(store, tmp_path / "t.csv", "s"), coordinates=True)
    assert entries(store, "t") == entries_of(matrix)


def test_column_names_stay_text(store, tmp_path):
    store.put("a", np.ones((1, 3)))
    attributes(store, "a").update({"columns": ["=cmd()", 'a,"b"\n', "-1"]})
    with save(store, tmp_path / "a.csv", "a").open(newline="") as text:
        assert list(csv.reader(text)) == [["'=cmd()", 'a,"b"\n', "'-1"], ["1", "1", "1"]]


def test_the_tool_has_the_table_options(tmp_path):
    db, path = tmp_path / "x.tdb", written(tmp_path / "a.csv", "0\t1\t2\n0\t1\t1,250")
    assert "--decimal" in tool("import", db, path, status=1).stderr
    options = ["--header", "1", "--delimiter", "tab", "--decimal", ",", "--coordinates", "--dense"]
    tool("import", db, path, *options)
    assert tool("query", db, "a", "--json").stdout.replace(" ", "") == "[[0.0,1.25]]\n"
