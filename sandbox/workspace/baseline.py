"""A baseline: the checkout's readable files at one moment, kept as one git pack and a manifest."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

from sandbox.errors import StorageError
from sandbox.workspace.folder import storing
from sandbox.workspace.gitpack import PACK, PackWriter, is_whole
from sandbox.workspace.ignore import Ignore
from sandbox.workspace.listing import Listing, Origin, Source
from sandbox.workspace.names import folders_of
from sandbox.workspace.restrictions import Restrictions
from sandbox.workspace.snapshot import Content, Entry, Snapshot, digest


class Row(NamedTuple):
    sha256: str
    mode: int
    origin: Origin
    oid: str
    offset: int
    length: int


class Baseline:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name
        try:
            manifest = json.loads((folder / "manifest.json").read_bytes())
        except (OSError, ValueError) as error:
            raise self._damaged() from error
        if not is_whole(folder):
            raise self._damaged()
        self.commit: str = manifest["commit"]
        self.tree: str = manifest.get("tree", "")
        self.source = Source(*manifest["source"]) if "source" in manifest else None
        self.files_id: str = manifest.get("files_id", self.id)
        """The id that it would have without its source, as in the stores of earlier releases."""
        self.ignore = Ignore(manifest["rules"], manifest["prefix"])
        self.restrictions = Restrictions.from_json(manifest.get("restrictions", {}))
        self.rows = {path: Row._make(row) for path, row in manifest["files"].items()}

    def __reduce__(self) -> tuple[type["Baseline"], tuple[Path]]:
        return Baseline, (self.folder,)

    @cached_property
    def entries(self) -> Mapping[str, Entry]:
        return {path: Entry(row.sha256, row.mode) for path, row in self.rows.items()}

    @cached_property
    def folders(self) -> set[str]:
        return folders_of(self.rows)

    def entry(self, path: str, snapshot: Snapshot | None = None) -> Entry | None:
        """What is at `path` in this baseline, with the snapshot laid over it."""
        if snapshot and path in snapshot:
            return snapshot[path]
        row = self.rows.get(path)
        return Entry(row.sha256, row.mode) if row else None

    def differences(self, other: "Baseline") -> set[str]:
        paths = () if other.id == self.id else self.rows.keys() | other.rows.keys()
        return {path for path in paths if self.entry(path) != other.entry(path)}

    def tracked(self, path: str) -> bool:
        return path in self.rows and self.rows[path].origin == "tracked"

    def ignores(self, path: str) -> bool:
        if row := self.rows.get(path):
            return row.origin == "ignored"
        return path.endswith(".pyc") or self.ignore.ignores(path)

    def read(self, path: str) -> bytes | None:
        if path not in self.rows:
            return None
        with storing(self.folder), self.open_pack() as pack:
            data = self.unpack(pack, path)
        if digest(data) != self.rows[path].sha256:
            raise self._damaged()
        return data

    def open_pack(self) -> BinaryIO:
        return (self.folder / f"{PACK}.pack").open("rb", buffering=0)

    def unpack(self, pack: BinaryIO, path: str) -> bytes:
        row = self.rows[path]
        try:
            return zlib.decompress(os.pread(pack.fileno(), row.length, row.offset))
        except zlib.error as error:
            raise self._damaged() from error

    def blocks(self, pack: BinaryIO, path: str, size: int) -> Iterator[bytes]:
        """A file's content, about `size` bytes at a time."""
        row, stream = self.rows[path], zlib.decompressobj()
        end = row.offset + row.length
        try:
            for start in range(row.offset, end, size):
                yield stream.decompress(os.pread(pack.fileno(), min(size, end - start), start))
        except zlib.error as error:
            raise self._damaged() from error

    def _damaged(self) -> StorageError:
        return StorageError(
            f"The baseline {self.folder} is missing or damaged. Remove it and start a new run."
        )


def write(contents: Iterable[tuple[str, Content]], listing: Listing, folder: Path) -> str:
    rows = {}
    with PackWriter(folder) as pack:
        for path, (data, mode) in contents:
            rows[path] = Row(digest(data), mode, listing.files[path], *pack.add(data))
        committed = ((p, row.mode, row.oid) for p, row in rows.items() if row.origin != "ignored")
        commit = pack.commit(tree := pack.tree(committed))
    for name in ("objects", "objects/pack", f"{PACK}.pack", f"{PACK}.idx"):
        (folder / name).chmod(0o755)  # the container's user reads these, whatever our umask
    facts = {"commit": commit, "rules": listing.rules, "prefix": listing.prefix}
    if restrictions := listing.restrictions.to_json():
        facts["restrictions"] = restrictions
    # Offsets stay out of the id: they depend on the zlib that wrote the pack.
    name = digest(json.dumps([facts, [(p, *row[:3]) for p, row in rows.items()]]).encode())
    manifest: dict[str, object] = {**facts, "files": rows}
    if listing.source:  # its history will lie beside its pack, for no other source's run to see
        manifest |= {"tree": tree, "source": listing.source, "files_id": name}
        name = digest(json.dumps([name, listing.source]).encode())
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return name
