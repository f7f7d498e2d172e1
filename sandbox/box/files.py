"""Reading and writing single files of a stage: policy, compare-and-swap, audit."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress

from sandbox.errors import Conflict, FileError, Refused
from sandbox.policy.paths import relative
from sandbox.workspace import LINK, PLAIN, File, rules
from sandbox.workspace.folder import storing
from sandbox.workspace.names import ancestors, join, shown
from sandbox.workspace.snapshot import Content, digest
from sandbox.workspace.stage import Stage


def read(stage: Stage, given: str) -> File:
    path = _allowed(stage, given, write=False)
    if not (content := _content(stage, path)):
        raise FileError(f"{path} does not exist.")
    _refuse_link(path, content)
    return File(path, content.data, digest(content.data))


def walk(stage: Stage, given: str, enters: Callable[[str], bool]) -> list[str] | None:
    top = relative(given) or ""
    with storing(stage.store.home):
        found = stage.tree.stat(top)
    if not (found and stat.S_ISDIR(found.st_mode)):
        if found or stage.policy.paths.hiding(top, stage.baseline.tracked(top)):
            _allowed(stage, given, write=False)
        if found and not stat.S_ISREG(found.st_mode):
            read(stage, given)  # says what it is
        return [top] if found else None
    paths, folders = [], [top]
    while folders:
        folder = folders.pop()
        with suppress(OSError), os.scandir(f"{stage.tree.root}/{folder}") as entries:
            for entry in entries:
                path = join(folder, entry.name)
                if not entry.is_dir(follow_symlinks=False):
                    if path in stage.baseline.rows or _is_readable(stage, path):
                        paths.append(path)
                elif enters(path):
                    folders.append(path)
    return sorted(path for path in paths if shown(path) == path)


def _is_readable(stage: Stage, untracked: str) -> bool:
    with suppress(Refused):
        stage.baseline.restrictions.check_read(untracked)
        return stage.policy.readable(untracked)
    return False


def sha256(stage: Stage, given: str) -> str | None:
    if not (path := relative(given)) or shown(path) != path:
        return None
    if not stage.is_throwaway(path):
        entry = stage.baseline.entry(path, stage.snapshot)
        return entry.sha256 if entry else None
    with storing(stage.store.home):
        readable = stage.policy.readable(path, stage.baseline.tracked(path))
        content = stage.tree.read(path) if readable else None
    return digest(content.data) if content else None


def write(stage: Stage, given: str, data: bytes, expected: str | None) -> File:
    path = _allowed(stage, given, write=True)
    most = min(stage.policy.limits.file_size, stage.policy.limits.disk)
    if len(data) > most:
        raise FileError(f"{path} would be {len(data)} bytes long. The limit is {most}.")
    current = _content(stage, path)
    if current:
        _refuse_link(path, current)
    if not current or current.data != data:
        _compare(path, current, expected)
        _swap(stage, path, Content(data, current.mode if current else PLAIN))
    return File(path, data, digest(data))


def delete(stage: Stage, given: str, expected: str | None) -> None:
    path = _allowed(stage, given, write=True)
    if current := _content(stage, path):
        _compare(path, current, expected)
        _swap(stage, path, None)
    elif expected is None:
        raise FileError(f"{path} does not exist.")


def _allowed(stage: Stage, given: str, *, write: bool) -> str:
    if any("\ud800" <= character <= "\udfff" for character in given):
        raise FileError(f"{given!a} is not a path in valid UTF-8.")
    path = relative(given) or ""
    check = stage.policy.check_write if write else stage.policy.check_read
    tracked = stage.baseline.tracked(path)
    check(given, tracked=tracked).enforce()
    stage.baseline.restrictions.check_read(path)
    if write:
        if not stage.policy.is_scratch(path):
            stage.baseline.restrictions.check_write(path, stage.policy.paths, tracked)
        try:
            rules.check_name(path)
        except Refused as refusal:
            raise Refused(f"{path[:200]} cannot be written: {refusal}.") from None
        if stage.is_throwaway(path) and not stage.policy.is_scratch(path):
            raise Refused(f"{path} is ignored or generated, so no change to it would last.")
    return path


def _content(stage: Stage, path: str) -> Content | None:
    """None only if a file could be made there."""
    with storing(stage.store.home):
        if content := stage.tree.read(path):
            return content
        if stage.tree.stat(path):
            kind = "a folder" if stage.tree.is_folder(path) else "not a plain file"
            raise FileError(f"{path or 'The workspace root'} is {kind}.")
        for folder in ancestors(path):
            if stage.tree.stat(folder) and not stage.tree.is_folder(folder):
                raise FileError(f"{path} cannot be reached: {folder} is a file or a link.")
    return None


def _refuse_link(path: str, content: Content) -> None:
    if content.mode == LINK:
        target = content.data.decode(errors="replace")
        raise FileError(f"{path} is a link to {target}. Name the file itself.")


def _compare(path: str, current: Content | None, expected: str | None) -> None:
    if (digest(current.data) if current else None) != expected:
        what = "is gone" if not current else "has changed" if expected else "exists already"
        raise Conflict(f"{path} {what}; nothing was written.", [path])


def _swap(stage: Stage, path: str, content: Content | None) -> None:
    for reverted, reason in stage.change(path, content).reverted:
        if reverted == path:
            raise FileError(f"{path} was not written: {reason}.")
