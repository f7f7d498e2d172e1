"""The files, variables and limits that every sandbox is given, whichever backend starts it."""

import shutil
import tempfile
from pathlib import Path

from sandbox.errors import StorageError
from sandbox.runtime.guest import wire
from sandbox.runtime.spec import Mount, Spec

HOSTNAME = "jevbox"
USER = "sandbox"
_GUEST = Path(wire.__file__).parent

# Isolated and without `site`, so that nothing in the workspace or the environment is imported.
GUEST_ARGUMENTS = (
    "-ISBXutf8",
    "-c",
    f"import sys; sys.path.append('{wire.RUNTIME_FOLDER}'); from guest.main import main; main()",
)

# There is no LANG: every program would load twelve locale files. Where the image names no locale,
# the guest's Python sets LC_CTYPE to UTF-8, and commands inherit that.
ENV = {
    "GIT_CONFIG_SYSTEM": f"{wire.RUNTIME_FOLDER}/gitconfig",
    "HOME": wire.HOME,
    "USER": USER,
    # Python would run stale bytecode after a same-size edit within one second.
    "PYTHONDONTWRITEBYTECODE": "1",
    # Or what a program had printed would be lost when it is killed.
    "PYTHONUNBUFFERED": "1",
    # pytest keeps its cache here. `-o cache_dir` would be an error under `-p no:cacheprovider`.
    "TOX_ENV_DIR": "/tmp",
    "COVERAGE_FILE": "/tmp/.coverage",
    "HYPOTHESIS_STORAGE_DIRECTORY": "/tmp/.hypothesis",
    "MYPY_CACHE_DIR": "/tmp/.mypy_cache",
    "RUFF_CACHE_DIR": "/tmp/.ruff_cache",
}


def write_files(spec: Spec, uid: int, gid: int) -> Path:
    """Writes the guest and its /etc files into a new folder that the sandbox's user can read."""
    names = " ".join(dict.fromkeys(["localhost", HOSTNAME, *spec.hosts]))
    files = {
        "passwd": f"{USER}:x:{uid}:{gid}::{wire.HOME}:/bin/bash\n"
        "root:x:0:0::/root:/bin/bash\nnobody:x:65534:65534::/nonexistent:/bin/false\n",
        "group": f"{USER}:x:{gid}:\nroot:x:0:\nnogroup:x:65534:\n",
        "hosts": f"127.0.0.1 {names}\n::1 localhost ip6-localhost\n",
        "gitconfig": f"[safe]\ndirectory = *\n[user]\nname = {USER}\nemail = {USER}@{HOSTNAME}\n",
    }
    try:
        spec.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="guest-", dir=spec.folder)).resolve()
        (folder / "guest/__pycache__").mkdir(parents=True)
        # An image with our version of Python can use our bytecode, if the sources keep their times.
        for source in (*_GUEST.glob("*.py"), *_GUEST.glob("__pycache__/*.pyc")):
            shutil.copy2(source, folder / "guest" / source.relative_to(_GUEST))
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        for path in (folder, *folder.rglob("*")):
            path.chmod(0o755 if path.is_dir() else 0o644)
    except OSError as error:
        raise StorageError(f"Cannot write in {spec.folder}: {error.strerror}.") from error
    return folder


def mounts(folder: Path) -> list[Mount]:
    etc = [Mount(folder / name, f"/etc/{name}") for name in ("passwd", "group", "hosts")]
    return [Mount(folder, wire.RUNTIME_FOLDER), *etc]
