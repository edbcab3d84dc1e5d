"""Snapshots that last only as long as the process that took them.

A lease is a snapshot named after a random number, and a lock on the byte of that number in the
store's folder. The kernel drops the lock however its owner dies, so any writer on the machine can
tell that the snapshot is abandoned, and delete it.
"""

from __future__ import annotations

import fcntl
import os
import re
import struct
from typing import TYPE_CHECKING

from . import _core

if TYPE_CHECKING:
    from ._transaction import Transaction

_NAME = re.compile("lease-[0-9a-f]{15}")
_FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid


def _lock(descriptor: int, command: int, kind: int, name: str) -> int:
    request = _FLOCK.pack(kind, os.SEEK_SET, int(name.removeprefix("lease-"), 16), 1, 0)
    return int(_FLOCK.unpack(fcntl.fcntl(descriptor, command, request))[0])


def _open_folder(path: str) -> int:
    return os.open(os.path.dirname(path), os.O_RDONLY)


def lock(path: str) -> tuple[str, int]:
    """A new name for a snapshot of the store at `path`, and the descriptor that holds its lock."""
    name, descriptor = f"lease-{os.urandom(8).hex()[:15]}", _open_folder(path)
    _lock(descriptor, fcntl.F_OFD_SETLK, fcntl.F_RDLCK, name)
    return name, descriptor


def unlock(name: str, descriptor: int) -> None:
    _lock(descriptor, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, name)  # a forked child may have it open
    os.close(descriptor)


def sweep(tx: Transaction) -> None:
    """Delete the snapshots whose leases nobody holds."""
    names = [name for name, *_ in _core.snapshot_list(tx._txn) if _NAME.fullmatch(name)]
    if not names or not os.access(os.path.dirname(tx.path), os.R_OK):
        return
    descriptor = _open_folder(tx.path)
    try:
        for name in names:
            if _lock(descriptor, fcntl.F_OFD_GETLK, fcntl.F_WRLCK, name) == fcntl.F_UNLCK:
                _core.snapshot_delete(tx._txn, name)
    finally:
        os.close(descriptor)
