"""Bytes kept on disk under a key, for this user alone. Whatever goes wrong is merely a miss.

An entry is a checksum of its key and contents, then the contents. It is written under a name of its
own and renamed into place, so readers need no lock and never see part of one.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

try:
    from _blake2 import blake2b  # `hashlib` would load OpenSSL first, and then give this one
except ImportError:
    from hashlib import blake2b

MOST_BYTES = 256 << 20
# Each shelf keeps to its own share of the limit, so that a write never lists the whole cache.
_SHELVES = 64
_OURS = r"[0-9a-f]{64}(\.[0-9a-f]+\.part)?"


def digest(contents: bytes) -> bytes:
    return blake2b(contents, digest_size=32).digest()


def _stamps(folder: str) -> Iterator[tuple[str, int, int]]:
    """Source files, known as Python's own bytecode knows them: by place, size and time."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py"):
                yield entry.path, entry.stat().st_size, entry.stat().st_mtime_ns
            elif entry.is_dir() and entry.name != "__pycache__":
                yield from _stamps(entry.path)


def _own_source() -> bytes | None:
    stamps = sorted(_stamps(os.path.dirname(__file__)))
    return digest(repr(stamps).encode()) if stamps else None


# Taken on import, because an upgrade may replace the files under a process that is running.
_SOURCE = _own_source()


def key(*parts: object) -> str:
    """A name for what this version of numstage makes from these parts, known by their `repr`."""
    return digest(repr((_SOURCE, parts)).encode()).hex()


def folder() -> Path | None:
    """Where entries are kept, or None if the cache is off or its folder cannot be trusted."""
    setting = os.environ.get("NUMSTAGE_CACHE") or _usual_folder()
    if setting == "off" or _SOURCE is None:
        return None
    with suppress(OSError):
        os.makedirs(setting, 0o700, exist_ok=True)
        if _is_private(os.stat(setting)):
            return Path(setting)
    return None


def _usual_folder() -> str:
    from platformdirs import user_cache_dir  # here, because a setting makes it needless

    return user_cache_dir("numstage")


def load(key: str) -> bytes | None:
    if not (place := _place(key)):
        return None
    with suppress(OSError), open(place, "rb") as file:
        entry, is_private = file.read(), _is_private(os.fstat(file.fileno()))
        if is_private and entry[:32] == _checksum(key, entry[32:]):
            with suppress(OSError):  # A cache that is read-only still serves.
                os.utime(place)
            return entry[32:]
    return None


def save(key: str, contents: bytes) -> None:
    if not (place := _place(key)):
        return
    draft = place.with_name(f"{key}.{os.urandom(8).hex()}.part")
    with suppress(OSError):
        place.parent.mkdir(0o700, exist_ok=True)
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(_checksum(key, contents) + contents)
            draft.replace(place)
        finally:
            draft.unlink(missing_ok=True)
        _trim(place.parent)


def _place(key: str) -> Path | None:
    root = folder()
    return root and root / f"{int(key, 16) % _SHELVES:02}" / key


def _is_private(status: os.stat_result) -> bool:
    """Entries are run as machine code, so nobody else may have been able to write them."""
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _checksum(key: str, contents: bytes) -> bytes:
    return digest(key.encode() + contents)


def _trim(shelf: Path) -> None:
    """Remove what was used longest ago, the drafts of killed writers included."""
    files = {x.path: x.stat() for x in os.scandir(shelf) if re.fullmatch(_OURS, x.name)}
    room = MOST_BYTES // _SHELVES
    for path in sorted(files, key=lambda path: -files[path].st_mtime_ns):
        room -= files[path].st_size
        if room < 0:
            Path(path).unlink(missing_ok=True)
