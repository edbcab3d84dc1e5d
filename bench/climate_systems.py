"""tensordb and its peers in the climate benchmark. Each makes its files from the store."""

import functools
import os
import subprocess

# Imported later, it would keep an error that holds the first dataset, and so its file, open.
import dask.array  # noqa: F401
import numpy as np
import tensordb
import xarray as xr
from climate_data import GROUPS

CHUNK_BYTES = 32 << 20


def source(folder, group):
    return tensordb.xarray.open(folder / "store.tdb", group)


class Engine:
    name, files = "tensordb", "store.tdb"

    def __init__(self, folder, options):
        self.folder, self.path, self.options = folder, folder / self.files, options

    def suits(self, row):
        return True

    def build(self, row, analysis):
        limits = {"memory": self.options.memory, "threads": self.options.threads}
        return analysis(tensordb.xarray.open(self.path, row.group, **limits))

    def run(self, row, analysis):
        self.still_open = self.build(row, analysis)
        return self.still_open.compute()

    def answer(self, result):
        return result


class Loaded(Engine):
    name, files = "loaded", "netcdf"

    def create(self, path):
        for group in GROUPS:
            ds = source(self.folder, group).compute()
            ds.lat.attrs["units"], ds.lon.attrs["units"] = "degrees_north", "degrees_east"
            ds.to_netcdf(path / f"{group}.nc")

    def run(self, row, analysis):
        """Loads only the variables that the analysis reads."""
        ds = xr.open_dataset(self.path / f"{row.group}.nc", engine="netcdf4")
        self.still_open = ds[row.reads(ds)].load()
        return (row.for_peers or analysis)(self.still_open)


class Dask(Engine):
    name, files = "Dask", "zarr"

    def create(self, path):
        from zarr.codecs import BloscCodec

        codec = BloscCodec(cname="lz4", shuffle="shuffle")
        for group in GROUPS:
            ds = source(self.folder, group).compute()
            pieces = max(x.nbytes for x in ds.values()) / CHUNK_BYTES
            cuts = {"time": int(np.ceil(pieces / 4)), "lat": 4 if pieces > 1 else 1}
            for x in ds.values():
                chunks = [-(-length // cuts.get(dim, 1)) for dim, length in x.sizes.items()]
                x.encoding.pop("preferred_chunks", None)
                x.encoding |= {"chunks": chunks, "compressors": [codec]}
            ds.to_zarr(path / group)

    def run(self, row, analysis):
        chunks = dict.fromkeys(row.whole, -1)
        ds = xr.open_zarr(self.path / row.group, chunks=chunks, chunked_array_type="dask")
        return (row.for_peers or analysis)(ds).compute()


class Cdo(Loaded):
    """Its time ends with a file in the page cache, which is read only for the check."""

    name = "CDO"

    def suits(self, row):
        variant = self.options.variant
        return row.cdo and not variant.time_last and variant.variables == 1

    @functools.cached_property
    def grid(self):
        return "r{lon}x{lat}".format(**source(self.folder, "surface").sizes)

    def run(self, row, analysis):
        path, result = self.path / f"{row.group}.nc", self.folder / "cdo.nc"
        cube = f"-selname,{'sst' if row.group == 'surface' else 'u,v'} {path}"
        operators = row.cdo.format(cube, index=f"-enlarge,{self.grid} -selname,index {path}")
        command = ["cdo", "-s", "-w", "-O", "-b", "F32", "-P", str(len(os.sched_getaffinity(0)))]
        done = subprocess.run([*command, *operators.split(), result], capture_output=True)
        assert not done.returncode, done.stderr.decode()  # libhdf5 chatters there in any case
        return result

    def answer(self, result):
        ds = xr.load_dataset(result, decode_times=False)
        result.unlink()
        return ds.drop_vars([name for name in ds if name.endswith("_bnds")])


PEERS = Loaded, Dask, Cdo
SYSTEMS = {system.name: system for system in (Engine, *PEERS)}
