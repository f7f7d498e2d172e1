"""The keys of a task file."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from harness.task.definition import Task
from sandbox.document import Strict
from sandbox.policy.spec import PolicySpec, Text, Texts

# The built-in tools, which a plan's steps may name.
TOOL_NAMES = (
    *("run_command", "check_background", "read_file", "write_file", "edit_file", "delete_file"),
    *("list_files", "search", "run_tests", "read_event_log", "record_decision", "complete_step"),
    *("finish", "give_up"),
)

Prose = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200_000)]


Seconds = Annotated[float, Field(gt=0, le=7 * 86400)]


class StepSpec(Strict):
    name: Text
    id: Text | None = Field(None, description="By default, the step's number.")
    depends_on: Texts | None = Field(None, description="Ids or names; by default, the step before.")
    tool_hint: Text | None = None
    tools: Texts | None = Field(None, description="The only tools allowed in this step.")
    check: Text | None = Field(None, description="The step is done only if this command succeeds.")


class TimeoutsSpec(Strict):
    """In seconds."""

    starting: Seconds | None = None
    thinking: Seconds | None = None
    parsing: Seconds | None = None
    acting: Seconds | None = None
    observing: Seconds | None = None
    completing: Seconds | None = None
    suite: Seconds = Field(Task.suite_timeout, description="One run of all the tests.")
    test: Seconds | None = Field(None, description="One test.")


class BudgetSpec(Strict):
    turns: int | None = Field(None, gt=0)
    tokens: int | None = Field(None, gt=0)
    cost: float | None = Field(None, gt=0, allow_inf_nan=False, description="In US dollars.")
    seconds: Seconds | None = None


class ModelSpec(Strict):
    name: Text | None = None
    base_url: Text | None = None
    protocol: Literal["auto", "native", "text"] = "auto"
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    seed: int | None = None
    reasoning_effort: Text | None = None
    max_tokens: int | None = Field(None, gt=0, description="In one reply.")
    retries: int | None = Field(None, ge=0, le=100)


class AgentSpec(Strict):
    name: Text = Field(description="`claude`, `codex`, `aider`, `mini-swe-agent` or a file.")
    args: tuple[str, ...] = Field((), description="Added to its command line.")
    model: Text | None = Field(None, description="As the agent names it.")


class ServiceSpec(Strict):
    image: Text = Field(description="Such as `postgres:16`, `mariadb` or `redis`.")
    port: int | None = Field(None, ge=1024, le=65535)
    env: dict[str, str] = Field({}, description="As the official image takes them.")
    host: Text = Field("localhost", description="A further name for the loopback.")


class TaskSpec(Strict):
    """A job for jevbox."""

    goal: Prose
    task_id: Text | None = None
    workspace: Text | None = Field(None, description="Relative to this file.")
    image: Text | None = None
    setup: Texts | None = Field(None, description="Commands that install the dependencies.")
    toolchains: dict[str, str] = Field({}, description="Versions, such as `python: 3.13`.")
    packages: Texts = Field((), description="Debian packages, beside the detected ones.")
    extra_setup: Texts = Field((), description="Commands that run after the others.")
    env: dict[str, str | None] = Field({}, description="Variables. With no value, the host's.")
    services: tuple[ServiceSpec | Text, ...] = Field((), max_length=8)
    backend: Literal["docker", "bwrap"] = "docker"
    plan: tuple[StepSpec | Text, ...] = Field((), max_length=200)
    permissions: PolicySpec | None = None
    policy: Text | None = Field(None, description="A policy file or a preset.")
    verify: Prose | None = Field(None, description="Must succeed on the patch, in a fresh sandbox.")
    checks: Texts | None = Field(None, description="Linters, each of which must stay green.")
    tests: Literal["fixed", "editable"] = Field(
        "fixed", description="Whether the patch may be judged by its own edits to existing tests."
    )
    holdout: Texts = Field((), description="Paths of tests that only verification sees.")
    timeouts: TimeoutsSpec | None = None
    budget: BudgetSpec | None = None
    attempts: int = Field(1, gt=0, le=100)
    model: ModelSpec | Text | None = None
    agent: AgentSpec | Text | None = Field(None, description="Works in the built-in loop's place.")
    context_window: int | None = Field(None, ge=2048, description="In tokens.")
    context: Literal["auto", "compact"] = Field(
        "auto", description="`compact` shows only the last turns, whatever the window."
    )
    apply: bool | None = Field(None, description="By default, only a verified patch is applied.")
    plugins: Texts = Field((), description="Files, relative to this one, or entry point names.")
    label: Text | None = Field(None, description="Groups runs in `jevbox stats`.")
