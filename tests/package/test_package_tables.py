"""The labels of tables, against pandas; and text, records and MATLAB's files in HDF5."""

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import tensordb
import xarray as xr
from doors import Refused, listed

VALUES = np.array([[1.5, 2], [np.nan, 4], [5, 6.25]])


def as_frame(x):
    return pd.DataFrame(np.asarray(x), *(listed(x.coords[dim]) for dim in x.dims))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["elm", 'a "b", c', "é\nf"], name="site"),
        pd.Index(["elm", "ash", "elm"]),
        pd.RangeIndex(3),
        pd.Index([30, -10, 2**60]),
        pd.Index([0.5, 1.0, 2.5]),
    ],
    ids=["named", "text", "range", "integers", "floats"],
)
def test_an_index_labels_the_rows(door, db, tmp_path, index):
    frame = pd.DataFrame(VALUES, index, ["temp", "rain"])
    frame.to_csv(tmp_path / "log.csv")
    assert door.load(tmp_path / "log.csv") == ""
    assert db["log"].dims == (index.name or "log_row", "log_column")
    pd.testing.assert_frame_equal(as_frame(db["log"]), frame.rename_axis(None))
    back = pd.read_csv(door.save(tmp_path / "out.tsv"), sep="\t", index_col=0)
    pd.testing.assert_frame_equal(back, frame)
    back = pd.read_csv(door.save_query(tmp_path / "part.csv", "log[1:, ::-1] * 2"), index_col=0)
    pd.testing.assert_frame_equal(back, frame.iloc[1:, ::-1] * 2)


def test_other_layouts(db, tmp_path):
    for text, rows in {
        '"a" "b"\n"1" 1 2\n"2" 3 4\n': [1, 2],  # R's write.table
        "Title\n\n;id;a;b\n; x ;1;2\n\n;'=y;3;4\n": ["x", "=y"],
        ",a,b\n-,m,s\n5,1,2\n6,3,4\n": [5, 6],
        "x,1,2\n,3,4\n": ["x", None],
        ",a,b\n007,1,2\n8,3,4\n": ["007", "8"],
    }.items():
        (tmp_path / "t.csv").write_text(text)
        db.import_file(tmp_path / "t.csv", if_exists="replace")
        assert db["t"].attrs.get("columns", ["a", "b"]) == ["a", "b"]
        assert listed(db["t"]) == [[1, 2], [3, 4]] and listed(db[db["t"].dims[0]]) == rows
    db.import_file(tmp_path / "t.csv", "plain", raw=True)
    assert listed(db["plain"]) == [[7, 1, 2], [8, 3, 4]] and db["plain"].dims == (None, None)


def test_tables_never_relabel_each_other(door, db, tmp_path):
    sites = {"a": ["elm", "ash"], "b": ["elm", "ash"], "c": ["ash", "elm"], "site": ["x", "y"]}
    for name, labels in sites.items():
        pd.DataFrame(VALUES[:2], pd.Index(labels, name="site")).add_prefix("v").to_csv(
            tmp_path / f"{name}.csv"
        )
    for name in "abc":
        door.load(tmp_path / f"{name}.csv")
    door.load(tmp_path / "site.csv", prefix="g/")
    door.load(tmp_path / "c.csv", name="b", replace=True)
    names = ["a", "b", "c", "g/site"]
    assert [db[name].dims[0] for name in names] == ["site", "b_row", "c_row", "site_row"]
    found = [list(as_frame(db[name]).index) for name in names]
    assert found == [sites[name] for name in ("a", "c", "c", "site")]


@pytest.mark.parametrize("index", [None, "site"])
def test_appended_tables_line_up(door, db, tmp_path, index):
    parts = [
        pd.DataFrame({"site": ["elm", "ash"], "a": [1.0, 2], "b": [3.0, 4]}),
        pd.DataFrame({"site": ["oak"], "b": [5.0], "a": [6.0]}),
    ]
    parts = [part.set_index(index) if index else part.drop(columns="site") for part in parts]
    for part in parts:
        part.to_csv(tmp_path / "t.csv")
        door.load(tmp_path / "t.csv", append=True)
    expected = pd.concat(parts, ignore_index=not index).rename_axis(None)
    pd.testing.assert_frame_equal(as_frame(db["t"]), expected)


