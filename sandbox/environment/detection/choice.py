"""Choosing the recipe that runs a project's tests: a CI job's, or else a task runner's."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from sandbox.environment.detection import devcontainer, github, gitlab, task_runners
from sandbox.environment.detection.compose import compose_services
from sandbox.environment.detection.recipe import Recipe, Test
from sandbox.environment.detection.whole_suite import whole_command, widest
from sandbox.environment.found import Found
from sandbox.environment.manifests import Manifests
from sandbox.environment.project import Check, Kind

_MOST = 300  # jobs, counting each entry of a matrix


class Choice(NamedTuple):
    kind: Kind
    recipe: Recipe
    command: Found  # empty where the manifests must say
    variables: dict[str, Found]


def ci_jobs(files: Manifests) -> list[Recipe]:
    return list(islice(chain(github.recipes(files), gitlab.recipes(files)), _MOST))


def checks_of(files: Manifests, jobs: Sequence[Recipe], kind: Kind) -> tuple[Check, ...]:
    """For each linter, the first two commands of the first job that runs it."""
    usual = _followed(files, task_runners.usual_for_checks(files))
    first: dict[tuple[str, ...], list[Check]] = {}
    for recipe in chain(jobs, usual):
        own = {check.command: check for check in recipe.checks if check.kind == kind}.values()
        for program in dict.fromkeys(check.program for check in own):
            first.setdefault(program, [check for check in own if check.program == program][:2])
    return tuple(chain.from_iterable(first.values()))


def choose(files: Manifests, jobs: Sequence[Recipe], kinds: Sequence[Kind]) -> Choice:
    """A folder that could be of several kinds is of the first that has tests in a recipe."""
    local = list[Recipe]()
    for recipe in jobs:
        if _tests(recipe, kinds[0]) and not recipe.aside:
            return _choice(kinds[0], recipe, jobs, files)
    for recipe in _followed(files, (*task_runners.USUAL, "")):  # the last is no command at all
        if _tests(recipe, kinds[0]):
            return _choice(kinds[0], recipe, (), files)
        local.append(recipe)
    has_python_tests = any("test" in path for path in files.walk(3) if path.endswith(".py"))
    seen = sorted([*jobs, *local], key=lambda recipe: recipe.aside)
    for kind in kinds if kinds[0] != "python" or not has_python_tests else kinds[:1]:
        for recipe in seen:
            if _tests(recipe, kind):
                return _choice(kind, recipe, jobs, files)
    # A task runner whose test command is not understood still says what the tests need.
    recipe = next((each for each in local if each.needs != local[-1].needs), local[-1])
    return Choice(kinds[0], recipe, Found(""), {})


def _choice(kind: Kind, recipe: Recipe, jobs: Sequence[Recipe], files: Manifests) -> Choice:
    """A job that is aside from the main suite says what the tests need, but not which to run."""
    test = widest(_tests(recipe, kind))
    main = chain([recipe], (job for job in jobs if not job.aside))
    others = (each for job in main for each in _tests(job, kind))
    if recipe.aside and kind != "go":
        test = test._replace(invocation=test.invocation._replace(filters=(), parts=()))
    command = whole_command(test, others, files)
    return Choice(kind, recipe, Found(command, test.source if command else ""), test.variables)


def _tests(recipe: Recipe, kind: Kind) -> list[Test]:
    return [test for test in recipe.tests if test.invocation.kind == kind]


def _followed(files: Manifests, commands: Sequence[str]) -> Iterator[Recipe]:
    """What each command comes to on a developer's machine."""
    for command in commands:
        shell = devcontainer.shell_in(files)
        shell.recipe.services += compose_services(files)
        shell.follow(Found(command))
        yield shell.recipe
