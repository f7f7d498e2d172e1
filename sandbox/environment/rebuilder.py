"""Builds a Python project's extensions offline. This file runs in the container.

`prepare`, during set-up, installs the build's requirements and proves them with a trial build.
`rebuild`, in a sandbox, builds a wheel from a copy of the workspace and takes its libraries.
Both read their arguments as JSON. It needs only Python 3.8 and its standard library.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

RECIPE = 1  # raise it when `prepare` would leave something else in the image
HOME = Path("/opt/jevbox-build")
RECORD = HOME / "record.json"
GENERATED = Path("/opt/jevbox-generated")
WORK = Path("/tmp/.jevbox-build")
STAMP = WORK / "stamp"
SOURCE = WORK / "source"
BROKEN, IMPOSSIBLE = 10, 11  # exit codes

_WORKSPACE = Path("/workspace")
_REDIRECT = WORK / "redirect.py"
_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_NOT_OURS = re.compile(r"(^|/)(build|target|node_modules|site-packages|\.[^/]+)/")
_HOOK = """
import importlib, json, sys
build_system, hook, folder = json.loads(sys.argv[1])
sys.path[:0] = build_system["backend-path"]
module, _, inner = build_system["build-backend"].partition(":")
backend = importlib.import_module(module)
backend = getattr(backend, inner) if inner else backend
if hook == "build_wheel":
    backend.build_wheel(folder)
else:
    json.dump(list(getattr(backend, hook, list)()), open(folder + "/requires.json", "w"))
"""
# For a module that cannot be written where it is: site-packages, or outside the write-paths.
_FINDER = """
import sys
from importlib.util import spec_from_file_location

class Rebuilt:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return spec_from_file_location(name, MODULES[name]) if name in MODULES else None

sys.meta_path.insert(0, Rebuilt)
"""


class Failure(Exception):
    pass


def prepare(files: list[str], build_system: dict[str, Any], crates: list[str]) -> int:
    found = (path.relative_to(_WORKSPACE).as_posix() for path in _WORKSPACE.rglob("*.so*"))
    made = [path for path in found if _LIBRARY.search(path) and not _NOT_OURS.search(path)]
    record: dict[str, Any] = {
        "built_from": {path: _digest(_WORKSPACE / path) for path in files},
        "build_system": build_system,
        "in_workspace": [path for path in made if path not in files or _was_rebuilt(path)],
        "problem": "A trial build during set-up took too long.",  # if this process is ended
    }
    RECORD.write_text(json.dumps(record))
    try:
        if any(_WORKSPACE.glob("*/pyvenv.cfg")):
            raise Failure("Set-up made a virtual environment of its own.")
        _install_requirements(files, build_system, crates)
        record["libraries"] = _build(files, [], build_system)
        _check_alike(record["in_workspace"], record["libraries"])
        if (WORK / "target").is_dir():
            shutil.move(str(WORK / "target"), HOME)  # so that only the project's crates are rebuilt
        # Last by name, so that its finder goes before those of editable installs.
        Path(sysconfig.get_path("purelib"), "zzz-jevbox-rebuilt.pth").write_text(
            f"import os; os.path.exists('{_REDIRECT}') and exec(open('{_REDIRECT}').read(), {{}})\n"
        )
        record["problem"] = ""
    except (Failure, OSError) as error:
        record["problem"] = f"A trial build during set-up showed this: {str(error)[-1500:]}"
    RECORD.write_text(json.dumps(record))
    return 0


def _check_alike(in_workspace: list[str], libraries: list[str]) -> None:
    """Otherwise a rebuild alone, with no real change, could make failing tests pass."""
    for path in in_workspace:
        if not any(_is_same(path, library) for library in libraries):
            raise Failure(f"The project's wheel does not hold {path}, which set-up built.")
    for library in libraries:
        installed = Path(sysconfig.get_path("platlib")).glob(f"{_stem(library)}.*so*")
        if not any(installed) and not any(_is_same(path, library) for path in in_workspace):
            raise Failure(f"Set-up put {library} neither beside its source nor in site-packages.")


def _was_rebuilt(path: str) -> bool:
    """Every file that was uploaded, this one too, has the same early time."""
    return (_WORKSPACE / path).lstat().st_mtime > Path(__file__).stat().st_mtime


def _install_requirements(
    files: list[str], build_system: dict[str, Any], crates: list[str]
) -> None:
    _run([sys.executable, "-m", "venv", str(HOME / "venv")])
    pip = [str(HOME / "venv/bin/python"), "-m", "pip", "install", "--no-cache-dir", "pip"]
    _run([*pip, *build_system["requires"]])
    if crates:
        first, *others = (str(_WORKSPACE / path) for path in crates)
        vendor = ["cargo", "vendor", "--respect-source-config", str(HOME / "crates")]
        settings = _run(
            [*vendor, f"--manifest-path={first}", *(f"--sync={p}" for p in others)], True
        )
        (HOME / "cargo.toml").write_text(settings)
    _copy(files, [])
    _call(build_system, "get_requires_for_build_wheel")
    if more := json.loads((WORK / "requires.json").read_text()):
        _run([*pip, *more])


def rebuild(files: list[str], changed: list[str], stamp: str) -> int:
    """With nothing `changed`, it only puts back what set-up built."""
    record = json.loads(RECORD.read_text())
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir(exist_ok=True)
    replaceable = sorted(set(record["in_workspace"]) - set(files))
    for path in replaceable:
        _replace(path, GENERATED / path)
    code = 0
    try:
        if changed:
            built = _build(files, changed, record["build_system"])
            # A build script may swallow the compiler's error, and fall back to pure Python.
            if lost := sorted(set(record["libraries"]) - set(built)):
                raise Failure(f"{(WORK / 'log').read_text()}\nThe build did not make {lost[0]}.")
            code = _install(built, replaceable)
    except Failure as failure:
        print(failure)
        code = BROKEN
    except OSError as error:
        print(error)
        code = IMPOSSIBLE
    for folder in (SOURCE, WORK / "target"):
        shutil.rmtree(folder, ignore_errors=True)
    STAMP.write_text(stamp)
    return code


def _install(libraries: list[str], replaceable: list[str]) -> int:
    modules = {}
    for library in libraries:
        built = WORK / "libraries" / library
        places = [path for path in replaceable if _is_same(path, library)]
        if places and all(_replace(path, built) for path in places):
            continue
        if b"PyInit" not in built.read_bytes():
            print(
                f"{library} is not a Python module, and cannot be written where it is loaded from."
            )
            return IMPOSSIBLE
        modules[_stem(library).replace("/", ".")] = str(built)
    if modules:
        _REDIRECT.write_text(f"MODULES = {modules!r}\n{_FINDER}")
    return 0


def _replace(path: str, library: Path) -> bool:
    try:
        with suppress(FileNotFoundError):
            (_WORKSPACE / path).unlink()
        shutil.copy(library, _WORKSPACE / path)
    except OSError:
        return False
    return True


def _build(files: list[str], changed: list[str], build_system: dict[str, Any]) -> list[str]:
    """The wheel's compiled files, which are left in `libraries`."""
    _copy(files, changed)
    if (HOME / "target").is_dir():
        shutil.copytree(HOME / "target", WORK / "target", symlinks=True)
    (WORK / "log").write_text(_call(build_system, "build_wheel"))
    libraries = []
    for path in WORK.glob("*.whl"):
        with zipfile.ZipFile(path) as wheel:
            libraries += [name for name in wheel.namelist() if _is_compiled(wheel, name)]
            wheel.extractall(WORK / "libraries", libraries)
        path.unlink()
    return libraries


