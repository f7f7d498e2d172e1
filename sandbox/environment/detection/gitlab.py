"""The jobs of a project's `.gitlab-ci.yml`, as recipes."""

import re
from collections.abc import Iterator
from typing import Any

from sandbox.environment.detection import matrix
from sandbox.environment.detection.commands import Shell
from sandbox.environment.detection.compose import service
from sandbox.environment.detection.jobs import by_promise, is_aside
from sandbox.environment.detection.recipe import UNKNOWN, Recipe
from sandbox.environment.found import Found, derived
from sandbox.environment.manifests import Manifests, listed, table

_INHERITED = ("image", "services", "before_script")
_MOST_PARENTS = 11  # GitLab's own limit


def recipes(files: Manifests) -> Iterator[Recipe]:
    pipeline = table(files.yaml(".gitlab-ci.yml"))
    for include in listed(pipeline.get("include")):
        path = table(include).get("local", include)
        pipeline = table(files.yaml(str(path).lstrip("/"))) | pipeline
    defaults = {key: pipeline[key] for key in _INHERITED if key in pipeline}
    defaults |= table(pipeline, "default")
    for name in by_promise(name for name in pipeline if not name.startswith(".")):
        job = defaults | _extended(pipeline, name)
        if "script" in job and job.get("allow_failure") != "true" and job.get("when") != "manual":
            axes = listed(table(job, "parallel").get("matrix")) or [{}]
            for entry in matrix.varied(row for each in axes for row in matrix.entries(each)):
                yield _job(files, pipeline, job, entry, Recipe(is_aside(name)))


def _extended(pipeline: dict[str, Any], name: str) -> dict[str, Any]:
    names, job = [name], dict[str, Any]()
    for each in names:  # it grows
        parent = table(pipeline, each)
        job = parent | job | {"variables": table(parent, "variables") | table(job, "variables")}
        names += map(str, listed(parent.get("extends"))[::-1] if len(names) < _MOST_PARENTS else ())
    return job


def _job(
    files: Manifests,
    pipeline: dict[str, Any],
    job: dict[str, Any],
    entry: matrix.Entry,
    recipe: Recipe,
) -> Recipe:
    variables = {"CI_PROJECT_DIR": Found("/workspace")}

    def filled(value: Any, key: str) -> Found:
        text = table(value).get(key, value)
        known = re.sub(r"\$\{?(\w+)\}?", lambda name: variables.get(name[1], UNKNOWN), str(text))
        return derived(known[:10_000], text)

    for name, value in (table(pipeline, "variables") | job["variables"] | entry).items():
        variables[name] = filled(value, "value")
    recipe.take_toolchain_of(filled(job.get("image", ""), "name"))
    for each in listed(job.get("services")):
        image = filled(each, "name")
        host = table(each).get("alias") or image.partition(":")[0].replace("/", "-")
        env = variables | table(each, "variables")
        recipe.services += service(str(host).partition(",")[0], {"image": image, "env": env})
    shell = Shell(files, recipe, variables)
    for line in _lines(pipeline, [job.get("before_script"), job["script"]], 0):
        shell.follow(line)
    return recipe


def _lines(pipeline: dict[str, Any], script: Any, depth: int) -> Iterator[Found]:
    """Lists nest, and `!reference [.job, key]` stands for another job's."""
    match script:
        case Found():
            yield script
        case [str(name), str(key)] if key in table(pipeline, name) and depth < 4:
            yield from _lines(pipeline, pipeline[name][key], depth + 1)
        case [*parts] if depth < 4:
            for part in parts[:100]:
                yield from _lines(pipeline, part, depth + 1)
