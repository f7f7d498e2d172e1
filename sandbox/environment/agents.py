"""Installing an agent once, into a folder in JEV_HOME that can be mounted beside any image."""

import fcntl
import hashlib
import os
import shlex
import tarfile
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sandbox.environment.toolchains import conda_install
from sandbox.errors import EngineError
from sandbox.locks import try_lock
from sandbox.workspace.folder import opened, remove_tree, storing

PLACE = "/opt/jevbox/agent"
_FOLDER = "agents"
_TIMEOUT = 1800
# The mount is read-only, and unpacking changes the times that bytecode usually depends on.
# Some packages hold files that do not compile.
_COMPILE = (
    f"{PLACE}/bin/python -m compileall -qqf -j0 --invalidation-mode unchecked-hash {PLACE}/lib || :"
)
_held: dict[Path, int] = {}  # each install that this process has used, and our lock on it


class Recipe(NamedTuple):
    name: str
    python: str | None
    packages: tuple[str, ...]
    commands: tuple[str, ...]

    @property
    def key(self) -> str:
        described = f"{os.uname().machine} {self.script()}"
        return f"{self.name}-{hashlib.sha256(described.encode()).hexdigest()[:16]}"

    def script(self) -> str:
        """Without an interpreter of its own, a package can only be of use for its programs."""
        lines = [f"# {', '.join(self.packages) or self.name}", f"mkdir -p {PLACE}; cd {PLACE}"]
        install = "uv pip install -q --no-deps --target ."
        if self.python:
            lines.append(conda_install("python", self.python, PLACE))
            install = "uv pip install -q --python bin/python"
        if self.packages:
            lines.append(f"{install} {shlex.join(self.packages)}")
        return "\n".join([*lines, *self.commands, *[_COMPILE] * bool(self.python)])


def install(
    recipe: Recipe,
    home: Path,
    run_id: str,
    progress: Callable[[str], None],
    cancelled: threading.Event,
) -> Path:
    """The folder to mount at PLACE. If it is there already, the engine is not asked."""
    folder = home / _FOLDER / recipe.key
    with storing(home):
        while not _hold(folder):
            _build(recipe, folder, run_id, progress, cancelled)
    return folder


def collect(home: Path, *, older_than: float) -> int:
    """Remove the installs that were last used so many seconds ago, and count them."""
    removed = 0
    for folder in list((home / _FOLDER).glob("*")):
        with suppress(FileNotFoundError), opened(folder, os.O_RDONLY) as lock:
            is_old = os.fstat(lock).st_mtime <= time.time() - older_than
            if is_old and try_lock(lock, fcntl.LOCK_EX):
                # Renamed first, so that no run takes half of one for a whole.
                remove_tree(str(folder.rename(folder.with_name(uuid.uuid4().hex))))
                removed += 1
    return removed


def _hold(folder: Path) -> bool:
    """Mark an install as used, and keep `collect` from it while this process lives."""
    with suppress(FileNotFoundError):
        lock = os.open(folder, os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_SH)
        if _held.setdefault(folder, lock) != lock:
            os.dup2(lock, _held[folder], inheritable=False)
            os.close(lock)
        os.utime(folder)
        return True
    return False


def _build(
    recipe: Recipe,
    folder: Path,
    run_id: str,
    progress: Callable[[str], None],
    cancelled: threading.Event,
) -> None:
    from sandbox.environment import archives, generated
    from sandbox.environment.building import Builder
    from sandbox.runtime import images

    try:
        images.exists(images.default_tag())
    except EngineError as error:
        raise EngineError(
            f"{recipe.name} is not installed yet. Installing it needs Docker, whichever backend "
            f"then runs it. {str(error).split('. ')[0]}. Start Docker, or copy the install into "
            f"{folder.parent} from a machine that has it."
        ) from error
    advice = f"Check `install:` in the profile of {recipe.name}."
    home = folder.parent.parent
    builder = Builder(folder, home, run_id, progress, _TIMEOUT, cancelled, advice=advice)
    waiting = partial(progress, f"Waiting for another run to install {recipe.name}.")
    with images.build_lock(f"agent-{recipe.key}", waiting, cancelled):
        if folder.exists():
            return
        progress(f"Installing {recipe.name}. This happens once.")
        tag = builder.layer([recipe.script()])
        with builder.empty_copy() as scratch, archives.from_image(tag, PLACE, run_id) as archive:
            try:
                generated.unpack(archive, files := scratch / "agent", place=PLACE)
            except (tarfile.TarError, ValueError) as error:
                raise EngineError(f"Cannot keep the files of {recipe.name}: {error}") from error
            for each, _, _ in os.walk(files):  # the sandbox's user may be another than ours
                Path(each).chmod(0o755)
            folder.parent.mkdir(exist_ok=True)
            files.rename(folder)