@pytest.mark.parametrize("labelled", [False, True])
def test_later_columns_of_text_stay_beside_their_rows(door, db, tmp_path, labelled):
    def load(frame, **options):
        frame.to_csv(tmp_path / "t.csv", index=labelled)
        return door.load(tmp_path / "t.csv", **options)

    def texts(column):
        return [None if pd.isna(cell) else cell for cell in column]

    whole = pd.DataFrame(
        {"x": [1.5, 2, 3, 4], "kind": ["oak", None, 'a "b", c', "é"], "y": 7, "a/b": list("uvwz")},
        pd.Index(list("pqrs"), name="site"),
    )
    assert "'t_kind'" in load(whole[:2], append=True)
    with pytest.raises(Refused, match="no column of text for 't_kind'"):
        load(whole[2:].drop(columns="kind"), append=True)
    load(whole[2:], append=True)
    assert (listed(db["t_kind"]), listed(db["t_text" + "45"[labelled]])) == (
        texts(whole["kind"]),
        list("uvwz"),
    )
    assert listed(db.query('t[t_kind == "é"]')) == [[4, 7]]
    whole.loc["q", "kind"] = "ash"
    load(whole[1:2] if labelled else whole, update=True)
    assert listed(db["t_kind"]) == texts(whole["kind"])
    load(whole[["x", "y"]][:3], replace=True)
    assert set(db) == ({"t", "site", "t_column"} if labelled else {"t"})


def test_a_column_of_text_takes_no_other_tensors_place(door, db, tmp_path):
    db["t_kind"] = [9]
    (tmp_path / "t.csv").write_bytes(b"x,kind,note,place\n1,oak,\xe9t\xe9,NA\n2,elm,b,Oslo\n")
    said = door.load(tmp_path / "t.csv", replace=True)
    taken, latin, kept = said.splitlines()
    assert taken.endswith("holds text") and latin.endswith("holds text that is not UTF-8")
    assert kept.endswith("in 't_place'")
    assert (listed(db["t_kind"]), listed(db["t_place"])) == ([9], [None, "Oslo"])
    door.load(tmp_path / "t.csv", name="plain", raw=True)
    door.load(tmp_path / "t.csv", name="plain", append=True)
    assert [name for name in db if name.startswith("plain")] == ["plain"]


def test_a_join_leaves_no_stale_names_of_columns(door, db, tmp_path):
    for text in "site,a,b\nelm,1,2\n", "site,b,c\nash,3,4\n":
        (tmp_path / "t.csv").write_text(text)
        door.load(tmp_path / "t.csv", append=True, join="inner")
    assert as_frame(db["t"]).to_dict() == {"b": {"elm": 2, "ash": 3}}
    assert "columns" not in db["t"].attrs


def test_a_range_of_sorted_text_needs_no_exact_bounds(db, tmp_path):
    days = pd.Index(["2024-01-01", "2024-01-09", "2024-02-01"], name="day")
    (frame := pd.DataFrame(VALUES, days, ["temp", "rain"])).to_csv(tmp_path / "t.csv")
    db.import_file(tmp_path / "t.csv")
    for span in slice("2024-01-02", "2024-01-31"), slice("2024-01-02", None), slice(None, "2023"):
        np.testing.assert_array_equal(db["t"].sel(day=span), frame.loc[span])
    with pytest.raises(KeyError, match="2024-01-02"):
        db["t"][[1, 0, 2]].sel(day=slice("2024-01-02", None))


def test_dates_label_an_exported_table(db, tmp_path):
    times = pd.to_datetime(["2005-06-01 00:00", "2005-06-01 06:00", "2005-06-02 00:00"])
    xr.Dataset({"t": (("time", "x"), VALUES)}, {"time": times, "x": [10, 20]}).to_netcdf(
        tmp_path / "a.nc"
    )
    db.import_file(tmp_path / "a.nc", "a", only="t")
    assert list(db) == ["a", "time", "x"]
    db.export(tmp_path / "a.csv")
    back = pd.read_csv(tmp_path / "a.csv", index_col="time", parse_dates=True)
    assert (list(back.index), list(back.columns)) == (list(times), ["10", "20"])


def test_a_table_of_text(door, db, tmp_path):
    db["words"] = cells = [["a,b", "=c"], [None, "1"]]
    door.load(door.save(tmp_path / "back.tsv"), dtype="str")
    assert listed(db["back"]) == cells


