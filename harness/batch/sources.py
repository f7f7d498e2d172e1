"""Reading a batch's tasks, one at a time, and naming each so that its run can be found again."""

import hashlib
import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from harness.model.jsontext import without_repeats
from harness.task.definition import Task
from harness.task.loading import Flags, load_task
from sandbox.document import MAX_BYTES, Document
from sandbox.errors import InputError, JevboxError
from sandbox.policy import Policy

LINES = (".jsonl", ".ndjson")
SUFFIXES = (".yaml", ".yml", ".json", *LINES)

# These say how a task is done, not what it is. A resumed run takes their new values.
_MEANS = ("model", "context_window", "budget")


@dataclass(frozen=True)
class Job:
    source: str  # `file`, or `file:line`
    task: Task
    key: str


@dataclass(frozen=True)
class Unreadable:
    source: str
    reason: str


def read(names: Iterable[str], flags: Flags) -> Iterator[Job | Unreadable]:
    """The tasks in these files and folders. What cannot be read takes its place among them."""
    seen: Counter[bytes] = Counter()  # all that is kept of a task
    began = time.time()
    for name in names:
        for doc in _documents(Path(name), began):
            if isinstance(doc, Unreadable):
                yield doc
                continue
            try:
                task = _load(doc, flags, began)
            except (JevboxError, OSError, ValueError) as error:
                yield Unreadable(doc.name, str(error))
                continue
            digest = _identity(doc, task)
            seen[digest] += 1
            file, _, line = doc.name.rpartition(":")
            if _holds_lines(file) and not doc.data.get("task_id"):
                task = replace(task, task_id=f"{task.task_id}:{line}")
            yield Job(doc.name, task, f"batch:{digest.hex()}:{seen[digest]}")


def _load(doc: Document, flags: Flags, began: float) -> Task:
    task = load_task(doc, flags)
    plugins = (Path(name) for name in task.plugins if name.startswith("/"))
    for path in (*Policy.from_json(task.policy).sources, *plugins):
        _check_unchanged(path, began)
    return task


def _identity(doc: Document, task: Task) -> bytes:
    written = {key: value for key, value in doc.data.items() if key not in _MEANS}
    text = json.dumps([written, task.task_id, task.workspace, task.label], sort_keys=True)
    return hashlib.sha256(text.encode()).digest()[:16]


def _documents(path: Path, began: float) -> Iterator[Document | Unreadable]:
    try:
        _check_unchanged(path, began)
        if path.is_dir():
            # Not its sub-folders: they may be workspaces, whose files must never be obeyed.
            names = sorted(filter(_is_task_file, os.listdir(path)))  # noqa: PTH208
            files = (path / name for name in names if not (path / name).is_dir())
            found = (doc for file in files for doc in _documents(file, began))
            yield from _at_least_one(found, f"{path} holds no {', '.join(SUFFIXES)} file.")
        elif _holds_lines(path.name):
            yield from _at_least_one(_lines(path), f"{path} holds no task.")
        else:
            yield Document.load(path)
    except OSError as error:
        yield Unreadable(str(path), f"Cannot read {path}: {error.strerror}.")
    except InputError as error:
        yield Unreadable(str(path), str(error))


def _check_unchanged(path: Path, began: float) -> None:
    """Files are read late, and one task's patch must not get to write another task's rules."""
    if path.is_file() and max(path.stat().st_ctime, path.lstat().st_ctime) > began:
        raise InputError(
            f"{path} changed after the batch began. Check it, and run the batch again."
        )


def _is_task_file(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not name.startswith(".")


def _holds_lines(name: str) -> bool:
    return name.lower().endswith(LINES)


def _at_least_one(
    found: Iterator[Document | Unreadable], complaint: str
) -> Iterator[Document | Unreadable]:
    if (first := next(found, None)) is None:
        raise InputError(complaint)
    yield first
    yield from found


def _lines(path: Path) -> Iterator[Document | Unreadable]:
    with path.open(encoding="utf-8", errors="surrogateescape") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_BYTES + 1), ""), 1):
            name = f"{path}:{number}"
            if number == 1 and "\0" in line:  # such as UTF-16, where every line would be bad
                raise InputError(f"{name}: not text. Save it as UTF-8.")
            if len(line) > MAX_BYTES:
                yield Unreadable(name, f"{name}: longer than the limit of {MAX_BYTES >> 20} MB.")
                while line and not line.endswith("\n"):
                    line = file.readline(MAX_BYTES)
            elif text := line.removeprefix("\ufeff").strip():
                yield _line(text, name, path)


def _line(text: str, name: str, path: Path) -> Document | Unreadable:
    try:
        text.encode()  # raises for the bytes that were not UTF-8
        data = json.loads(text, object_pairs_hook=without_repeats)
        if not isinstance(data, dict):
            raise InputError(f'{name}: each line must be one object, such as {{"goal": "…"}}.')
        doc = Document.of(data, name)
    except InputError as error:
        return Unreadable(name, str(error))
    except UnicodeError:
        return Unreadable(name, f"{name}: not UTF-8. Save it as UTF-8.")
    except json.JSONDecodeError as error:
        return Unreadable(name, f"{name}: not valid JSON ({error.msg}, column {error.colno}).")
    except (ValueError, RecursionError) as error:
        return Unreadable(name, f"{name}: {error}.")
    doc.path = path.resolve()
    return doc
