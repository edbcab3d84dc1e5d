"""A cluster whose workers have networks of their own, and cannot see the stores' folder.

`hosts.py FOLDER` runs the checks, and without a folder it only tries to make such hosts. It must be
started in new network, mount and process namespaces, with which all that it makes ends.
"""

import faulthandler
import os
import subprocess
import sys
from pathlib import Path

HERE = "192.0.2.1"
HOSTS = {"one": "192.0.2.2", "two": "192.0.2.3"}


def run(*lines):
    for line in lines:
        subprocess.run(line.split(), check=True)


def make_network():
    assert os.getpid() == 1, "start it with unshare"
    run(
        "mount -t tmpfs none /run",  # where ip keeps the names of namespaces
        "ip link set lo up",
        "ip link add hub up type bridge",
        f"ip address add {HERE}/24 dev hub",
    )
    for host, address in HOSTS.items():
        run(
            f"ip netns add {host}",
            f"ip link add to-{host} up master hub type veth peer name wire netns {host}",
            f"ip -n {host} address add {address}/24 dev wire",
            f"ip -n {host} link set wire up",
            f"ip -n {host} link set lo up",
        )


def on_host(host, hidden, *command):
    hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', hidden]
    return ["ip", "netns", "exec", host, *hide, *command]


def check(client, stores, url):
    import numpy as np
    import pytest
    import tensordb
    import xarray as xr
    from numpy.testing import assert_array_equal

    values = np.random.default_rng(19).normal(280, 10, (100, 90, 150)).astype("f4")
    source = xr.Dataset({"a": (("t", "y", "x"), values)}, {"t": np.arange(100)})
    with tensordb.open(stores / "source.tdb") as db:
        tensordb.xarray.store(source, db)
        db.backup(stores / "sealed.tdb", sealed=True)

    views = client.run(lambda: (os.readlink("/proc/self/ns/net"), os.listdir(stores))).values()
    assert len({os.readlink("/proc/self/ns/net"), *(network for network, _ in views)}) == 3
    assert [files for _, files in views] == [[], []]
    with pytest.raises(FileNotFoundError):
        tensordb.dask.from_tensor(stores / "sealed.tdb", "a").sum().compute()

    # This process is left with no way to take values, or to encode them.
    del tensordb._core.dataset_put, tensordb._core.encode_parcel
    with tensordb.open(stores / "result.tdb") as db:
        a = tensordb.dask.from_tensor(url, "a", chunks=(17, 90, 80))
        tensordb.dask.store(a - a.max(axis=0), db, "below", chunks=(16, 32, 64))
        assert_array_equal(db["below"], values - values.max(axis=0))

        with xr.open_dataset(url, engine=tensordb.xarray.Backend, chunks={"t": 17}) as ds:
            tensordb.xarray.store(ds.isel(t=slice(41)) * 2, db)
            tensordb.xarray.store(ds.isel(t=slice(41, None)) * 2, db, append_dim="t")
        assert_array_equal(db["a"], values * 2)

        # Every result waits for it, so none is being fetched from the worker as that dies.
        crash = a[:1, :1, :1].map_blocks(lambda _: os._exit(1), meta=a._meta)
        version = db.version
        with pytest.raises(Exception, match="workers died"):
            tensordb.dask.store(a + crash, db, "a")
        assert db.version == version
        assert_array_equal(db["a"], values * 2)
        db.verify()


def run_cluster(folder):
    import dask
    import distributed
    from servers import Server

    stores = folder / "stores"
    stores.mkdir()
    dask.config.set(
        {
            "temporary-directory": str(folder),
            "distributed.scheduler.allowed-failures": 0,
            "distributed.scheduler.http.routes": [],
        }
    )
    options = {"dashboard": False, "dashboard_address": f"{HERE}:0"}
    cluster = distributed.LocalCluster(
        n_workers=0, host=HERE, dashboard_address=None, scheduler_kwargs=options
    )
    worker = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
    worker += ["--nthreads=1", "--no-nanny", "--no-dashboard", f"--local-directory={folder}"]
    for host, address in HOSTS.items():
        subprocess.Popen(on_host(host, stores, *worker, f"--host={address}"))
    with cluster, distributed.Client(cluster) as client, Server(stores, host=HERE) as server:
        callers = set()
        server.fault = lambda request: callers.add(request.client_address[0])
        client.wait_for_workers(len(HOSTS), timeout=120)
        check(client, stores, f"{server.url}/sealed.tdb")
        assert callers == {HERE, *HOSTS.values()}


if __name__ == "__main__":
    faulthandler.dump_traceback_later(150, exit=True)
    make_network()
    if sys.argv[1:]:
        run_cluster(Path(sys.argv[1]))
    else:
        subprocess.run(on_host("one", "/run", "true"), check=True)
