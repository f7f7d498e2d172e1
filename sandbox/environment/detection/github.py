"""The jobs of a project's GitHub Actions workflows, as recipes."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from sandbox.environment.detection import matrix
from sandbox.environment.detection.commands import Shell
from sandbox.environment.detection.compose import service
from sandbox.environment.detection.expressions import Context, fill, holds
from sandbox.environment.detection.jobs import by_promise, is_aside
from sandbox.environment.detection.recipe import Recipe
from sandbox.environment.found import Found, derived
from sandbox.environment.manifests import Manifests, listed, table

_FOLDER = ".github/workflows"
_ON_CHANGES = {"push", "pull_request", "pull_request_target", "merge_group"}
_VERSIONS = {"python-version": "python", "node-version": "node", "go-version": "go"}
_VERSIONS |= {"toolchain": "rust", "rust-version": "rust"}
_SERVER = re.compile(r"[\w-]+/[\w-]*?(postgres|mysql|mariadb|redis|valkey)")
_LOGIN = {"user": "USER", "password": "PASSWORD", "database|db": "DB"}
_CONTEXT = {
    "runner": {"os": "Linux", "arch": "X64", "temp": "/tmp"},
    "github": {"workspace": "/workspace", "event_name": "pull_request"},
}
_DEEPEST = 3
_MOST_CALLS = 50  # GitHub's own limit


def recipes(files: Manifests) -> Iterator[Recipe]:
    """The jobs that are likeliest to run the tests come first. Each is read only when asked for."""
    names = [name for name in files.names(_FOLDER) if name.endswith((".yml", ".yaml"))]
    for name in by_promise(names):
        workflow = table(files.yaml(f"{_FOLDER}/{name}"))
        triggers = workflow.get("on")
        if _ON_CHANGES & set(map(str, table(triggers) or listed(triggers))):
            yield from _workflow(files, workflow, {}, is_aside(name), [])


def _workflow(
    files: Manifests, workflow: Any, inputs: Context, aside: bool, calls: list[str]
) -> Iterator[Recipe]:
    """`calls` gathers the reusable workflows that were followed, as they may call each other."""
    jobs = table(workflow, "jobs")
    for name in by_promise(jobs):
        job, is_apart = table(jobs, name), aside or is_aside(name)
        env = table(fill(table(workflow, "env"), {**_CONTEXT, "inputs": inputs}))
        outer = {**_CONTEXT, "inputs": inputs, "env": env}
        rows = matrix.entries(fill(table(job, "strategy", "matrix"), outer))
        for row in matrix.varied(row for row in rows if _runs(job, {**outer, "matrix": row})):
            context = {**outer, "matrix": row}
            if "uses" not in job:
                yield _job(files, table(workflow), job, context, Recipe(is_apart))
            elif len(calls) < _MOST_CALLS and str(job["uses"]).startswith("./"):
                calls.append(job["uses"])
                called = files.yaml(job["uses"][2:])
                given = _inputs(table(called, "on", "workflow_call"), fill(job, context))
                yield from _workflow(files, called, given, is_apart, calls)


def _runs(job: dict[str, Any], context: Context) -> bool:
    system = str(fill([job.get("runs-on"), table(job, "with")], context))
    may_fail = fill(job.get("continue-on-error"), context) == "true"
    elsewhere = re.search(r"(?i)windows|macos", system)
    return holds(job.get("if"), context) and not (may_fail or elsewhere)


def _job(
    files: Manifests, workflow: dict[str, Any], job: dict[str, Any], outer: Context, recipe: Recipe
) -> Recipe:
    context = {**outer, "env": outer["env"] | _texts(fill(job.get("env"), outer))}
    for host, entry in table(fill(job.get("services"), context)).items():
        recipe.services += service(host, entry)
    container = fill(job.get("container"), context)
    recipe.take_toolchain_of(table(container).get("image", container))
    defaults = table(workflow, "defaults", "run") | table(job, "defaults", "run")
    folder = str(fill(defaults.get("working-directory", "."), context))
    shell = Shell(files, recipe, {"GITHUB_WORKSPACE": Found("/workspace")}, folder)
    _steps(shell, job.get("steps"), context)
    return recipe


def _steps(job: Shell, steps: Any, outer: Context) -> None:
    for written in map(table, listed(steps)):
        env = _texts(outer["env"]) | job.exported
        env |= _texts(fill(written.get("env"), {**outer, "env": env}))
        if not holds(written.get("if"), context := {**outer, "env": env}):
            continue
        step, shell = fill(written, context), job.child(**env)
        shell.folder = posixpath.normpath(str(step.get("working-directory", job.folder)))
        checks_before = len(job.recipe.checks)
        if isinstance(script := step.get("run"), Found):
            shell.follow(script)
        elif isinstance(uses := step.get("uses"), Found):
            _action(shell, uses, step, context)
        if step.get("continue-on-error") == "true":
            del job.recipe.checks[checks_before:]


def _action(shell: Shell, uses: Found, step: dict[str, Any], context: Context) -> None:
    recipe, given = shell.recipe, _texts(step.get("with"))
    if uses.startswith("./") and shell.depth < _DEEPEST and shell.may_follow(uses):
        action = shell.files.yaml(f"{uses}/action.yml") or shell.files.yaml(f"{uses}/action.yaml")
        inner = {**context, "inputs": _inputs(table(action), step)}
        return _steps(shell, table(action, "runs").get("steps"), inner)
    if "/rust-toolchain@" in uses:
        recipe.use("rust", derived(uses.partition("@")[2], uses))
    for key in filter(given.get, _VERSIONS):
        recipe.use(_VERSIONS[key], given[key])
    if given.get("scope") and given.get("registry-url"):
        recipe.needs.indexes.append(given["registry-url"])
    if server := _SERVER.match(uses):
        env = {
            f"{'POSTGRES' if server[1] == 'postgres' else 'MYSQL'}_{suffix}": value
            for key, value in given.items()
            for pattern, suffix in _LOGIN.items()
            if re.search(rf"({pattern})(name)?$", key)
        }
        recipe.services += service("localhost", {"image": derived(server[1], uses), "env": env})
    if "apt-pkgs" in uses and "packages" in given:
        shell.follow(derived(f"apt install {' '.join(given['packages'].split())}", uses))
    elif "/ruff-action@" in uses:
        pin = "".join(re.findall(r"^\d[\d.]*$", given.get("version", "")))
        arguments = f"{given.get('args', 'check')} {given.get('src', '')}"
        shell.follow(derived(f"uvx ruff{pin and f'@{pin}'} {arguments}", uses))
    elif uses.startswith("actions-rs/cargo"):
        shell.follow(derived(f"cargo {given.get('command')} {given.get('args', '')}", uses))
    elif script := given.get("run") or given.get("command"):  # such as an action that retries
        shell.follow(script)
    return None


def _inputs(called: dict[str, Any], caller: dict[str, Any]) -> Context:
    declared = table(called, "inputs").items()
    return {name: table(each).get("default", "") for name, each in declared} | table(caller, "with")


def _texts(mapping: Any) -> dict[str, Found]:
    return {name: value for name, value in table(mapping).items() if isinstance(value, Found)}
