"""The str dtype, against NumPy's StringDType and pandas' Categorical."""

import operator
import pickle

import numpy as np
import pandas as pd
import pytest
import tensordb

STR = np.dtypes.StringDType(na_object=None)
WORDS = ["T", "B", "", "naïve", "NK", "T", None, "日本", "B", "\U0001f600", "a" * 9000, "Tb"]
ORDERINGS = [operator.lt, operator.le, operator.gt, operator.ge]


def texts(values):
    return np.array(values, STR)


def same(tensor, expected):
    expected = np.asarray(expected, STR) if not isinstance(expected, np.ndarray) else expected
    found = np.asarray(tensor)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tolist() == expected.tolist()


def barcodes(first, end):
    return np.array([f"AAACCTG{i * 7919 % 1000003:07d}-1" for i in range(first, end)], STR)


def ordering(compare, a, b):
    """NumPy refuses to order what is missing; here the answer is False."""
    a, b = np.broadcast_arrays(np.asarray(a, object), np.asarray(b, object))
    flat = [None not in pair and compare(*pair) for pair in zip(a.flat, b.flat)]
    return np.array(flat, bool).reshape(a.shape)


@pytest.mark.parametrize(
    "given",
    [
        ["ab", None, "é"],
        ["ab", np.nan, "é"],
        [b"ab", None, "é".encode()],
        np.array(["ab", None, "é"], object),
        np.array(["ab", np.nan, "é"], object),
        np.array(["ab", np.nan, "é"], np.dtypes.StringDType(na_object=np.nan)),
        np.ma.array(["ab", "x", "é"], mask=[0, 1, 0]),
        np.ma.array([b"ab", b"x", "é".encode()], mask=[0, 1, 0]),
        pd.array(["ab", None, "é"], "string"),
        pd.Series(["ab", None, "é"], dtype="string"),
        pd.Index(["ab", None, "é"]),
        pd.Categorical(["ab", None, "é"]),
    ],
    ids=lambda given: type(given).__name__,
)
def test_every_kind_of_text_comes_in(db, given):
    db["t"] = given
    assert db["t"].dtype == STR
    same(db["t"], ["ab", None, "é"])
    db["t"][::-1] = given
    db["t"].append(given)
    same(db["t"], ["é", None, "ab", "ab", None, "é"])
    same(db["t"][3:].equal(given), np.ones(3, bool))


@pytest.mark.parametrize("dtype", ["U5", ">U5", "S5", "T"])
def test_fixed_widths_and_any_strides(db, dtype):
    given = np.array([["a", "", "ccccc"], ["dd", "a", "e e "]], dtype)
    db["t"] = given.T
    same(db["t"], [["a", "dd"], ["", "a"], ["ccccc", "e e "]])
    db["one"], db["none"] = given[0, 2], given[:0]
    assert db["one"].item() == "ccccc"
    same(db["none"], np.empty((0, 3), STR))


