"""Which files of a patch a later set-up would execute or obey, as root and with a network."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import filterfalse
from typing import NamedTuple

from sandbox.environment.detection import detect
from sandbox.environment.plan import Dockerfile, Plan, make_plan
from sandbox.environment.toolchains import is_toolchain
from sandbox.environment.tracing.tracer import Input, trace
from sandbox.environment.trees import StoredTree
from sandbox.errors import InputError
from sandbox.workspace import Baseline, Snapshot, Store


class _SetUp(NamedTuple):
    tree: StoredTree
    steps: list[tuple[str | Dockerfile | None, tuple[str, ...]]]
    inputs: dict[str, Input]


def changed_inputs(
    store: Store,
    baseline: Baseline | str,
    snapshot: Snapshot | str,
    *,
    image: str | None,
    setup: Sequence[str] | None,
) -> dict[str, str]:
    """The paths of the patch that change what a later set-up does, each with the reason.

    The next run may have this task's `image` and `setup`, or neither, so both set-ups count.
    """
    base, changes = store.baseline(baseline), store.snapshot(snapshot)
    paths = list(changes)

    @cache
    def after(count: int) -> _SetUp:
        """Set-up as it would be with only the first `count` paths of the patch."""
        part = Snapshot({path: changes[path] for path in paths[:count]})
        return _set_up(StoredTree(store, base, part), image, setup)

    def causes(aspect: Callable[[_SetUp], object], start: int, end: int) -> Iterator[str]:
        """The paths at which that aspect of set-up changes, found by bisection."""
        if aspect(after(start)) == aspect(after(end)):
            return
        if end - start == 1:
            yield paths[start]
            return
        yield from causes(aspect, start, middle := (start + end) // 2)
        yield from causes(aspect, middle, end)

    if not paths:
        return {}
    try:
        old, new = after(0), after(len(paths))
        found = _edited(old, new, changes)
        for path in causes(lambda each: each.steps, 0, len(paths)):
            # Source can only decide whether the project's manifests are used, not what they say.
            if not path.endswith(".py"):
                found.setdefault(path, "It changes what set-up installs or runs.")
        for name in sorted(new.inputs.keys() - old.inputs.keys() - found.keys()):
            for path in causes(partial(_uses, name), 0, len(paths)):
                found.setdefault(path, f"It makes set-up execute or obey {name}.")
    except (RecursionError, ValueError):  # such as a number with more digits than Python prints
        return dict.fromkeys(
            paths, "The project's build files are too deep or too large to be followed."
        )
    return dict(sorted(found.items()))


def _set_up(tree: StoredTree, image: str | None, setup: Sequence[str] | None) -> _SetUp:
    plans: list[Plan] = [make_plan(tree, None, None)]
    if image or setup:
        with suppress(InputError):  # the task's Dockerfile is not in this tree
            plans.append(make_plan(tree, image, setup))
    plans = [p._replace(commands=tuple(filterfalse(is_toolchain, p.commands))) for p in plans]
    project = detect(tree)
    inputs = trace(tree, plans, project.kind if project else None)
    return _SetUp(tree, [(plan.base, plan.commands) for plan in plans], inputs)


def _uses(name: str, set_up: _SetUp) -> bool:
    return name in set_up.inputs


def _edited(old: _SetUp, new: _SetUp, changes: Snapshot) -> dict[str, str]:
    """The changed paths that are inputs, or links on the way to one."""
    found: dict[str, str] = {}
    for name, input_ in (old.inputs | new.inputs).items():
        routes = [side.tree.route(name) for side in (old, new)]
        before, after = (side.inputs.get(name) for side in (old, new))
        if before and after and before.content == after.content and routes[0] == routes[1]:
            continue
        for path in {*routes[0], *routes[1]} & changes.keys():
            linked = f"Set-up executes or obeys {name}, which a link ties to this path."
            found.setdefault(path, input_.reason if path == name else linked)
    return found