def _is_compiled(wheel: zipfile.ZipFile, name: str) -> bool:
    is_program = ".data/scripts/" in name and wheel.read(name).startswith(b"\x7fELF")
    return is_program or bool(_LIBRARY.search(name))


def _copy(files: list[str], changed: list[str]) -> None:
    """Only the project's own files, since a build would trust what an earlier one generated."""
    shutil.rmtree(SOURCE, ignore_errors=True)
    folders = {os.path.dirname(path) for path in files if path.endswith("Cargo.toml")}  # noqa: PTH120
    locks = (os.path.join(folder, "Cargo.lock") for folder in folders)  # noqa: PTH118
    now, newest = time.time(), set(changed)
    for path in {*files, *locks}:
        if os.path.lexists(_WORKSPACE / path) and not _LIBRARY.search(path):
            (SOURCE / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(_WORKSPACE / path, SOURCE / path, follow_symlinks=False)
            # A checkout may hold C that Cython wrote, which is written again only if it is older.
            age = 0 if path in newest else 5
            os.utime(SOURCE / path, (now - age, now - age), follow_symlinks=False)


def _call(build_system: dict[str, Any], hook: str) -> str:
    (WORK / "cargo").mkdir(exist_ok=True)
    with suppress(FileNotFoundError):
        shutil.copy(HOME / "cargo.toml", WORK / "cargo/config.toml")
    env = {
        **os.environ,
        "PATH": f"{HOME}/venv/bin:{os.environ['PATH']}",
        "PYTHONPATH": "",
        "CARGO_HOME": str(WORK / "cargo"),
        "CARGO_TARGET_DIR": str(WORK / "target"),
        "CARGO_NET_OFFLINE": "true",
        "PIP_NO_INDEX": "1",
        # The copy has no history to take a version from.
        "SETUPTOOLS_SCM_PRETEND_VERSION": "999.0.0",
        "PBR_VERSION": "999.0.0",
    }
    arguments = json.dumps([build_system, hook, str(WORK)])
    return _run([str(HOME / "venv/bin/python"), "-Ic", _HOOK, arguments], cwd=SOURCE, env=env)


def _run(command: list[str], stdout_only: bool = False, **options: Any) -> str:
    stderr = subprocess.PIPE if stdout_only else subprocess.STDOUT
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, **options)
    if done.returncode:
        raise Failure((done.stderr or done.stdout).decode(errors="replace"))
    return str(done.stdout.decode(errors="replace"))


def _stem(library: str) -> str:
    folder, slash, name = library.rpartition("/")
    return folder + slash + name.partition(".")[0]


def _is_same(path: str, library: str) -> bool:
    """Whether a file in the workspace is that library of the wheel."""
    return f"/{_stem(path)}".endswith(f"/{_stem(library)}")


def _digest(path: Path) -> str:
    with suppress(OSError):
        content = os.readlink(bytes(path)) if path.is_symlink() else path.read_bytes()  # noqa: PTH115
        return hashlib.sha256(content).hexdigest()
    return ""


if __name__ == "__main__":
    arguments = json.load(sys.stdin)
    sys.exit(prepare(**arguments) if sys.argv[1] == "prepare" else rebuild(**arguments))
