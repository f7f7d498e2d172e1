"""Reading a task. Flags beat the task file, which beats the environment."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, Literal

from harness.model import ModelSettings
from harness.task import additions
from harness.task.definition import BUILT_IN, Agent, Budget, DriverName, Step, Task
from harness.task.plugin_files import plugin_files
from harness.task.schema import TOOL_NAMES, AgentSpec, ModelSpec, StepSpec, TaskSpec, TimeoutsSpec
from sandbox.document import Document, Location
from sandbox.errors import InputError
from sandbox.policy import Policy
from sandbox.policy.paths import relative
from sandbox.policy.spec import PolicySpec
from sandbox.shell.braces import expand_braces
from sandbox.wording import advice
from sandbox.workspace.history import resolve

DEFAULT_BUDGET = Budget(turns=50, tokens=5_000_000, cost=5, seconds=3600)
# An agent makes many small requests, and most of their tokens are cached.
AGENT_BUDGET = Budget(turns=500, cost=20, seconds=7200)
AGENT_PRESET = "agent"


@dataclass(frozen=True)
class Flags:
    """What a caller sets over the task's own values."""

    workspace: str | os.PathLike[str] | None = None
    policy: str | os.PathLike[str] | None = None
    image: str | None = None
    backend: str | None = None
    model: str | None = None
    agent: str | os.PathLike[str] | None = None
    interactive: bool = False  # a person uses the agent's own interface
    context: Literal["auto", "compact"] | None = None
    budget: Budget = field(default_factory=Budget)
    attempts: int | None = None
    apply: bool | None = None
    plugins: tuple[str, ...] = ()
    label: str | None = None
    driver: DriverName = "model"
    tests: Literal["fixed", "editable"] | None = None
    holdout: tuple[str, ...] = ()
    since: str | None = None
    only: tuple[str, ...] = ()
    env: tuple[str, ...] = ()  # NAME or NAME=VALUE
    toolchains: tuple[str, ...] = ()  # NAME=VERSION
    packages: tuple[str, ...] = ()
    extra_setup: tuple[str, ...] = ()
    services: tuple[str, ...] = ()


def load_task(
    source: str | os.PathLike[str] | Mapping[str, Any] | Document,
    flags: Flags = Flags(),
    *,
    confine: Sequence[Path] | None = None,
) -> Task:
    """Resolve a task file, or the same keys as a mapping.

    `confine` is for tasks from a client: they may name only files under these folders, and nothing
    that would run on the host or be sent its keys.
    """
    if isinstance(source, Mapping):
        source = Document.of(source, "task")
    doc = source if isinstance(source, Document) else Document.load(source)
    if isinstance(doc.data, dict) and isinstance(doc.data.get("agent"), list):
        raise doc.error(["agent"], "a run has one agent. Only `jevbox batch` takes a list of them.")
    spec = doc.validate(TaskSpec)
    _refuse_nul(doc, spec.model_dump(exclude={"goal", "permissions"}))
    folder = doc.path.parent if doc.path else Path(confine[0] if confine else ".")
    named = Path(folder, os.path.expanduser(spec.workspace)) if spec.workspace else None  # noqa: PTH111
    workspace = _workspace(doc, flags, named, folder, confine)
    plugins = (
        *(plugin_name(name, folder) for name in spec.plugins),
        *map(plugin_name, flags.plugins),
    )
    if confine is not None:
        _check_confined(doc, spec)

    if spec.setup and (flags.backend or spec.backend) != "docker":
        raise doc.error(["setup"], "`setup` needs the docker backend; bwrap uses the host's tools.")

    if not spec.verify and (spec.holdout or flags.holdout or flags.since or flags.only):
        raise InputError("`holdout`, --since and --only choose among tests, so they need `verify`.")

    if spec.checks and not spec.verify:
        raise doc.error(["checks"], "`checks` run after the tests, so they need `verify`.")

    agent = _agent(doc, spec, flags, folder) if flags.driver == "model" else None
    policy = _policy(doc, spec, flags, folder, workspace, named, confine)
    policy = policy or (Policy.load(AGENT_PRESET) if agent else Policy.default())
    on_host = (file for name in plugins for file in plugin_files(name, workspace))
    own = filter(None, [doc.path, *(agent.files if agent else ()), *on_host])
    policy = policy.protecting_itself(workspace, *own)

    timeouts = (spec.timeouts or TimeoutsSpec()).model_dump(exclude_none=True)
    suite, test = timeouts.pop("suite"), timeouts.pop("test", None)
    written = Budget(**spec.budget.model_dump()) if spec.budget else Budget()
    # Any other driver's pace is its own, so it gets only the limits that were asked for.
    usual = Budget()
    if flags.driver == "model" and not flags.interactive:
        usual = AGENT_BUDGET if agent else DEFAULT_BUDGET
    return Task(
        task_id=spec.task_id or (doc.path.stem if doc.path else "task"),
        goal=spec.goal,
        workspace=str(workspace),
        policy=policy.to_json(),
        model=None if agent else _model(spec, flags),
        agent=agent,
        context=flags.context or spec.context,
        driver="agent" if agent else flags.driver,
        plan=_plan(doc, spec, known_tools=not plugins),
        verify=spec.verify,
        checks=spec.checks or (),
        editable_tests=(flags.tests or spec.tests) == "editable",
        holdout=_holdout(doc, (*spec.holdout, *flags.holdout), workspace),
        since=_since(flags.since, workspace) if spec.verify else None,
        only=flags.only,
        image=flags.image or spec.image,
        setup=spec.setup,
        toolchains=additions.toolchains(doc, spec, flags.toolchains),
        packages=additions.packages(doc, (*spec.packages, *flags.packages)),
        extra_setup=(*spec.extra_setup, *flags.extra_setup),
        env=additions.variables(doc, spec, flags.env),
        services=additions.services(doc, (*spec.services, *flags.services)),
        backend=flags.backend or spec.backend,
        deadlines={state.upper(): seconds for state, seconds in timeouts.items()},
        suite_timeout=suite,
        test_timeout=test,
        budget=usual.under(written).under(flags.budget),
        cost_chosen=bool(flags.budget.cost or written.cost),
        attempts=flags.attempts or spec.attempts,
        apply=spec.apply if flags.apply is None else flags.apply,
        plugins=plugins,
        label=flags.label or spec.label,
    )


