"""Random histories of a dataset, against xarray. To run more of them:

python tests/package/random_datasets.py SEED COUNT
"""

import sys
import tempfile
import warnings
from pathlib import Path

import cftime
import conftest  # noqa: F401
import numpy as np
import tensordb
import xarray as xr
from writers import Refused, Writer, opened

MINUTES = {"days": 1440, "hours": 60, "minutes": 1, "seconds": 1 / 60}
ORIGINS = ["2000-01-01", "1999-12-30 18:00:00", "1900-01-01", "2000-02-01 00:30:00"]
CALENDARS = ["standard", "proleptic_gregorian", "noleap", "360_day", "julian", "all_leap"]
SITES = ["ash", "elm", "oak", "Åsp", "fir"]
LEVELS = [1000.0, 850.0, 500.0, 0.5]
FAULTS = ["repeat", "missing", "extra", "static", "calendar", "numbers", "units", "labels"]


class History:
    """Each step changes the store as it does `expected`, or is refused and changes nothing."""

    def __init__(self, seed, folder):
        self.random = np.random.default_rng(seed)
        self.writer = Writer(None, folder)
        self.start_again()

    def start_again(self):
        self.calendar = self.pick(CALENDARS)
        self.step = self.pick([1440, 360, 10])
        self.free = list(self.random.permutation(60))
        self.expected = None

    def pick(self, items):
        return items[self.random.integers(len(items))]

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, labels, least=1):
        return list(self.random.permutation(labels)[: self.random.integers(least, len(labels) + 1)])

    def encode_times(self, dates, calendar):
        """Units and a dtype in which they are exact."""
        while True:
            unit, dtype = self.pick(list(MINUTES)), self.pick(["i2", "i4", "i8", "f4", "f8"])
            units = f"{unit} since {self.pick(ORIGINS)}"
            minutes = cftime.date2num(dates, units.replace(unit, "minutes"), calendar)
            numbers = minutes * 60 if unit == "seconds" else minutes / MINUTES[unit]
            with np.errstate(invalid="ignore"):
                narrow = numbers.astype(dtype)
            if (narrow == numbers).all() and (numbers * 8 % 1 == 0).all():
                return narrow, {"units": units, "calendar": calendar}

    def field(self, dims, sizes):
        """Values that its packing holds exactly."""
        shape = [sizes[dim] for dim in dims]
        whole = self.random.integers(0, 100, shape)
        kind = self.pick(["u1", "i2", "i8", "f4", "f8", "packed", "packed", "masked"])
        if kind[0] in "ui":
            return xr.Variable(dims, whole.astype(kind), {"units": "K"})
        gapped = np.where(self.random.random(shape) < 0.1, np.nan, whole)
        if kind[0] == "f":
            return xr.Variable(dims, (gapped / 7).astype(kind), {"units": "K"})
        encoding = {"dtype": self.pick(["i1", "i2", "i4"]), "_FillValue": self.pick([-1, -99])}
        if kind == "packed":
            real = self.pick([np.float32, np.float64])
            encoding["scale_factor"] = real(self.pick([0.25, 0.5, 2]))
            encoding["add_offset"] = real(self.pick([0, 270]))
            gapped = gapped * encoding["scale_factor"] + encoding["add_offset"]
        return xr.Variable(dims, gapped, {"units": "K"}, encoding)

    def part(self, steps, sites, levels, calendar=None):
        calendar = calendar or self.calendar
        edges = np.add.outer(np.array(steps) * self.step, [0, self.step])
        dates = cftime.num2date(edges, "minutes since 2000-01-01", calendar)
        numbers, attrs = self.encode_times(dates, calendar)
        sizes = {"time": len(steps), "site": len(sites), "level": len(levels)}
        return xr.Dataset(
            {
                "a": self.field(self.some(["time", "site", "level"], 3), sizes),
                "b": self.field(self.some(["time", "site"], 2), sizes),
                "note": ("time", [self.pick(["dry", "wet", "n/a"]) for _ in steps]),
                "edges": (("time", "nv"), numbers),
                "depth": ("site", [SITES.index(site) for site in sites]),
            },
            {
                "time": ("time", numbers[:, 0], attrs | {"bounds": "edges"}),
                "site": sites,
                "level": np.array(levels, self.pick(["f4", "f8"])),
                "height": 2.0,
            },
        )

    def labels(self, dim):
        return self.expected[dim].values.tolist()

    def fresh_steps(self):
        return [self.free.pop() for _ in range(self.random.integers(1, 4))]

    def write(self, part, mode, **options):
        """The part as xarray reads it."""
        self.writer.way = self.pick(["import", "xarray", "xarray", "import", "tool"])
        path = self.writer.file_of(part)
        self.writer.write(path, mode, raw=self.chance(0.3), **options)
        return xr.load_dataset(path)

    def begin(self):
        self.steps = self.fresh_steps()
        part = self.part(self.steps, self.some(SITES, 2), self.some(LEVELS, 2))
        mode = "replace" if self.writer.path.exists() else self.pick(["add", "append"])
        self.expected = self.write(part, mode, **{"along": "time"} if mode == "append" else {})

    def replace(self):
        self.start_again()
        self.begin()

    def append(self):
        join, steps = self.pick(["exact", "exact", "inner", "outer"]), self.fresh_steps()
        labels = [self.labels("site"), self.labels("level")]
        if join == "exact":
            labels = [self.some(own, len(own)) for own in labels]
        else:
            labels = [
                list(dict.fromkeys([*self.some(every), self.pick(own)]))
                for every, own in zip([SITES, LEVELS], labels)
            ]
        part = self.write(self.part(steps, *labels), "append", along="time", join=join)
        stored = self.expected.indexes["time"]
        self.steps += steps
        self.expected = xr.concat(
            [self.expected, part],
            "time",
            data_vars="minimal",
            coords="minimal",
            compat="no_conflicts",
            join="outer" if join == "exact" else join,
        )
        if stored.is_monotonic_increasing or stored.is_monotonic_decreasing:
            guide = stored if len(stored) > 1 else part.indexes["time"]
            falls = len(guide) > 1 and guide.is_monotonic_decreasing
            self.expected = self.expected.sortby("time", ascending=not falls)

    def update(self):
        labels = self.some(self.labels("site")), self.some(self.labels("level"))
        part = self.part(self.some(self.steps), *labels)
        names = self.some(["a", "b", "note"])
        part = self.write(part[[*names, "edges"]], "update")
        for name in names:
            whole = self.expected[name].astype(object if name == "note" else float)
            cells = part[name].transpose(*whole.dims)
            whole.loc[{dim: cells[dim].values for dim in cells.dims}] = cells.values
            self.expected[name] = whole

    def refuse(self):
        fault, steps = self.pick(FAULTS), self.fresh_steps()
        sites, levels = self.labels("site"), self.labels("level")
        steps += [self.pick(self.steps)] * (fault == "repeat")
        other = "noleap" if self.calendar == "360_day" else "360_day"
        part = self.part(steps, sites, levels, other if fault == "calendar" else None)
        spoilt = {
            "missing": lambda: part.drop_vars(self.pick(["a", "note", "edges"])),
            "extra": lambda: part.assign(c=part.b),
            "static": lambda: part.assign_coords(height=10.0),
            "numbers": lambda: part.assign_coords(time=("time", np.array(steps) + 10**6)),
            "units": lambda: part.assign(b=part.b.assign_attrs(units="degC")),
            "labels": lambda: part.assign_coords(level=part.level + 1),
        }.get(fault, lambda: part)()
        version = self.writer.version()
        try:
            self.write(spoilt, "append", along="time")
        except Refused:
            assert self.writer.version() == version
        else:
            raise AssertionError(f"a part with the fault '{fault}' was appended")

    def export(self):
        with tensordb.open(self.writer.path, "r") as db:
            db.export(path := self.writer.folder / "out.nc")
        self.check(xr.load_dataset(path))

    def check(self, dataset):
        order = ["site", "level"]
        xr.testing.assert_equal(
            dataset.sortby(order).transpose("time", *order, "nv"),
            self.expected.sortby(order).transpose("time", *order, "nv"),
        )

    def run(self, steps):
        kinds = [self.append] * 5 + [self.update, self.refuse] * 2 + [self.export, self.replace]
        for step in [self.begin] + [self.pick(kinds) for _ in range(steps)]:
            step()
            self.check(opened(self.writer.path))


def run(seed, folder, steps=7):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xr.SerializationWarning)  # of the parts that it writes
        History(seed, folder).run(steps)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as folder:
            try:
                run(seed, Path(folder))
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise
