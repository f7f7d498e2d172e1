"""The scripts that Hatch, PDM and Poe the Poet keep in `pyproject.toml`."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from sandbox.environment.detection.task_runners.task import Task, export, install
from sandbox.environment.detection.words import options
from sandbox.environment.found import Found
from sandbox.environment.manifests import Manifests, listed, strings, table

_FILE = "pyproject.toml"
_ARGUMENTS = re.compile(r"\{args(?::([^{}]*))?\}")
_MOST_LINES = 100


def read_hatch(words: Sequence[str], files: Manifests, _: Mapping[str, str]) -> Task | None:
    name = "hatch.toml" if files.is_file("hatch.toml") else _FILE
    envs = table(files.toml(name), *(("tool", "hatch") if name == _FILE else ()), "envs")
    found, others = options([w for w in words if w[:1] != "+"], ["-e", "--env"], anywhere=False)
    match others:
        case ["run", target, *arguments]:
            env, _colon, script = target.rpartition(":")
            env = env.partition(".")[0] or next((value for _, value in found if value), "default")
        case ["test", *_]:
            default = strings(table(envs, "hatch-test").get("default-args"))
            env, script, arguments = "hatch-test", "pytest", default
        case _:
            return None
    own = table(envs, env)
    parent = {} if env == "hatch-test" else table(envs, str(own.get("template", "default")))
    settings, scripts = parent | own, table(parent, "scripts") | table(own, "scripts")
    needed = strings(settings.get("dependencies")) + strings(settings.get("extra-dependencies"))
    extras, groups = (strings(settings.get(key)) for key in ("features", "dependency-groups"))
    lines = [shlex.join([script, *arguments])]
    for _round in range(4):  # a script may start with another's name
        lines = [each for line in lines for each in _hatch_script(line, scripts)][:_MOST_LINES]
    section = f"envs.{env}"
    before = [export(table(settings, "env-vars")), install(needed, extras, groups)]
    return Task(
        [files.found(text, name, section) for text in before]
        + [files.found(text, name, section, f"\n{script} ") for text in lines],
        isolated=True,
    )


def _hatch_script(line: str, scripts: Mapping[str, Any]) -> list[str]:
    name, _, arguments = line.removeprefix("- ").partition(" ")
    commands = [each for each in listed(scripts.get(name)) if isinstance(each, str)]
    if not commands or any(each.partition(" ")[0] == name for each in commands):
        return [_given(commands[0], "") if commands else line]
    return [_given(each.removeprefix("- "), arguments) for each in commands]


def read_pdm(words: Sequence[str], files: Manifests, _: Mapping[str, str]) -> Task | None:
    scripts = table(files.toml(_FILE), "tool", "pdm", "scripts")
    is_run = list(words[:1]) == ["run"]
    command = options(words[is_run:], ["--venv"], anywhere=False)[1]
    if command and command[0] in scripts:
        return _named(files, "pdm run", scripts, command, table(scripts, "_", "env"))
    return Task([Found(shlex.join(command))]) if is_run else None


def read_poe(words: Sequence[str], files: Manifests, _: Mapping[str, str]) -> Task | None:
    settings = table(files.toml(_FILE), "tool", "poe")
    tasks, command = table(settings, "tasks"), options(words, [], anywhere=False)[1]
    if command and command[0] in tasks:
        return _named(files, "poe", tasks, command, table(settings, "env"))
    return None


def _named(
    files: Manifests, runner: str, tasks: dict[str, Any], command: list[str], env: dict[str, Any]
) -> Task:
    """PDM and Poe have much the same keys."""
    name, task = command[0], tasks[command[0]]
    steps = table(task).get("composite") or table(task).get("sequence")
    steps = steps or (task if isinstance(task, list) else [])
    lines = [export(env | table(task, "env"))]
    for step in listed(steps) or [task]:
        text = next((table(step)[key] for key in ("cmd", "shell") if key in table(step)), step)
        if isinstance(text, list):
            text = shlex.join(map(str, text))
        elif steps and (isinstance(step, str) or "ref" in table(step)):
            text = f"{runner} {table(step).get('ref', step)}"
        lines.append(_given(str(text), shlex.join(command[1:])))
    return Task([files.found(line, _FILE, f"tool.{runner[:3]}.", name) for line in lines])


def _given(command: str, arguments: str) -> str:
    """The command with its arguments in place."""
    command = command.replace("{root}", "/workspace")
    return _ARGUMENTS.sub(lambda found: arguments or found[1] or "", command)[:10_000]
