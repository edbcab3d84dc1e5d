"""One interface to each way of writing a dataset: the tool, Python's import, and xarray's store."""

import itertools
import os
import subprocess
from pathlib import Path

import pytest
import tensordb
import xarray as xr
from tensordb.xarray import Backend, store


class Refused(Exception):
    pass


def opened(path, **options):
    with xr.open_dataset(path, engine=Backend, **options) as dataset:
        return dataset.load()


def tool(*args):
    """Standard error, which is also the message of a refusal."""
    environment = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}
    command = [Path(tensordb.__file__).parents[2] / "tensordb", *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    assert done.returncode in (0, 1), done.stderr
    if done.returncode:
        raise Refused(done.stderr)
    return done.stderr


class Writer:
    """Each dataset goes through a NetCDF file, so that all ways see the same packing and units."""

    def __init__(self, way, folder):
        self.way, self.folder, self.path = way, folder, folder / "x.tdb"
        self._numbers = itertools.count()

    def file_of(self, dataset):
        dataset.to_netcdf(path := self.folder / f"{next(self._numbers)}.nc")
        return path

    def write(self, dataset, mode="add", along=None, join="exact", group=None, raw=False):
        path = dataset if isinstance(dataset, os.PathLike) else self.file_of(dataset)
        try:
            getattr(self, f"_by_{self.way}")(path, mode, along, join, group, raw)
        except tensordb.Error as error:
            raise Refused(str(error)) from error

    def _by_tool(self, path, mode, along, join, group, raw):
        options = [] if mode == "add" else [f"--{mode}={along}" if along else f"--{mode}"]
        options += ["--join", join] * (join != "exact") + ["--raw"] * raw
        tool("import", self.path, path, *options, *["--prefix", f"{group}/"] * bool(group))

    def _by_import(self, path, mode, along, join, group, raw):
        with tensordb.open(self.path) as db:
            db.import_file(
                path,
                if_exists="refuse" if mode == "add" else mode,
                append_dim=along,
                join=join,
                prefix=group and f"{group}/",
                raw=raw,
                on_skipped=lambda _: None,
            )

    def _by_xarray(self, path, mode, along, join, group, raw):
        options = {
            "add": {},
            "append": {"append_dim": along or "time"},
            "update": {"region": {along: "auto"} if along else "auto"},
            "replace": {"mode": "w"},
        }[mode]
        with xr.open_dataset(path, mask_and_scale=not raw) as dataset:
            store(dataset, self.path, join=join, group=group, **options)

    def append(self, *datasets, **options):
        for dataset in datasets:
            self.write(dataset, "append", **options)

    def version(self):
        with tensordb.open(self.path, "r") as db:
            return db.version

    def refuses(self, cause, dataset, mode="append", **options):
        before = self.version()
        with pytest.raises(Refused, match=cause):
            self.write(dataset, mode, **options)
        assert self.version() == before

    def holds(self, expected, **options):
        xr.testing.assert_equal(opened(self.path, **options), expected)
