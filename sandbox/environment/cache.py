"""Environments that were built before: images on the engine, and generated files in JEV_HOME."""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sandbox.errors import EngineError
from sandbox.runtime import engine

REPOSITORY = "jevbox-env"
DAY = 24 * 3600


class Entry(NamedTuple):
    home: Path
    key: str

    @property
    def tag(self) -> str:
        return f"{REPOSITORY}:{self.key}"

    @property
    def folder(self) -> Path:
        return self.home / "environments" / self.key

    @property
    def generated(self) -> Path:
        return self.folder / "generated"

    @property
    def extensions(self) -> Path:
        return self.folder / "extensions.json"

    def paths(self, image_id: str | None) -> tuple[str, ...] | None:
        """The generated paths, if the folder is whole and was made along with that very image."""
        try:
            record = json.loads((self.folder / "record.json").read_bytes())
            if record["image"] != image_id or not self.generated.is_dir():
                return None
            self.folder.touch()
            return tuple(record["paths"])
        except (OSError, ValueError, KeyError):
            return None

    def save(
        self, generated: Path, paths: tuple[str, ...], image_id: str | None, extensions: bytes
    ) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        generated.rename(self.generated)
        self.extensions.write_bytes(extensions)
        (self.folder / "record.json").write_text(json.dumps({"image": image_id, "paths": paths}))


def forget(home: Path, tag: str) -> bool:
    """Remove one environment, unless a container is using it."""
    try:
        with engine.session(f"remove {tag}") as api:
            api.remove_image(tag)
    except EngineError:
        return False
    shutil.rmtree(Entry(home, tag.partition(":")[2]).folder, ignore_errors=True)
    return True


def unused(home: Path, older_than: float) -> list[str]:
    """The tags of the environments that have not been used for so many seconds."""
    cutoff = time.time() - older_than
    # Another home may be using an image that this one has never seen.
    foreign_cutoff = min(cutoff, time.time() - 30 * DAY)
    tags = []
    for entry, built in _entries(home):
        ours = entry.folder.exists()
        if entry.folder.stat().st_mtime <= cutoff if ours else built <= foreign_cutoff:
            tags.append(entry.tag)
    return tags


def collect(home: Path, *, older_than: float) -> list[str]:
    """Remove the unused environments, and return their tags."""
    # Also the files of images that were removed by hand, and the copies of killed set-ups.
    keys = {entry.key for entry, _ in _entries(home)}
    for folder in (home / "environments").glob("*"):
        if folder.name not in keys and folder.stat().st_mtime < time.time() - DAY:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # the note of a trace is a file
                folder.unlink()
    return [tag for tag in unused(home, older_than) if forget(home, tag)]


def _entries(home: Path) -> Iterator[tuple[Entry, float]]:
    """Each environment on the engine, and when it was built."""
    with engine.session("list images") as api:
        rows = api.images(name=REPOSITORY)
    for row in rows:
        for tag in row["RepoTags"] or ():
            repository, _, key = tag.partition(":")
            if repository == REPOSITORY:
                yield Entry(home, key), row["Created"]
