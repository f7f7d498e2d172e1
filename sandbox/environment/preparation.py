"""Choosing the image for a project, and building it if it is not in the cache.

Planning and building are imported only when they are needed: most starts build nothing.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from sandbox.environment.detection import detect, is_dockerfile
from sandbox.environment.extensions import tests_compile
from sandbox.environment.manifests import Manifests
from sandbox.environment.project import Additions, Environment
from sandbox.environment.trees import FolderTree
from sandbox.errors import InputError
from sandbox.workspace import Baseline


def prepare(
    workspace: Path,
    *,
    fill: Callable[[Path], None],
    image: str | None = None,
    setup: Sequence[str] | None = None,
    test_command: str | None = None,
    backend: str = "docker",
    home: Path,
    run_id: str,
    progress: Callable[[str], None] | None = None,
    timeout: float = 1800,
    cancelled: threading.Event | None = None,
    hidden: Sequence[str] = (),
    readable: Callable[[str], bool] = lambda _: True,
    additions: Additions = Additions(),
    capture: Callable[[Path], Baseline] | None = None,
) -> Environment:
    """Find the project's environment in the cache, or build it.

    On a miss, `fill` writes the baseline's readable files into a folder.
    Setting `cancelled` stops a set-up. `hidden` names the rules that keep files from `fill`,
    and detection passes over a file that is not `readable`. `capture` gives the readable files of
    a sibling in a monorepo.
    """
    checkout = FolderTree(workspace, readable)

    def finished(environment: Environment) -> Environment:
        compiles = tests_compile(Manifests(checkout), test_command or "")
        env = {name: str(value) for name, value in environment.env.items()}  # without their sources
        return replace(environment, env=env, tests_compile=compiles)

    on_host = backend != "docker"
    installs = setup or additions.toolchains or additions.packages or additions.extra_setup
    if on_host and installs:
        raise InputError(
            f"`setup:` and additions to it need the docker backend. With {backend}, the host's "
            "toolchain is used: install the dependencies there, and take those keys out."
        )
    if on_host or (image and not installs and not is_dockerfile(image)):
        env = {**(project.env if (project := detect(checkout)) else {}), **additions.env}
        return finished(Environment(None if on_host else image, env, services=additions.services))

    from sandbox.environment import monorepo
    from sandbox.environment.plan import Dockerfile, make_plan
    from sandbox.runtime.images import default_image

    siblings = monorepo.find(workspace, detecting=setup is None and not image)
    plan = make_plan(checkout, image, setup, test_command, additions, siblings)
    if not (plan.sees_project or plan.layers):
        return finished(Environment(default_image(progress), plan.env, services=plan.services))

    from sandbox.environment.building import Builder
    from sandbox.environment.indexes import check_indexes

    say, cancelled = progress or (lambda _: None), cancelled or threading.Event()
    builder = Builder(workspace, home, run_id, say, timeout, cancelled, tuple(hidden), capture)
    if plan.sees_project:
        if cached := builder.cached(plan):
            return finished(cached)
        if image and isinstance(plan.base, Dockerfile):
            image = plan.base.path  # relative, so that it is found in the copy too
        with builder.empty_copy() as copy:
            fill(copy)
            # The checkout may have moved on, or hold files that the policy hides: the copy decides.
            plan = make_plan(copy, image, setup, test_command, additions, siblings)
            if setup is None and plan.base is None:
                check_indexes(plan, workspace, copy)
            if plan.sees_project:
                return finished(builder.build(plan, copy))
    return finished(Environment(builder.layer(plan.layers), plan.env, services=plan.services))
