"""A run's `state` folder, where the agent keeps its conversation. Its contents are untrusted."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sandbox.errors import StorageError
from sandbox.runtime import stage_owner
from sandbox.workspace.folder import OPEN_FILE, OPEN_FOLDER, Folder, opened, remove_tree, storing

MAX_BYTES = 2 << 30
MAX_ENTRIES = 50_000
MAX_DEPTH = 20


def state_folder(folder: Path) -> Path:
    """The run's state folder, made if it is new. The sandbox's user owns it."""
    (state := folder / "state").mkdir(parents=True, exist_ok=True)
    os.chown(state, *stage_owner())
    state.chmod(0o700)
    return state


def has_conversation(folder: Path) -> bool:
    return any(os.fstat(file).st_size for _, file in _files(folder))


def copy_state(source_folder: Path, target_folder: Path) -> None:
    """Replace the target's state with the source's plain files. Their times say which is newest."""
    with storing(target_folder):
        remove_tree(str(target_folder / "state"))
        target = Folder(state_folder(target_folder), stage_owner())
        size = 0
        for path, file in _files(source_folder):
            found = os.fstat(file)
            if (size := size + found.st_size) > MAX_BYTES:
                raise _too_large(source_folder, f"{MAX_BYTES >> 30} GB")
            with (
                target.beside(path, create=True) as (at, name),
                os.fdopen(os.open(name, os.O_WRONLY | os.O_CREAT, 0o600, dir_fd=at), "wb") as copy,
                os.fdopen(file, "rb", closefd=False) as original,
            ):
                shutil.copyfileobj(original, copy)
                copy.flush()
                os.fchown(copy.fileno(), *stage_owner())
                os.utime(copy.fileno(), ns=(found.st_atime_ns, found.st_mtime_ns))


def _files(folder: Path) -> Iterator[tuple[str, int]]:
    """The path and descriptor of each plain file. What cannot be opened is passed over."""
    seen = 0

    def walk(at: int | None, name: str, prefix: str) -> Iterator[tuple[str, int]]:
        nonlocal seen
        with suppress(OSError), opened(name, OPEN_FOLDER, at) as inner, os.scandir(inner) as items:
            for item in items:
                if (seen := seen + 1) > MAX_ENTRIES:
                    raise _too_large(folder, f"{MAX_ENTRIES:,} files")
                if item.is_dir(follow_symlinks=False) and prefix.count("/") < MAX_DEPTH:
                    yield from walk(inner, item.name, f"{prefix}{item.name}/")
                elif item.is_file(follow_symlinks=False):
                    with suppress(OSError), opened(item.name, OPEN_FILE, inner) as file:
                        if stat.S_ISREG(os.fstat(file).st_mode):  # it may have been swapped
                            yield prefix + item.name, file

    return walk(None, str(folder / "state"), "")


def _too_large(folder: Path, limit: str) -> StorageError:
    return StorageError(
        f"The agent left more than {limit} in {folder / 'state'}, so its conversation cannot be "
        "continued. Remove what is not needed there, or start a new run."
    )
