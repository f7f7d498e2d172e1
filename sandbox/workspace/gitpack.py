"""Writes git's pack, pack index and staging index (see gitformat-pack and gitformat-index).

Objects are stored uncompressed and whole. So a pack is written at the speed of a copy, and doubles
as our own archive: a file is one read at a known offset.
"""

import hashlib
import os
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

_KINDS = {b"commit": 1, b"tree": 2, b"blob": 3}
_SIGNATURE = b"jevbox <jevbox@localhost> 1700000000 +0000"
_CHECKSUM = 20  # bytes of SHA-1
PACK = "objects/pack/pack-baseline"


class Packed(NamedTuple):
    oid: str
    offset: int
    """Where the object's zlib stream starts."""
    length: int


class PackWriter(AbstractContextManager["PackWriter"]):
    """Fills `folder/objects` with one pack."""

    def __init__(self, folder: Path) -> None:
        self._stem = folder / PACK
        self._stem.parent.mkdir(parents=True)
        self._file = self._stem.with_suffix(".pack").open("w+b", buffering=1 << 20)
        self._end = self._file.write(bytes(12))
        self._objects: dict[bytes, tuple[Packed, int, int]] = {}

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._file:
            if failure is None:
                self._seal()

    def add(self, data: bytes, kind: bytes = b"blob") -> Packed:
        name = hashlib.sha1(b"%s %d\0" % (kind, len(data)), usedforsecurity=False)
        name.update(data)
        oid = name.digest()
        if oid not in self._objects:
            header, body = _header(_KINDS[kind], len(data)), zlib.compress(data, 0)
            packed = Packed(oid.hex(), self._end + len(header), len(body))
            self._objects[oid] = packed, self._end, zlib.crc32(body, zlib.crc32(header))
            self._end += self._file.write(header) + self._file.write(body)
        return self._objects[oid][0]

    def tree(self, files: Iterable[tuple[str, int, str]]) -> str:
        """Add the trees for these (path, mode, oid), and return the top one."""
        folders: dict[bytes, list[tuple[bytes, bytes]]] = defaultdict(list, {b"": []})
        for path, mode, oid in files:
            folder, _, name = os.fsencode(path).rpartition(b"/")
            line = b"%o %s\0%s" % (mode, name, bytes.fromhex(oid))
            above = folder
            while above not in folders:
                folders[above] = []
                above = above.rpartition(b"/")[0]
            folders[folder].append((name, line))
        for folder in sorted(folders, key=len, reverse=True):
            oid = self.add(b"".join(line for _, line in sorted(folders[folder])), b"tree").oid
            if folder:
                above, _, name = folder.rpartition(b"/")
                folders[above].append((name + b"/", b"40000 %s\0%s" % (name, bytes.fromhex(oid))))
        return oid

    def commit(self, tree: str) -> str:
        text = b"tree %s\nauthor %s\ncommitter %s\n\nBaseline\n"
        return self.add(text % (tree.encode(), _SIGNATURE, _SIGNATURE), b"commit").oid

    def _seal(self) -> None:
        self._file.seek(0)
        self._file.write(b"PACK" + struct.pack(">II", 2, len(self._objects)))
        self._file.seek(0)
        checksum = hashlib.sha1(usedforsecurity=False)
        while part := self._file.read(1 << 20):
            checksum.update(part)
        self._file.write(checksum.digest())

        oids = sorted(self._objects)
        counts = [0] * 256
        offsets, far = [], list[int]()
        for oid in oids:
            counts[oid[0]] += 1
            start = self._objects[oid][1]
            offsets.append(start if start < 1 << 31 else 1 << 31 | len(far))
            if start >= 1 << 31:
                far.append(start)
        parts = [
            struct.pack(">4sI256I", b"\xfftOc", 2, *accumulate(counts)),
            *oids,
            struct.pack(f">{len(oids)}I", *(self._objects[oid][2] for oid in oids)),
            struct.pack(f">{len(oids)}I{len(far)}Q", *offsets, *far),
            checksum.digest(),
        ]
        self._stem.with_suffix(".idx").write_bytes(_with_checksum(parts))


def is_whole(folder: Path, name: str = PACK) -> bool:
    """Whether neither the pack nor its index was cut short. Only their ends are read."""
    # A pack ends with its checksum, and its index with that same checksum and then its own.
    try:
        pack = _end(folder / f"{name}.pack", _CHECKSUM)
        index = _end(folder / f"{name}.idx", 2 * _CHECKSUM)
    except OSError:  # missing, or shorter than its checksums
        return False
    return pack == index[:_CHECKSUM]


def staging_index(files: Iterable[tuple[str, int, str, os.stat_result]]) -> bytes:
    """`.git/index` for these (path, mode, oid, stat), so `git status` need not read them."""
    rows = []
    for path, mode, oid, found in files:
        name = os.fsencode(path)
        fixed = struct.pack(
            ">10I20sH",
            *divmod(found.st_ctime_ns, 10**9),
            *divmod(found.st_mtime_ns, 10**9),
            found.st_dev & 0xFFFFFFFF,
            found.st_ino & 0xFFFFFFFF,
            mode,
            found.st_uid,
            found.st_gid,
            found.st_size,
            bytes.fromhex(oid),
            min(len(name), 0xFFF),
        )
        rows.append((name, fixed + name + bytes(8 - (len(fixed) + len(name)) % 8)))
    header = b"DIRC" + struct.pack(">II", 2, len(rows))
    return _with_checksum([header, *(row for _, row in sorted(rows))])


def _end(path: Path, count: int) -> bytes:
    with path.open("rb", buffering=0) as file:
        file.seek(-count, os.SEEK_END)
        return file.read(count)


def _header(kind: int, size: int) -> bytes:
    header = bytearray([kind << 4 | size & 15])
    size >>= 4
    while size:
        header[-1] |= 128
        header.append(size & 127)
        size >>= 7
    return bytes(header)


def _with_checksum(parts: list[bytes]) -> bytes:
    data = b"".join(parts)
    return data + hashlib.sha1(data, usedforsecurity=False).digest()