@pytest.mark.parametrize(
    "given, message",
    [
        (np.array([b"ok", b"\xff"]), "cell 1: .*UTF-8"),
        (np.array([b"\xc0\x80"]), "UTF-8"),
        (np.array([b"\xed\xa0\x80"]), "UTF-8"),
        (np.array([b"\xf4\x90\x80\x80"]), "UTF-8"),
        (np.array([b"\xe2\x82"]), "UTF-8"),
        (np.array(["\ud800"]), "surrogates"),
        (texts(["a\0b"]), "NUL"),
        (np.array(["a", 1], object), "must hold text"),
        (["a", 1], "not an integer"),
        ([["a"], ["b", "c"]], "differ in length"),
    ],
)
def test_what_is_not_text_is_refused(db, given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        db["t"] = given
    assert "t" not in db


def test_cells_move_as_in_numpy(db):
    a, b = texts(WORDS).reshape(3, 4), texts(["x", "B", None, "y"])
    db.update(a=a, b=b)
    mask = np.arange(12).reshape(3, 4) % 5 < 2
    for move in [
        lambda a, b: a[1:, ::-1],
        lambda a, b: a.T.reshape(2, 6),
        lambda a, b: a[[2, 0], [1, 3]],
        lambda a, b: a[mask],
        lambda a, b: a[a == "B"],
        lambda a, b: np.take(a, [3, 3, 0], axis=1),
        lambda a, b: np.diagonal(a),
        lambda a, b: np.tile(b, (2, 2)),
        lambda a, b: np.concatenate([a, b[None], texts([list("pqrB")])]),
        lambda a, b: np.stack([b, a[1]], axis=1),
        lambda a, b: np.where(mask, a, b),
        lambda a, b: np.where(mask, a, texts("other")),
        lambda a, b: np.where(mask, texts(None), b),
    ]:
        moved = move(db["a"], db["b"])
        assert isinstance(moved, tensordb.Tensor)
        same(moved, move(a, b))
        same(moved.persist(), move(a, b))
        same(pickle.loads(pickle.dumps(moved)), move(a, b))
        same(db.store("moved", moved), move(a, b))
    assert db["a"][1, 3].item() == "日本" and db["a"][1][2].item() is None
    assert [row.tolist() for row in db["a"]] == a.tolist()
    assert "NK" in db["a"] and "nk" not in db["a"]
    [(box, block)] = db["a"].blocks()
    same(block, a[box])
    first, count = tensordb.compute(db["a"][0], (db["a"] == "T").sum())
    same(first, a[0])
    assert count == 2


def test_comparisons(db):
    a, b = texts(WORDS), texts([*WORDS[3:], "T", "Z", "Tb"])
    db.update(a=a, b=b)
    for other, given in (b, db["b"]), (a, db["a"]), *[(texts(x), x) for x in ("T", "O", "", None)]:
        same(db["a"] == given, a.astype(object) == other.astype(object))
        same(given != db["a"], a.astype(object) != other.astype(object))
        for compare in ORDERINGS:
            same(compare(db["a"], given), ordering(compare, a, other))
            same(compare(given, db["a"]), ordering(compare, other, a))
    same(np.isnan(db["a"]), np.array([word is None for word in WORDS]))


def test_extremes(db):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abé"), n)) for n in rng.integers(0, 30, 600)]
    a = texts(["a common beginning " * (i % 3) + word for i, word in enumerate(words)])
    db["a"] = a.reshape(20, 30)
    columns = a.reshape(20, 30).T.tolist()
    same(db["a"].min(axis=0), [min(column) for column in columns])
    same(db["a"].argmax(axis=0), np.array([column.index(max(column)) for column in columns]))
    same(np.maximum(db["a"][0], db["a"][1]), np.maximum(a[:30], a[30:60]))
    assert tensordb.categorical(db["a"]).categories.tolist() == sorted(set(a.tolist()))
    db["gap"] = ["m", None, "c", "x"]
    gap = db["gap"]
    assert [f(gap).item() for f in (np.min, np.max, np.nanmin, np.nanmax)] == [None, None, "c", "x"]
    assert [int(f(gap)) for f in (np.argmin, np.nanargmin, np.nanargmax)] == [1, 2, 3]
    with pytest.raises(tensordb.InvalidError, match="missing"):
        np.nanargmax(gap[1:2]).item()


def test_no_function_shows_codes_as_numbers(db):
    """Whatever takes text gives the same for the same text under other codes."""
    a = texts([["c", "a", "b"], ["b", "d", "a"], ["d", "c", "c"]])
    db["plain"] = a
    db["shuffled"] = np.resize(texts(["d", "unused", "b", "c", "a"]), (3, 3))
    db["shuffled"][...] = a

    def outcome(name, x, arguments):
        try:
            result = db.call(name, *[x if each is ... else each for each in arguments])
            parts = result if isinstance(result, tuple) else [result]
            return [np.asarray(part).tolist() for part in parts]
        except tensordb.Error as error:
            return type(error)

    for name in tensordb._functions.SIGNATURES:
        for arguments in [...], [..., ...], [..., 1], [1, ...], [..., 1, 1], [..., [0, 1, 2], ...]:
            if (
                "dtype"
                not in list(tensordb._functions.SIGNATURES[name].parameters)[: len(arguments)]
            ):
                found = [outcome(name, db[x], arguments) for x in ("plain", "shuffled")]
                assert found[0] == found[1], (name, arguments)


@pytest.mark.parametrize("name", "sum mean var any cumsum sqrt negative softmax argwhere".split())
def test_arithmetic_is_refused_by_name(db, name):
    db["t"] = ["a", "b"]
    for refused in db.call, lambda name, x: getattr(np, name, tensordb.softmax)(x):
        with pytest.raises(tensordb.DTypeError, match=f"{name} is not defined for str"):
            refused(name, db["t"])


def test_text_and_numbers_do_not_mix(db):
    db.update(t=["a", "b"], n=[1, 2])
    t, n = db["t"], db["n"]
    for mix in [
        lambda: t + t,
        lambda: t @ t,
        lambda: t == n,
        lambda: t.astype("int32"),
        lambda: n.astype(str),
        lambda: n[t],
        lambda: tensordb.concatenate([t, n]),
        lambda: tensordb.where(n > 1, t, 0),
        lambda: tensordb.where(t, 1, 0),
        lambda: t.__setitem__(0, 1),
        lambda: n.__setitem__(0, "a"),
        lambda: t.add_at([0], "a"),
        lambda: t.append(n),
        lambda: t.compute(out=np.empty(2, np.int32)),
        lambda: list(t.entries()),
        lambda: db.create("u", 3, str, fill="a"),
    ]:
        with pytest.raises(tensordb.DTypeError):
            mix()
    same(t, ["a", "b"])


@pytest.mark.parametrize("sparse", [False, True])
def test_random_writes(tmp_path, sparse):
    rng = np.random.default_rng(sparse)

    def draw(*shape):
        pool = [None, *(f"w{i}" * (i % 7) for i in rng.integers(0, 3000, 200))]
        return texts(pool)[rng.integers(0, len(pool), shape)]

    with tensordb.open(tmp_path / "x.tdb", memory=1 << 20) as db:
        model, kept = np.full((5, 4), None, STR), []
        db.create("t", (5, 4), str, sparse=sparse, chunks=None if sparse else (16, 4))
        for round in range(12):
            with db.write() as tx:
                for step in rng.integers(0, 8, 10):
                    t, n = tx["t"], len(model)
                    kept.append((t[::-1][:7], model[::-1][:7].copy()))
                    if step < 2:
                        rows = draw(rng.choice([1, 3, 400]), 4)
                        t.append(rows)
                        model = np.concatenate([model, rows])
                    elif step < 6:
                        keys = [(n - 1, 2), np.s_[::3, 1:], rng.permutation(n)[:4], model == "w1"]
                        key = keys[step - 2]
                        t[key] = model[key] = draw(*np.shape(model[key]) * int(step < 5))
                    elif step == 6:
                        t[1:] = t[:-1]
                        model[1:] = model[:-1].copy()
                    else:
                        t.resize((n // 2 + 9, 4))
                        model = np.concatenate([model, np.full((9, 4), None, STR)])[: n // 2 + 9]
                    word = model[-1, 0]
                    same(t == word, model.astype(object) == word)
                while kept:
                    same(*kept.pop())
            same(db["t"], model)
            if round == 4:
                db.snapshot("then")
                then = model.copy()
            if round == 8:
                db.restore("then")
                model = then.copy()
        assert db["t"].sparse == sparse
        same(db.query('at(t, "then")'), then)
        assert not db.verify()


def test_a_write_that_fails_adds_no_category(db):
    db["c"] = pd.Categorical(["a", "b"])
    with db.write() as tx:
        with pytest.raises(tensordb.BoundsError):
            tx["c"][[0, 5]] = "new"
        with pytest.raises(tensordb.ShapeError):
            tx["c"][:] = ["x", "y", "z"]
    with pytest.raises(KeyError), db.write() as tx:
        tx["c"][0] = "aborted"
        raise KeyError
    assert db["c"].categories.tolist() == ["a", "b"]


def test_categoricals_keep_their_categories(db, tmp_path):
    sizes = pd.Categorical(["L", None, "S", "L"], ["S", "M", "L"], ordered=True)
    db["c"] = pd.Series(sizes)
    with tensordb.open(tmp_path / "other.tdb") as other:
        copies = [other.store("c", db["c"]), db.store("d", db["c"][:]), db["c"].persist()]
        db.rechunk("c", 2)
        for c in db["c"], *copies, pickle.loads(pickle.dumps(db["c"][:])):
            assert (c.categories.tolist(), c.ordered) == (["S", "M", "L"], True)
            assert c.codes.tolist() == sizes.codes.tolist()
    c = db["c"]
    assert db.store("one", c[:1]).categories.tolist() == ["S", "M", "L"]
    for compare in ORDERINGS:
        same(compare(c, "M"), compare(sizes, "M"))
        same(compare(c, c[::-1]), compare(sizes, sizes[::-1]))
    assert (np.nanmin(c).item(), np.nanmax(c).item()) == (sizes.min(), sizes.max())
    assert c.astype(str).categories is None and np.nanmin(c.astype(str)).item() == "L"
    with pytest.raises(tensordb.InvalidError, match=r"XL.* ordered categories"):
        operator.lt(c, "XL")
    with pytest.raises(tensordb.RangeError, match=r"XL.* ordered categories of 'c'"):
        c.append(["S", "XL"])


def test_categoricals_join_by_word(db):
    a, b = pd.Categorical(["x", "z"], ["z", "y", "x"]), pd.Categorical(["w", "x"], ["x", "v", "w"])
    both = pd.api.types.union_categoricals([a, b])
    db.update(a=a, b=b)
    joined = np.concatenate([db["a"], db["b"]])
    db["a"].append(db["b"])
    for found in joined, db["a"]:
        assert found.categories.tolist() == both.categories.tolist()
        assert found.codes.tolist() == both.codes.tolist()
    assert np.concatenate([db["b"], ["x"]]).categories is None
    same(db["b"] < "x", np.array([True, False]))
    assert db.call("categorical", ["x", "q"], ["y", "x"]).codes.tolist() == [1, -1]
    for codes, categories, message in ([2], ["a", "b"], "code 2"), ([0], ["a", "a"], "same"):
        with pytest.raises(tensordb.Error, match=message):
            db.call("categorical", codes, categories).tolist()


def test_many_words_under_a_small_budget(tmp_path):
    names = barcodes(0, 60_000)
    with tensordb.open(tmp_path / "x.tdb", memory=1 << 20) as db:
        db.store("t", names[:50_000], chunks=4096)
        for start, end in (50_000, 50_010), (50_010, 50_500), (50_500, 60_000):
            db["t"].append(names[start:end])
        t = db["t"]
        same(t, names)
        for place in 0, 49_999, 50_005, 50_499, 59_999:
            assert np.flatnonzero(t == names[place]).tolist() == [place]
        assert "1 read, 14 answered" in (t == names[20_000]).sum().explain()
        order = np.random.default_rng(0).permutation(len(names))
        same(db.store("shuffled", t[order]), names[order])
        same(db["shuffled"] == t, order == np.arange(len(names)))
        same(db["shuffled"][:100] <= t[:100], names[order][:100] <= names[:100])
        assert db.store("few", t[order[:10]]).stored_bytes < 500
        assert not db.verify()


def test_the_store_is_maintained_with_its_words(tmp_path):
    names = barcodes(0, 20_000)
    with tensordb.open(tmp_path / "x.tdb") as db:
        db.update(t=names, gone=names[::-1])
        old = db["gone"][:]
        del db["gone"]
        db.rename("t", "u")
        db["u"][0] = names[0] = "first"
        same(old[:3], barcodes(0, 20_000)[::-1][:3])
        db.backup(tmp_path / "copy.tdb", sealed=True)
    tensordb.compact(tmp_path / "x.tdb")
    for name in "x.tdb", "copy.tdb":
        with tensordb.open(tmp_path / name, "r") as db:
            same(db["u"], names)
            assert not db.verify()


def test_printing_is_numpys(db):
    odd = ["it's", 'say "x"', "'\"", "a\\b", "tab\t\n", "\x1b[31m\x7f\x9b", "\u202e", "é日本", None]
    for a in texts(odd), texts(odd * 4).reshape(2, 2, 9), barcodes(0, 2000).reshape(40, 50):
        assert str(db.store("t", a)) == str(a)
