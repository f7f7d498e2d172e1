"""Moving files into a set-up container, and out of one or of an image."""

from __future__ import annotations

import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from sandbox.environment import generated
from sandbox.environment.trees import MAX_BYTES
from sandbox.errors import EngineError
from sandbox.runtime import engine

if TYPE_CHECKING:
    from docker import APIClient


def upload(api: APIClient, container: str, folder: Path, target: str) -> None:
    def normalised(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.mtime = 0, 0, generated.UNTOUCHED
        return member

    parent, _, name = target.rpartition("/")
    with tempfile.TemporaryFile(dir=folder.parent) as archive:
        with tarfile.open(fileobj=archive, mode="w") as tar:
            tar.add(folder, arcname=name if parent else ".", filter=normalised)
        archive.seek(0)
        api.put_archive(container, parent or target, archive)


@contextmanager
def download(api: APIClient, container: str, path: str) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as archive:
        for chunk in api.get_archive(container, path)[0]:
            archive.write(chunk)
            if archive.tell() > generated.MAX_BYTES:
                raise EngineError(
                    f"Set-up left more than {generated.MAX_BYTES >> 30} GB in {path}."
                )
        archive.seek(0)
        yield archive


def read(tag: str, path: Path, run_id: str) -> bytes:
    with from_image(tag, str(path), run_id) as archive, tarfile.open(fileobj=archive) as tar:
        member = tar.next()
        file = tar.extractfile(member) if member and member.isreg() else None
        return file.read(MAX_BYTES) if file else b""


@contextmanager
def from_image(tag: str, path: str, run_id: str) -> Iterator[IO[bytes]]:
    labels = engine.labels(run_id)
    with engine.session(f"read {tag}") as api:
        container = api.create_container(tag, ["true"], labels=labels, use_config_proxy=False)["Id"]
        try:
            with download(api, container, path) as archive:
                yield archive
        finally:
            engine.discard(container)
