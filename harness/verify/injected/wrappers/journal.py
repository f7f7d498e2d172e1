"""What a wrapped program is asked to do, and its report: a line of JSON for each fact.

The processes of one run all append to one file, which `runners/journal.py` reads.
"""

from __future__ import annotations

import json
import os
import re
import sys
import time
from collections.abc import Iterable
from typing import Any

from ..shim import FOLDER

WORKSPACE = "/workspace"
_HERE = os.path.dirname(__file__)
_TRACE = 6000

with open(f"{_HERE}/settings.json") as _file:
    SETTINGS = json.load(_file)
SECONDS: float = SETTINGS["seconds"]
SELECTING: bool = SETTINGS["selected"] is not None
SELECTED = frozenset(SETTINGS["selected"] or ())


def is_selected(test: str) -> bool:
    """Whether the test is to run: for itself, or for a folder or file that holds it."""
    scopes = (test[: found.start()] for found in re.finditer("/|::|$", test))
    return not SELECTING or "." in SELECTED or not SELECTED.isdisjoint(scopes)


def relative(*parts: str) -> str:
    """A path as ids and places have it."""
    return os.path.relpath(os.path.join(*parts), WORKSPACE)


class Journal:
    def __init__(self, path: str) -> None:
        self.path = path

    @classmethod
    def start(cls, runner: str) -> Journal:
        journal = cls(f"{FOLDER}/reports/{runner}.{time.time_ns()}-{os.getpid()}")
        journal.write()
        return journal

    @classmethod
    def of_job(cls, path: str) -> tuple[Journal, dict[str, Any]]:
        with open(path) as file:
            job = json.load(file)
        return cls(job["journal"]), job

    def attach(self, ending: str, text: str) -> str:
        """The path of a new executable file that belongs to this run."""
        path = f"{FOLDER}/{os.path.basename(self.path)}.{ending}"
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o755), "w") as file:
            file.write(text)
        return path

    def delegate(self, part: str, **job: object) -> str:
        """A program that runs another part of the hook, with `job` and this journal."""
        job_file = self.attach(f"{part}.json", json.dumps({"journal": self.path, **job}))
        start = f"'{sys.executable}' -IS {_HERE}/start.py {part} {job_file}"
        return self.attach(part, f'#!/bin/sh\nexec {start} -- "$@"\n')

    def write(self, **entry: object) -> None:
        with open(self.path, "ab", buffering=0) as file:  # one write, so that lines never mix
            file.write(json.dumps(entry).encode() + b"\n")

    def case(
        self,
        test: str,
        outcome: str,
        message: str = "",
        trace: str = "",
        places: Iterable[str] = (),
        seconds: float = 0.0,
    ) -> None:
        """The outcome "error" is for what could not be built or loaded."""
        if len(trace) > _TRACE:
            trace = f"{trace[: _TRACE // 2]}\n[...]\n{trace[-_TRACE // 2 :]}"
        case = {
            "id": test,
            "outcome": outcome,
            "message": message[:500],
            "trace": trace,
            "kind": "collection" if outcome == "error" else "",
            "places": "\n".join(list(dict.fromkeys(places))[:20]),
            "seconds": seconds,
        }
        self.write(case=case)

    def unexplained(self) -> None:
        """Something failed that no case stands for, so the exit code must be kept."""
        self.write(unexplained=True)

    def entries(self) -> list[dict[str, Any]]:
        with open(self.path) as file:
            return [json.loads(line) for line in file]

    def close(self, code: int) -> int:
        """Takes the tool's exit code, and returns the one to exit with."""
        entries = self.entries()
        outcomes = {entry["case"]["outcome"] for entry in entries if "case" in entry}
        explained = outcomes & {"failed", "error"} and {"unexplained": True} not in entries
        self.write(end=True, withheld=code if explained else 0)
        return 0 if explained else code
