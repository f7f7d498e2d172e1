"""Reading a batch's tasks, one at a time, and naming each so that its run can be found again."""

import copy
import hashlib
import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.insight.rivals import MOST_RIVALS, rival_key
from harness.model.jsontext import without_repeats
from harness.task.definition import BUILT_IN, Task
from harness.task.loading import Flags, load_task
from sandbox.document import MAX_BYTES, Document
from sandbox.errors import InputError, JevboxError
from sandbox.policy import Policy

LINES = (".jsonl", ".ndjson")
SUFFIXES = (".yaml", ".yml", ".json", *LINES)

# These say how a task is done, not what it is. A resumed run takes their new values.
_MEANS = ("model", "context_window", "budget")
_NOT_ALL_APPLIED = (
    "--apply would put the patches of several agents over each other. Leave it out, and pick one "
    "afterwards with `jevbox apply RUN`."
)


@dataclass(frozen=True)
class Job:
    source: str  # `file`, or `file:line`
    task: Task
    key: str
    rivals: tuple[str, ...] = ()  # the keys of all its task's jobs, if several agents have it


@dataclass(frozen=True)
class Unreadable:
    source: str
    reason: str


def read(
    names: Iterable[str], flags: Flags, agents: Sequence[str] = ()
) -> Iterator[Job | Unreadable]:
    """The tasks in these files and folders. What cannot be read takes its place among them.

    A task is one job for each of `agents`, or else for each agent that it lists.
    """
    seen: Counter[bytes] = Counter()  # all that is kept of a task
    began = time.time()
    for name in names:
        for doc in _documents(Path(name), began):
            if isinstance(doc, Unreadable):
                yield doc
                continue
            try:
                tasks = {
                    agent: _load(*source, began)
                    for agent, source in _for_each_agent(doc, flags, agents).items()
                }
            except (JevboxError, OSError, ValueError) as error:
                yield Unreadable(doc.name, str(error))
                continue
            digest = _identity(doc, next(iter(tasks.values())))
            seen[digest] += 1
            key = f"batch:{digest.hex()}:{seen[digest]}"
            keyed = {rival_key(key, agent) if agent else key: task for agent, task in tasks.items()}
            rivals = tuple(keyed) if len(keyed) > 1 else ()
            yield from (Job(doc.name, _named(doc, t), own, rivals) for own, t in keyed.items())


def check_agents(agents: Sequence[str], flags: Flags) -> None:
    """A mistake in these is told once, and not for each task."""
    if len(agents) > 1 and flags.apply:
        raise InputError(_NOT_ALL_APPLIED)
    if len(agents) > MOST_RIVALS:
        raise InputError(f"--agent can be given at most {MOST_RIVALS} times.")
    for agent in agents:
        if agent != BUILT_IN:
            from harness.profiles import load_profile

            load_profile(agent)


def _named(doc: Document, task: Task) -> Task:
    file, _, line = doc.name.rpartition(":")
    if _holds_lines(file) and not doc.data.get("task_id"):
        return replace(task, task_id=f"{task.task_id}:{line}")
    return task


def _for_each_agent(
    doc: Document, flags: Flags, agents: Sequence[str]
) -> dict[str, tuple[Document, Flags]]:
    """The task as each agent gets it, by a name that is the same in the next batch."""
    written = doc.data.get("agent") if isinstance(doc.data, dict) else None
    if not (isinstance(doc.data, dict) and (agents or isinstance(written, list))):
        return {"": (doc, flags)}
    chosen = list(agents or written or ())
    if not 1 <= len(chosen) <= MOST_RIVALS:
        raise doc.error(["agent"], f"a task takes 1 to {MOST_RIVALS} agents, not {len(chosen)}.")
    if len(chosen) > 1:
        if flags.apply:
            raise doc.error(["agent"], _NOT_ALL_APPLIED)
        flags = replace(flags, apply=False)
    sources = {}
    for number, agent in enumerate(chosen):
        name = _digest([agent, chosen[:number].count(agent)]).hex()
        # No one model's name suits several agents, so --model is the built-in loop's.
        own = replace(flags, model=None) if len(chosen) > 1 and agent != BUILT_IN else flags
        if not agents:
            sources[name] = _with_agent(doc, agent), own
        else:
            plain = _with_agent(doc, None) if isinstance(written, list) else doc
            sources[name] = plain, replace(own, agent=agent)
    return sources


def _with_agent(doc: Document, agent: object) -> Document:
    changed = copy.copy(doc)
    changed.data = doc.data | {"agent": agent}
    return changed


def _load(doc: Document, flags: Flags, began: float) -> Task:
    task = load_task(doc, flags)
    plugins = (Path(name) for name in task.plugins if name.startswith("/"))
    profiles = task.agent.files if task.agent else ()
    for path in (*Policy.from_json(task.policy).sources, *plugins, *profiles):
        _check_unchanged(path, began)
    return task


def _identity(doc: Document, task: Task) -> bytes:
    written = {key: value for key, value in doc.data.items() if key not in _MEANS}
    if isinstance(written.get("agent"), list):  # so that a rival can be added later
        del written["agent"]
    return _digest([written, task.task_id, task.workspace, task.label])


def _digest(value: object) -> bytes:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()[:16]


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
