"""Rebuilding a project's compiled extensions in a sandbox, so that what is tested is the source."""

import hashlib
import inspect
import json
import re
from dataclasses import dataclass
from functools import lru_cache
from posixpath import dirname
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sandbox import Sandbox
from sandbox.environment import extensions, rebuilder
from sandbox.environment.extensions import Extensions
from sandbox.workspace import Baseline

OUTPUT = 4000
_MODULE = re.compile(r"\.(cpython-[\w-]+|abi3)\.so$|\.node$")
_ERROR = re.compile(r"\b[Ee]rror(:|\[| compiling)")
_NO_RECIPE = (
    "Only a Python package at the workspace's root that jevbox set up itself, with the docker "
    "backend, can be rebuilt."
)


@dataclass(frozen=True)
class Unbuilt:
    path: str  # a source file that differs from what the extension was built from
    reason: str
    impossible: bool  # to rebuild here; otherwise the code does not compile


class _Attempt(NamedTuple):
    stamp: str
    unbuilt: Unbuilt | None
    gave_up_after: float | None = None  # seconds


_attempts: WeakKeyDictionary[Sandbox, _Attempt] = WeakKeyDictionary()


def rebuild(box: Sandbox, timeout: float) -> Unbuilt | None:
    """Bring the compiled extensions up to date with their source, or say why they are not."""
    return _rebuild_extensions(box, timeout) or _prebuilt(box)


def changed_sources(box: Sandbox) -> list[str]:
    """The files that the extensions which set-up built may depend on, and that now differ."""
    built = box.environment.extensions
    if not built or built.problem:
        return []
    return [path for path in _differing(box, built) if _may_be_input(box, built, path)]


def _prebuilt(box: Sandbox) -> Unbuilt | None:
    """A change to source that goes into no extension, but into a program that set-up built."""
    for path in box.snapshot:
        if path.endswith(box.environment.prebuilt) and path not in _sources(box.baseline):
            reason = (
                f"Set-up may have compiled {path}, and the test command does not, so the tests "
                "would not see the change. Let the test command build the project."
            )
            return Unbuilt(path, reason, impossible=True)
    return None


def _rebuild_extensions(box: Sandbox, timeout: float) -> Unbuilt | None:
    built = box.environment.extensions
    if not built or built.problem:
        return _cannot_rebuild(box, built)
    stale = changed_sources(box)
    last = _attempts.get(box)
    if not stale and not last:
        return None
    # Edited source may include any other file.
    changed = sorted({*stale, *(p for p in box.snapshot if stale and not p.endswith(".py"))})
    entries = [(path, box.baseline.entry(path, box.snapshot)) for path in changed]
    stamp = hashlib.sha256(json.dumps(entries).encode()).hexdigest()
    if not (last and last.stamp == stamp and _still_holds(box, last, timeout)):
        last = _attempts[box] = _attempt(box, stale, changed, stamp, timeout)
    return last.unbuilt


def _still_holds(box: Sandbox, attempt: _Attempt, timeout: float) -> bool:
    if attempt.gave_up_after is not None:
        return timeout <= attempt.gave_up_after
    # A restart, or a command that empties /tmp, takes the build away.
    return box.read_temp(str(rebuilder.STAMP), 100) == attempt.stamp.encode()


def _attempt(
    box: Sandbox, stale: list[str], changed: list[str], stamp: str, timeout: float
) -> _Attempt:
    arguments = {"files": box.list_files(), "changed": changed, "stamp": stamp}
    result = box.run_trusted(
        ["python3", "-ISc", inspect.getsource(rebuilder), "rebuild"],
        stdin=json.dumps(arguments).encode(),
        timeout=timeout,
        max_output=4 << 20,
    )
    if not result.exit_code:
        return _Attempt(stamp, None)
    output = _from_first_error(result.stdout + result.stderr)
    path = next((path for path in stale if path in output), stale[0] if stale else "")
    if result.timed_out:
        unbuilt = _impossible(path, f"The build did not finish in {timeout:g} s.")
        return _Attempt(stamp, unbuilt, timeout)
    if result.exit_code != rebuilder.BROKEN or result.limit:
        return _Attempt(stamp, _impossible(path, result.limit or output or "It was interrupted."))
    reason = f"With {path} as it is, the project's extension does not compile:\n{output}"
    return _Attempt(stamp, Unbuilt(path, reason, impossible=False))


def _from_first_error(output: str) -> str:
    lines = output.replace(f"{rebuilder.SOURCE}/", "").strip().splitlines()
    first = next((at for at, line in enumerate(lines) if _ERROR.search(line)), None)
    if first is None:
        return "\n".join(lines)[-OUTPUT:]
    shown = [line for line in lines[max(first - 3, 0) : first + 40] if " -fPIC " not in line]
    return "\n".join(line[:300] for line in shown)[:OUTPUT]


def _cannot_rebuild(box: Sandbox, built: Extensions | None) -> Unbuilt | None:
    if box.environment.tests_compile:
        return None
    baseline = box.baseline
    if not (differing := _differing(box, built) if built else list(box.snapshot)):
        return None
    modules = _modules(baseline, box.environment.generated_paths)
    used = _sources(baseline)
    folders = {dirname(path) for path in used if extensions.is_native(path)}
    for path in differing:
        joins = (
            path not in baseline.rows and extensions.is_native(path) and dirname(path) in folders
        )
        if path in used or joins or _is_compiled_python(path, modules):
            return _impossible(path, built.problem if built else _NO_RECIPE)
    return None


def _impossible(path: str, why: str) -> Unbuilt:
    reason = (
        f"{path} goes into a compiled extension, which cannot be rebuilt here, so the tests would "
        f"not see the change. {why}\nLet the test command build the extension."
    )
    return Unbuilt(path, reason, impossible=True)


def _differing(box: Sandbox, built: Extensions) -> list[str]:
    """The files that are not what they were at set-up, whether the checkout or a patch did it."""
    paths = {*_moved(box.baseline, built), *box.snapshot}
    now = ((path, box.baseline.entry(path, box.snapshot)) for path in sorted(paths))
    return [
        path
        for path, entry in now
        if (entry and entry.sha256) != built.built_from.get(path)
        or (entry and path in built.libraries)  # it hides the one that set-up built
    ]


def _may_be_input(box: Sandbox, built: Extensions, path: str) -> bool:
    """A needless rebuild costs only time, so this errs towards yes."""
    return (
        extensions.is_native(path)
        or path in (*extensions.PYTHON_SCRIPTS, *built.libraries)
        or _is_compiled_python(path, built.libraries)
        or path in _sources(box.baseline)
    )


def _is_compiled_python(path: str, modules: tuple[str, ...]) -> bool:
    """Cython and mypyc compile plain Python too, and the result is imported in its place."""
    return path.endswith(".py") and any(each.startswith(path[:-2]) for each in modules)


@lru_cache(maxsize=8)
def _moved(baseline: Baseline, built: Extensions) -> set[str]:
    now = {(path, row.sha256) for path, row in baseline.rows.items()}
    return {path for path, _ in now ^ built.built_from.items()} | {*built.libraries}


@lru_cache(maxsize=8)
def _modules(baseline: Baseline, generated: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(filter(_MODULE.search, (*baseline.rows, *generated)))


@lru_cache(maxsize=8)
def _sources(baseline: Baseline) -> set[str]:
    def read(path: str) -> str:
        return (baseline.read(path) or b"").decode(errors="replace")

    return extensions.sources(baseline.rows, read)
