"""What one CI job, or one task runner's script, comes to."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from sandbox.environment.found import Found, derived
from sandbox.environment.project import TOOLCHAINS, Check, Kind, Needs
from sandbox.environment.services import Service

UNKNOWN = "${JEVBOX_UNKNOWN}"  # stands for a value that only the CI server has, such as a secret
# A dev container's image has a version of its own first, as in `python:1-3.12`.
_IMAGE = re.compile(r"\b(python|node|golang|go|rust):(?:\d-)?(\d[\d.]*|latest)")


Option = tuple[str, ...]  # its name, then its value if that is another word


class Invocation(NamedTuple):
    """A test command, with what narrows it kept apart."""

    kind: Kind
    program: tuple[str, ...]
    options: tuple[Option, ...] = ()
    filters: tuple[Option, ...] = ()  # the options that leave tests out
    parts: tuple[str, ...] = ()  # paths or modules; none stands for all


class Test(NamedTuple):
    invocation: Invocation
    folder: str
    source: str
    variables: dict[str, Found]


@dataclass
class Recipe:
    aside: bool = False  # by its name, it is for benchmarks, documents or the like
    toolchains: dict[str, Found] = field(default_factory=dict)  # each version as it was written
    packages: list[Found] = field(default_factory=list)
    services: list[Service] = field(default_factory=list)
    needs: Needs = field(default_factory=Needs)
    tests: list[Test] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    builds: bool = False  # it runs the package's `build` script before its tests

    def use(self, toolchain: str, version: Found) -> None:
        """A version that is set up after the tests is for something else, such as coverage."""
        if not any(TOOLCHAINS[test.invocation.kind] == toolchain for test in self.tests):
            self.toolchains[toolchain] = version

    def take_toolchain_of(self, image: object) -> None:
        """Take the version from an image's name, if it is one such as `python:3.13-slim`."""
        if found := _IMAGE.search(str(image)):
            self.toolchains[found[1].removesuffix("lang")] = derived(found[2], image)
