"""Which files of a patch a later set-up would execute or obey, as root and with a network."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from sandbox.environment.detection import is_dockerfile
from sandbox.environment.extensions import PYTHON_SCRIPTS
from sandbox.environment.plan import Dockerfile, make_plan
from sandbox.environment.project import Additions
from sandbox.environment.tracing.names import REQUIREMENTS
from sandbox.environment.tracing.state import Input
from sandbox.environment.tracing.tracer import Tracer
from sandbox.environment.trees import StoredTree
from sandbox.errors import InputError
from sandbox.workspace import Baseline, Snapshot, Store

_TOOLS = {
    **dict.fromkeys(PYTHON_SCRIPTS, "pip"),
    **{"package.json": "npm", "Cargo.toml": "cargo", "go.mod": "go"},
}
_MARKER = re.compile(
    r"(?:^|/)(setup\.py|package\.json|go\.mod|requirements/.*|[^/]*(\.(toml|cfg|ini)|Dockerfile[^/]*"
    r"|requirements[^/]*))$"
)
_LISTS_PACKAGES = re.compile(r"(^|/)((uv|poetry|pdm|yarn|Pipfile)\.lock|Pipfile|pnpm-lock\.yaml)$")
_SOURCE = re.compile(r"(?<!^noxfile)\.py$")
TESTING = "It changes the tests, checks, variables or services that a later run would detect."
_BUILDS = re.compile(rb"setuptools|distutils")


class _Options(NamedTuple):
    image: str | None = None
    setup: Sequence[str] | None = None
    extra_setup: tuple[str, ...] = ()


class _SetUp(NamedTuple):
    tree: StoredTree
    steps: list[tuple[str | Dockerfile | None, tuple[str, ...]]]
    inputs: dict[str, Input]
    testing: object


def changed_inputs(
    store: Store,
    baseline: Baseline | str,
    snapshot: Snapshot | str,
    *,
    image: str | None,
    setup: Sequence[str] | None,
    extra_setup: tuple[str, ...] = (),
) -> dict[str, str]:
    """The paths of the patch that change what a later set-up does, each with the reason.

    The next run may have this task's `image` and `setup`, or others, and may take any folder as
    its workspace.
    """
    base, changes = store.baseline(baseline), store.snapshot(snapshot)
    by_prefix: dict[str, list[str]] = defaultdict(list)
    for path in changes:
        for end in (0, *(slash.end() for slash in re.finditer("/", path))):
            by_prefix[path[:end]].append(path)
    holders = _holders([*base.entries, *changes])
    found: dict[str, str] = {}
    for prefix in sorted(by_prefix.keys() & holders):
        part = Snapshot({path: changes[path] for path in by_prefix[prefix]})
        options = _Options() if prefix else _Options(image, setup, extra_setup)
        where = f" That is so if a run takes {prefix} as its workspace." if prefix else ""
        for path, reason in _changed_under(prefix, store, base, part, options).items():
            found.setdefault(prefix + path, reason + where)
    for path in changes:
        if is_dockerfile(path) or _LISTS_PACKAGES.search(path) or REQUIREMENTS.search(path):
            found.setdefault(path, "A later run's `image` or `setup` may use this file.")
    return dict(sorted(found.items()))


def _holders(paths: Iterable[str]) -> set[str]:
    """The prefixes of the folders that may have a set-up of their own."""
    return {"", *(path[: found.start(1)] for path in paths if (found := _MARKER.search(path)))}


def _changed_under(
    prefix: str, store: Store, base: Baseline, changes: Snapshot, options: _Options
) -> dict[str, str]:
    """The same for one workspace. The paths that are returned start there."""
    paths = [path.removeprefix(prefix) for path in changes]

    @cache
    def after(count: int) -> _SetUp:
        """Set-up as it would be with only the first `count` paths of the patch."""
        part = Snapshot(dict(islice(changes.items(), count)))
        return _set_up(StoredTree(store, base, part, prefix), options, set(paths))

    def causes(aspect: Callable[[_SetUp], object], start: int, end: int) -> Iterator[str]:
        """The paths at which that aspect of set-up changes, found by bisection."""
        if aspect(after(start)) == aspect(after(end)):
            return
        if end - start == 1:
            yield paths[start]
            return
        yield from causes(aspect, start, middle := (start + end) // 2)
        yield from causes(aspect, middle, end)

    try:
        old, new = after(0), after(len(paths))
        found = _edited(old, new, set(paths))
        for path in causes(lambda each: each.steps, 0, len(paths)):
            # Source can only decide whether the project's manifests are used, not what they say.
            if not _SOURCE.search(path):
                found.setdefault(path, "It changes what set-up installs or runs.")
        for path in causes(lambda each: each.testing, 0, len(paths)):
            if not _SOURCE.search(path):
                found.setdefault(path, TESTING)
        for name in sorted(new.inputs.keys() - old.inputs.keys() - found.keys()):
            for path in causes(partial(_uses, name), 0, len(paths)):
                found.setdefault(path, f"It makes set-up execute or obey {name}.")
    except (RecursionError, ValueError):  # such as a number with more digits than Python prints
        return dict.fromkeys(
            paths, "The project's build files are too deep or too large to be followed."
        )
    return found


def _set_up(tree: StoredTree, options: _Options, changed: Collection[str]) -> _SetUp:
    plans = [make_plan(tree, None, None)]
    if any(options):
        image, setup, extra_setup = options
        with suppress(InputError):  # the task's Dockerfile is not in this tree
            plans.append(make_plan(tree, image, setup, None, Additions(extra_setup=extra_setup)))
    tracer = Tracer(tree, changed)
    # Even if nothing is installed today, one line of ordinary source or a `setup:` can change that.
    tools = {tool for name, tool in _TOOLS.items() if tree.is_file(name)}
    if tree.is_file("__init__.py") and not _BUILDS.search(tree.read("setup.py")):
        tools.discard("pip")  # a package's module may be called setup.py
    tracer.tools(tools, set(), ".")
    for plan in plans:
        tracer.plan(plan)
    steps = [
        (plan.base, (*plan.toolchains.values(), *plan.packages, *plan.commands, *plan.indexes))
        for plan in plans
    ]
    testing = plans[0].test_command, plans[0].checks, plans[0].env, plans[0].services
    return _SetUp(tree, steps, tracer.trace.inputs, testing)


def _uses(name: str, set_up: _SetUp) -> bool:
    return name in set_up.inputs


def _edited(old: _SetUp, new: _SetUp, changed: set[str]) -> dict[str, str]:
    """The changed paths that are inputs, or links on the way to one."""
    found: dict[str, str] = {}
    for name, input_ in (old.inputs | new.inputs).items():
        routes = [side.tree.route(name) for side in (old, new)]
        before, after = (side.inputs.get(name) for side in (old, new))
        if before and after and before.content == after.content and routes[0] == routes[1]:
            continue
        for path in {*routes[0], *routes[1]} & changed:
            linked = f"Set-up executes or obeys {name}, which a link ties to this path."
            found.setdefault(path, input_.reason if path == name else linked)
    return found
