"""How each linter is asked for its complaints, and how they are read."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from .child import Output
from .options import adding, grouped, has, value, without

_MYPY = re.compile(r"^([^:\n]+):(\d+)(?::\d+){0,3}: error: (.*?)(?:  \[([\w-]+)\])?$", re.M)
_FLAKE8 = re.compile(r"^([^:\n]+):(\d+):\d+: ([A-Z]+\d+ .*)", re.M)
_TSC = re.compile(r"^(\S.*?)\((\d+),\d+\): error (TS\d+): (.*(?:\n  .*)*)", re.M)
_UNFORMATTED = re.compile(
    r"^(?:Would reformat: (.+)|(.+?):(?:cell \d+:)?\d+:\d+: unformatted.*|--- (.+)\n\+\+\+ \3)$",
    re.M,
)


class Complaint(NamedTuple):
    path: str
    line: int
    text: str  # the code, then the message
    fails: bool = True  # a warning does not
    detail: str = ""


class Check(NamedTuple):
    name: str
    arguments: list[str]
    read: Callable[[Output], list[Complaint]]  # may raise, if the output is not as expected
    codes: tuple[int, ...] = (1,)  # the exit codes for "ran to the end, and has complaints"
    json: bool = False  # the output is not for people
    builds: bool = False  # the rest of the command may need what it writes


def _json(output: str) -> Any:
    """A wrapper or a plugin may have printed something around it."""
    start = re.search(r"^(\{|\[\s*[{\]])", output, re.M)
    return json.JSONDecoder().raw_decode(output, start.start() if start else 0)[0]


def _ruff(arguments: list[str]) -> Check | None:
    subcommand = next((g[0] for g in grouped(arguments, ["--config"]) if g[0][:1] != "-"), None)
    plain = without(arguments, "--output-format", flags=["-s", "--silent", "--statistics"])
    if subcommand == "format" and has(arguments, "--check", "--diff"):
        # Versions that have no such option ignore the variable.
        os.environ["RUFF_OUTPUT_FORMAT"] = "concise"
        return Check("ruff format", without(plain, flags=["-q", "--quiet"]), _read_ruff_format)
    others = ("--diff", "--fix-only", "--watch", "--add-noqa", "--show-files", "--show-settings")
    if subcommand != "check" or has(arguments, "-o", "--output-file", *others):
        return None
    return Check("ruff", adding(plain, "--output-format=json"), _read_ruff, json=True)


def _read_ruff(done: Output) -> list[Complaint]:
    return [
        Complaint(
            each["filename"],
            each["location"]["row"],
            f"{each['code'] or 'invalid-syntax'} {each['message']}",
            each.get("severity", "error") == "error",
        )
        for each in _json(done.stdout)
    ]


def _read_ruff_format(done: Output) -> list[Complaint]:
    paths = dict.fromkeys("".join(found) for found in _UNFORMATTED.findall(done.stdout))
    return [Complaint(path, 1, "unformatted File would be reformatted") for path in paths]


def _mypy(arguments: list[str]) -> Check:
    if "MYPY_CACHE_DIR" in os.environ:  # it would repeat paths as seen from another folder
        os.environ["MYPY_CACHE_DIR"] += os.getcwd()
    options = ("--no-pretty", "--no-color-output", "--show-error-codes")
    return Check("mypy", adding(arguments, *options), _read_mypy)


def _read_mypy(done: Output) -> list[Complaint]:
    return [
        Complaint(path, int(line), f"{code} {message}".strip())
        for path, line, message, code in _MYPY.findall(done.stdout)
    ]


def _flake8(arguments: list[str]) -> Check:
    loud = without(arguments, flags=["-q", "-qq", "--quiet"])
    return Check("flake8", adding(loud, "--format=default"), _read_flake8)


def _read_flake8(done: Output) -> list[Complaint]:
    return [Complaint(path, int(line), text) for path, line, text in _FLAKE8.findall(done.stdout)]


def _pyright(arguments: list[str]) -> Check | None:
    if has(arguments, "-w", "--watch", "--verifytypes", "--createstub", "--stats", "--verbose"):
        return None
    failing = ("error", "warning") if has(arguments, "--warnings") else ("error",)

    def read(done: Output) -> list[Complaint]:
        return [
            Complaint(
                each["file"],
                each["range"]["start"]["line"] + 1 if "range" in each else 1,
                f"{each.get('rule', each['severity'])} {each['message']}",
                each["severity"] in failing,
            )
            for each in _json(done.stdout)["generalDiagnostics"]
        ]

    ours = ["--outputjson", *without(arguments, flags=["--outputjson"])]
    return Check("pyright", ours, read, json=not has(arguments, "--outputjson"))


def _clippy(arguments: list[str]) -> Check | None:
    if has(arguments, "--fix", "--explain"):
        return None
    ours = adding(without(arguments, "--message-format"), "--message-format=json")
    return Check("clippy", ours, _read_clippy, codes=(101,), json=True)


def _read_clippy(done: Output) -> list[Complaint]:
    """Paths are from the root of cargo's workspace, which is found from each target's source."""
    found = []
    events = (json.loads(line) for line in done.stdout.split("\n") if line.startswith('{"reason"'))
    for event in (event for event in events if event["reason"] == "compiler-message"):
        message = event["message"]
        for span in [span for span in message["spans"] if span["is_primary"]][:1]:
            path = _beside(event["target"]["src_path"], span["file_name"])
            text = f"{(message['code'] or {}).get('code', message['level'])} {message['message']}"
            fails = message["level"] == "error"
            found.append(Complaint(path, span["line_start"], text, fails, message["rendered"]))
    # A library is checked twice, with and without its tests, and only one may carry a note.
    return list({(*each[:3], each.detail.split("\n")[1]): each for each in found}.values())


def _beside(source: str, name: str) -> str:
    folders = (source[: slash.start()] for slash in re.finditer("/", source))
    paths = (os.path.join(f, name) for f in folders if os.path.isfile(f"{f}/Cargo.toml"))
    return next((path for path in paths if os.path.isfile(path)), name)


def _eslint(arguments: list[str]) -> Check | None:
    if has(arguments, "-v", "-o", "--output-file", "--print-config", "--env-info", "--init"):
        return None
    allowed = value(arguments, "--max-warnings") or ""

    def read(done: Output) -> list[Complaint]:
        files = _json(done.stdout)
        strict = allowed.isdigit() and sum(file["warningCount"] for file in files) > int(allowed)
        return [
            Complaint(
                file["filePath"],
                each.get("line", 1),
                f"{each.get('ruleId') or 'eslint'} {each['message']}",
                each["severity"] == 2 or strict,
            )
            for file in files
            for each in file["messages"]
        ]

    ours = adding(without(arguments, "-f", "--format"), "--format=json")
    return Check("eslint", ours, read, json=True)


def _tsc(arguments: list[str]) -> Check | None:
    if has(arguments, "-v", "-w", "--watch", "--init", "--showConfig", "--clean"):
        return None
    emits = "--noemit" not in map(str.lower, arguments)
    return Check("tsc", [*arguments, "--pretty", "false"], _read_tsc, codes=(1, 2), builds=emits)


def _read_tsc(done: Output) -> list[Complaint]:
    if re.search(r"^error TS\d+", done.stdout, re.M):
        raise ValueError("an error in no file stops the check")
    return [
        Complaint(path, int(line), f"{code} {message}")
        for path, line, code, message in _TSC.findall(done.stdout)
    ]


CHECKS: dict[str, Callable[[list[str]], Check | None]] = {
    "ruff": _ruff,
    "mypy": _mypy,
    "flake8": _flake8,
    "pyright": _pyright,
    "clippy": _clippy,
    "eslint": _eslint,
    "tsc": _tsc,
}