@pytest.mark.parametrize(
    "text", ["a;b c\n1,5;d\n", "a\tb c\n1,5\td\n  \n", "sep=|\na|b c\n1,5|d\n"]
)
def test_a_table_of_text_with_another_delimiter(db, tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    db.import_file(tmp_path / "t.csv", dtype="str")
    assert listed(db["t"]) == [["a", "b c"], ["1,5", "d"]]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_labels_with_numbers_among_their_words_are_not_cut(db, tmp_path, delimiter):
    frame = pd.DataFrame({"n": [1.0, 2]}, ["13 Jan 2024 UTC", "14 Jan 2024 UTC"])
    frame.to_csv(tmp_path / "t.csv", sep=delimiter, index_label="day")
    db.import_file(tmp_path / "t.csv")
    pd.testing.assert_frame_equal(as_frame(db["t"]), frame)


@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
def test_text_and_records_in_hdf5(db, tmp_path, compression):
    many = np.array([f"cell {i} " + "é" * (i % 9) for i in range(6000)], object).reshape(2, 3, -1)
    records = np.array(
        [(1, "ab", [1, 2]), (2, "", [3, 4])], [("n", ">i2"), ("s", "S3"), ("v", "f4", (2,))]
    )
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["one"] = "x" * 100_000
        for name, data in {
            "many": many,
            "fixed": np.array(["a", "bcd"], "S"),
            "rows": records,
        }.items():
            file.create_dataset(name, data=data, compression=compression)
        noise = np.random.default_rng(0).random(5000)  # which LZF stores as it is
        file.create_dataset("noise", data=noise, compression=compression, shuffle=bool(compression))
    db.import_file(tmp_path / "a.h5")
    expected = {
        "one": "x" * 100_000,
        "many": many.tolist(),
        "fixed": ["a", "bcd"],
        "noise": list(noise),
    }
    expected |= {"rows/n": [1, 2], "rows/s": ["ab", ""], "rows/v": [[1, 2], [3, 4]]}
    assert {name: listed(db[name]) for name in db} == expected


def test_the_largest_array_cannot_be_left_out(door, db, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = [1, 2]
        file.create_dataset("cube", (9, 9), "f4", compression=399, allow_unknown_filter=True)
    np.savez(tmp_path / "a.npz", x=[1, 2], cube=np.zeros(81, "M8[s]"))
    for name in "a.h5", "a.npz":
        with pytest.raises(Refused, match="main array cannot be stored: 'cube'"):
            door.load(tmp_path / name)
        assert not list(db)
    door.load(tmp_path / "a.h5", only="x")
    assert list(db) == ["x"]


def test_matlab(door, db, tmp_path):
    matrix = scipy.sparse.csc_array(np.nan_to_num(VALUES))
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["a"] = VALUES
        file.create_dataset("v", data=np.arange(99.0), chunks=(8,))
        group = file.create_group("s")
        group.update(
            data=matrix.data, ir=matrix.indices.astype("u8"), jc=matrix.indptr.astype("u8")
        )
        group.attrs["MATLAB_sparse"] = np.uint64(3)
    with open(tmp_path / "a.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    door.load(tmp_path / "a.mat")
    for name, expected in {"a": VALUES, "v": np.arange(99), "s": matrix.T.toarray()}.items():
        np.testing.assert_array_equal(db[name], expected)
    scipy.io.savemat(tmp_path / "old.mat", {"a": VALUES})
    with pytest.raises(Refused, match=r"-v7\.3"):
        door.load(tmp_path / "old.mat")
    with pytest.raises(tensordb.Error, match="only be imported"):
        db.export(tmp_path / "b.mat")


def test_a_very_long_label_is_exported(door, tmp_path):
    frame = pd.DataFrame(VALUES, pd.Index(["elm", "x" * 300_000, "ash"], name="site"), ["a", "b"])
    frame.to_csv(tmp_path / "in.csv")
    door.load(tmp_path / "in.csv")
    back = pd.read_csv(door.save(tmp_path / "out.csv", "in"), index_col=0)
    pd.testing.assert_frame_equal(back, frame)


def test_an_empty_line_in_one_column_may_be_a_missing_value(door, db, tmp_path):
    for name, text, said in [
        ("gap", "x\r\n1\r\n\r\n3\r\n\r\n", "1 row has only empty cells"),
        ("end", "x\n1\n3\n\n \n", ""),
    ]:
        path = tmp_path / f"{name}.csv"
        path.write_text(text)
        assert door.load(path).strip().rpartition("left out: ")[2] == said
        assert db[name].tolist() == pd.read_csv(path).to_numpy().tolist()


def test_10x_genes_with_spaces_for_tabs_are_refused(door, db, tmp_path):
    folder = tmp_path / "sample"
    folder.mkdir()
    scipy.io.mmwrite(folder / "matrix.mtx", scipy.sparse.coo_array([[4], [7]]))
    (folder / "barcodes.tsv").write_text("AAAC-1\n")
    (folder / "genes.tsv").write_text("ENSG01 CD3E\nENSG02 MS4A1\n")
    with pytest.raises(Refused, match=r"genes\.tsv: every line has spaces and no tab"):
        door.load(folder)
    (folder / "genes.tsv").write_text("CD3 antibody\nMS4A1\n")
    door.load(folder)
    assert db["var"].tolist() == ["CD3 antibody", "MS4A1"]