def _refuse_nul(doc: Document, value: object, *loc: str | int) -> None:
    if isinstance(value, str) and "\0" in value:
        raise doc.error(loc, "a path, name or command cannot hold a NUL character.")
    if isinstance(value, dict | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _refuse_nul(doc, item, *loc, key)


def _workspace(
    doc: Document, flags: Flags, named: Path | None, folder: Path, confine: Sequence[Path] | None
) -> Path:
    fallback = os.environ.get("JEV_WORKSPACE") or (folder if confine else ".")
    chosen = flags.workspace or named or fallback
    _refuse_nul(doc, str(chosen), "workspace")
    path = Path(os.path.realpath(chosen))
    if confine is not None and not any(path.is_relative_to(root.resolve()) for root in confine):
        raise doc.error(["workspace"], f"{chosen} is outside the folders that may be used.")
    if not os.path.isdir(path):  # noqa: PTH112 (Path's own raises on a name that is too long)
        message = f"the workspace {path} is not a folder. Name one with `workspace` or --workspace."
        raise doc.error(["workspace"], message) if chosen is named else InputError(message)
    # Programs that start jevbox, such as MCP clients, often do so from one of these.
    home = Path(os.environ.get("HOME") or "/").resolve()
    if chosen == "." and not flags.workspace and home.is_relative_to(path):
        raise InputError(
            f"The current folder, {path}, holds your home folder, and all of it would be open to "
            "the run. Go to the project, or name it with --workspace."
        )
    return path


def _holdout(doc: Document, paths: Sequence[str], workspace: Path) -> tuple[str, ...]:
    globs = []
    for path in paths:
        if not (glob := relative(path.strip().removeprefix(f"{workspace}/"))):
            raise doc.error(["holdout"], f"the holdout path {path} is not inside the workspace.")
        globs += expand_braces(glob) or [glob]
    return tuple(globs)


def _since(ref: str | None, workspace: Path) -> str | None:
    """The commit that is named, or that a pull request in CI is based on."""
    if ref is None:
        branch = os.environ.get("GITHUB_BASE_REF")
        base = f"origin/{branch}" if branch else os.environ.get("CI_MERGE_REQUEST_DIFF_BASE_SHA")
        return resolve(workspace, base) if base else None
    if commit := resolve(workspace, ref.strip()):
        return commit
    raise InputError(
        f"--since {ref} names no commit of the repository that holds {workspace}. "
        "In a shallow clone, fetch it first."
    )


def _check_confined(doc: Document, spec: TaskSpec) -> None:
    permissions = spec.permissions or PolicySpec()
    reserved = {
        ("plugins",): spec.plugins,
        ("agent",): spec.agent,
        ("backend",): spec.backend != "docker",
        ("model", "base_url"): isinstance(spec.model, ModelSpec) and spec.model.base_url,
        ("permissions", "env"): permissions.env,
        ("env",): None in spec.env.values(),  # it would be one of the server's own
    }
    for key, used in reserved.items():
        if used:
            raise doc.error(key, f"`{'.'.join(key)}` can be set only by whoever starts the server.")


def _policy(
    doc: Document,
    spec: TaskSpec,
    flags: Flags,
    folder: Path,
    workspace: Path,
    named: Path | None,
    confine: Sequence[Path] | None,
) -> Policy | None:
    if spec.permissions and spec.policy:
        message = "give `policy` or `permissions`, not both. `permissions.extends` combines them."
        raise doc.error(["policy"], message)
    if flags.policy:
        return Policy.load(flags.policy, workspace)
    # Absolute globs are read against the workspace that the file names, so they move with it.
    root = named or workspace
    if spec.policy:
        try:
            return Policy.load(spec.policy, root, folder=folder, confine=confine)
        except InputError as error:
            raise doc.error(["policy"], str(error)) from error
    if spec.permissions:
        return Policy.from_document(doc, folder=folder, workspace=root, confine=confine)
    return None


def _agent(doc: Document, spec: TaskSpec, flags: Flags, folder: Path) -> Agent | None:
    """A task's `model` is a litellm name, for the built-in loop. An agent has names of its own."""
    written = AgentSpec(name=spec.agent) if isinstance(spec.agent, str) else spec.agent
    name = os.fspath(flags.agent or "")
    _refuse_nul(doc, name, "agent")
    if name and not (written and written.name == name):
        written, folder = AgentSpec.model_construct(name=name), Path()
    if written is None:
        return None
    if written.name == BUILT_IN:
        if written.model or written.args:
            message = "the built-in loop takes no `args`, and its model is the task's own `model`."
            raise doc.error(["agent"], message)
        return None
    if spec.plan:
        raise doc.error(["plan"], "only the built-in loop follows a plan. Put the steps in `goal`.")
    from harness.profiles import load_profile

    profile = load_profile(written.name, folder).model_dump(mode="json")
    return Agent(profile, written.args, flags.model or written.model, flags.interactive)


def plugin_name(name: str, folder: Path = Path()) -> str:
    """A file's absolute path, or an entry point's name as it is."""
    return str((folder / name).resolve()) if re.search(r"/|\.py$", name) else name


def _model(spec: TaskSpec, flags: Flags) -> Mapping[str, Any] | None:
    written = spec.model if isinstance(spec.model, ModelSpec) else ModelSpec(name=spec.model)
    name = flags.model or written.name or os.environ.get("JEV_MODEL", "").strip()
    if not name:
        return None
    options = written.model_dump(exclude={"name"}, exclude_none=True)
    return asdict(ModelSettings.resolve(name, context_window=spec.context_window, **options))


def _plan(doc: Document, spec: TaskSpec, known_tools: bool) -> tuple[Step, ...]:
    written = [StepSpec(name=step) if isinstance(step, str) else step for step in spec.plan]
    ids = [step.id or str(number) for number, step in enumerate(written, 1)]
    names = {step.name: name for step, name in zip(written, ids, strict=True)} | {i: i for i in ids}
    plan = []
    for index, step in enumerate(written):
        at, own, earlier = ("plan", index), ids[index], ids[:index]
        if own in earlier:
            raise doc.error(at, f"another step already has the id `{own}`.")
        _check_names(doc, (*at, "depends_on"), "step", step.depends_on or (), names)
        if known_tools:
            _check_names(doc, (*at, "tool_hint"), "tool", [step.tool_hint], TOOL_NAMES)
            _check_names(doc, (*at, "tools"), "tool", step.tools or (), TOOL_NAMES)
        needs = earlier[-1:] if step.depends_on is None else [names[n] for n in step.depends_on]
        plan.append(Step(own, step.name, tuple(needs), step.tool_hint, step.tools, step.check))
    try:
        TopologicalSorter({step.id: step.depends_on for step in plan}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        culprit = next(ids.index(name) for name in cycle if written[ids.index(name)].depends_on)
        raise doc.error(
            ["plan", culprit, "depends_on"],
            f"the plan has a cycle: {' -> '.join(cycle)}. Take out one dependency "
            "(a step without `depends_on` depends on the one before it).",
        ) from error
    return tuple(plan)


def _check_names(
    doc: Document, loc: Location, what: str, names: Sequence[str | None], known: Collection[str]
) -> None:
    for name in names:
        if name and name not in known:
            raise doc.error(loc, f"there is no {what} `{name}`{advice(name, known)}")
