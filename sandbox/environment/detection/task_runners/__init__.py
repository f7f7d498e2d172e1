"""Task runners' own files, read as the shell scripts that a command of theirs comes to."""

from collections.abc import Callable, Mapping, Sequence

from sandbox.environment.detection.task_runners import make, nox, pre_commit, pyproject, tox
from sandbox.environment.detection.task_runners.task import Task
from sandbox.environment.manifests import Manifests

# The arguments; the project; the variables, with the job's version of Python as `python`.
Reader = Callable[[Sequence[str], Manifests, Mapping[str, str]], Task | None]

_READERS: dict[str, Reader] = {
    "tox": tox.read,
    "nox": nox.read,
    "hatch": pyproject.read_hatch,
    "pdm": pyproject.read_pdm,
    "poe": pyproject.read_poe,
    "make": make.read_make,
    "just": make.read_just,
    "pre-commit": pre_commit.read,
    "prek": pre_commit.read,
}
# Tried in turn for a project whose CI files say nothing.
USUAL = (
    *("tox", "nox", "hatch run test:test", "hatch run test", "pdm run test", "poe test"),
    *("make test", "just test"),
)


def usual_for_checks(files: Manifests) -> list[str]:
    """Commands that CI services run with no job to say so, or that a bare `tox` stands for."""
    return [*(f"tox -e {env}" for env in tox.environments_for_checks(files)), "pre-commit run"]


def read(words: Sequence[str], files: Manifests, variables: Mapping[str, str]) -> Task | None:
    reader = _READERS.get(words[0])
    return reader(words[1:], files, variables) if reader else None
