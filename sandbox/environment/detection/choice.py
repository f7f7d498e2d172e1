"""Choosing the recipe that runs a project's tests: a CI job's, or else a task runner's."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from sandbox.environment.detection import devcontainer, github, gitlab, task_runners
from sandbox.environment.detection.compose import compose_services
from sandbox.environment.detection.recipe import Recipe
from sandbox.environment.found import Found
from sandbox.environment.manifests import Manifests
from sandbox.environment.project import Kind

_MOST = 100  # jobs, counting each entry of a matrix


def choose(files: Manifests, kinds: Sequence[Kind]) -> tuple[Kind, Recipe]:
    """A folder that could be of several kinds is of the first that has tests in a recipe."""
    seen = []
    in_ci = islice(chain(github.recipes(files), gitlab.recipes(files)), _MOST)
    for recipe in chain(in_ci, _without_ci(files)):
        if any(test.kind == kinds[0] for test in recipe.tests):
            return kinds[0], recipe
        seen.append(recipe)
    has_python_tests = any("test" in path for path in files.walk(3) if path.endswith(".py"))
    for kind in kinds[1:] if kinds[0] != "python" or not has_python_tests else ():
        for recipe in seen:
            if any(test.kind == kind for test in recipe.tests):
                return kind, recipe
    # A task runner whose test command is not understood still says what the tests need.
    local = seen[-len(task_runners.USUAL) - 1 :]
    return kinds[0], next((each for each in local if each.needs != local[-1].needs), local[-1])


def _without_ci(files: Manifests) -> Iterator[Recipe]:
    """The last is that of no command at all."""
    for command in (*task_runners.USUAL, ""):
        shell = devcontainer.shell_in(files)
        shell.recipe.services += compose_services(files)
        shell.follow(Found(command))
        yield shell.recipe
