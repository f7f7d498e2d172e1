"""The tools of one run after another, over the Model Context Protocol."""

import asyncio
import secrets
import sys
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager, closing, redirect_stdout
from importlib.metadata import version
from typing import Any
from weakref import WeakValueDictionary

from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ResourceError
from mcp_types import CallToolResult, TextContent, Tool, ToolAnnotations

from harness.eventlog.events import Status
from harness.eventlog.store import Busy
from harness.machine.agent import Phase
from harness.model import Message
from harness.runs.run import ActiveRun
from harness.serve.follow_up import ENDING_TOOLS, follow_up, is_over, kept_patch
from harness.serve.host_paths import translated
from harness.serve.pool import Pool
from harness.task.definition import Task
from sandbox.errors import JevboxError
from sandbox.policy import Network

STATE = "jevbox://state"
PROGRESS_EVERY = 2.0  # seconds

# Codex puts only the first line of a server's instructions in its prompt.
_FIRST_LINE = (
    "Call `finish` when each task is done: no edit reaches the user's files until then. "
    f"The project is at /workspace, and the goal and rules are in the resource {STATE}."
)
_WAIT = (
    "Wait for a person: you cannot approve this yourself. Ask them to run `jevbox approve {run}` "
    "or `jevbox reject {run}` in a terminal. Once they have, send the same call again to get its "
    "result."
)
_BUSY = "A person is working on this run. Nothing was done; send the same call again in a moment."

_Result = tuple[bool, str]  # whether a call worked, and what the agent is told


class Tools(MCPServer[None]):
    """The SDK derives its tools from functions. These have schemas already, so it is told those."""

    def __init__(self, pool: Pool, run: ActiveRun, task: Task | None = None) -> None:
        """`run` is only described here. The pool opens it again at the first call.

        `task` is the run's own before the log redacted it, for the runs that follow.
        """
        prompt = run.prompt()
        super().__init__(
            "jevbox",
            version=version("jevbox"),
            instructions=f"{_FIRST_LINE}\n\n{_text(prompt.messages[:2])}",
            lifespan=lambda _: _session(pool),
            log_level=None,
            subscriptions=False,
            middleware=[self._heed_cancels],
        )
        self._pool, self._run_id, self._task = pool, run.id, task or run.state.task
        self._news = ""  # of a new run, for the agent's next result
        self._jobs: WeakValueDictionary[str, Future[Any]] = WeakValueDictionary()  # by request
        self._awaited = run.state.approval.action if run.state.approval else None
        self._offered = [
            Tool(
                name=spec.name,
                description=spec.description,
                input_schema=dict(spec.parameters),
                annotations=ToolAnnotations(
                    read_only_hint=tool.read_only,
                    destructive_hint=tool.destructive,
                    open_world_hint=run.sandboxes.policy.network != Network(),
                ),
            )
            for tool in run.context.tools.values()
            for spec in [tool.spec]
        ]
        about = "The goal, the rules, the current step and the latest actions."
        self.resource(STATE, name="state", description=about, mime_type="text/plain")(self._state)

    async def list_tools(self) -> list[Tool]:
        return self._offered

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[None, Any] | None = None
    ) -> CallToolResult:
        args, remark = translated(name, arguments, self._task.workspace)
        result = None
        try:
            while result is None:
                job = self._pool.submit(self._run_id, lambda run: self._execute(run, name, args))
                result = await self._answer(job, context)
        except JevboxError as error:
            result = False, _explained(error)
        ok, output = result
        news, self._news = self._news, ""
        text = "\n".join(filter(None, [news, output, remark]))
        return CallToolResult(content=[TextContent(text=_encodable(text))], is_error=not ok)

    async def _answer(
        self, job: Future[_Result | None], context: Context[None, Any] | None
    ) -> _Result | None:
        """Wait for a job. Progress shows a person what it is at, and keeps a client waiting."""
        answer, began = asyncio.wrap_future(job), time.monotonic()
        if context:
            self._jobs[context.request_id] = job
        try:
            while context and not (await asyncio.wait([answer], timeout=PROGRESS_EVERY))[0]:
                doing = _doing(self._pool.held(self._run_id))
                await context.report_progress(round(time.monotonic() - began, 2), message=doing)
            return await answer
        finally:
            answer.cancel()  # a job that is still in the queue is dropped

    async def _heed_cancels(
        self, ctx: ServerRequestContext[None, Any], call_next: CallNext
    ) -> HandlerResult:
        """The SDK only stops waiting for a call that the client cancels. This kills its command."""
        if ctx.method == "notifications/cancelled":
            job = self._jobs.get(str((ctx.params or {}).get("requestId")))
            while job and job.running():  # the command may not have begun yet
                if run := self._pool.held(self._run_id):
                    run.interrupt()
                await asyncio.sleep(0.05)
        return await call_next(ctx)

    async def _state(self) -> str:
        try:
            prompt = await asyncio.wrap_future(self._pool.submit(self._run_id, ActiveRun.prompt))
        except JevboxError as error:
            raise ResourceError(_explained(error)) from error
        return _text(prompt.messages)

    def _execute(self, run: ActiveRun, tool: str, args: Mapping[str, Any]) -> _Result | None:
        """None if the call is for the run that follows this one."""
        if run.id == self._run_id and is_over(run.state) and tool not in ENDING_TOOLS:
            self._run_id, self._news = follow_up(self._pool, run, self._task)
            print(f"jevbox: run {self._run_id}", file=sys.stderr)
        if run.id != self._run_id:
            return None
        acted = run.execute(tool, args, self._id_for(tool, args))
        asked = run.state.approval
        if acted.status is not Status.WAITING or not asked:
            self._awaited = None
            kept = kept_patch(run) if is_over(run.state) else ""
            return acted.ok, f"{acted.output}\n{kept}" if kept else acted.output
        if asked.action.id == acted.action.id:
            self._awaited = acted.action
        return False, f"{run.state.reason}\n{_WAIT.format(run=run.id)}"

    def _id_for(self, tool: str, args: Mapping[str, Any]) -> str:
        """Repeating the call that had to wait gets its result, and does not ask a second time."""
        awaited = self._awaited
        if awaited and (awaited.tool, awaited.args) == (tool, args):
            return awaited.id.removeprefix("id:")
        return secrets.token_hex(8)


@asynccontextmanager
async def _session(pool: Pool) -> AsyncIterator[None]:
    """Lasts as long as the client does. What a plugin prints meanwhile stays off the wire."""
    with redirect_stdout(sys.stderr), closing(pool):
        yield


def _doing(run: ActiveRun | None) -> str:
    """What a run is at, and the last line that it printed. A client may put this on a terminal."""
    if run is None:
        return "waiting"
    state = run.state
    doing = state.pending[0].title[:80] if state.pending else "working"
    if state.phase == Phase.STARTING:
        testing = run.sandboxes.working and state.task.verify
        doing = "running the tests before any change" if testing else "starting the sandbox"
    elif state.phase == Phase.COMPLETING:
        doing = "verifying the patch"
    last = [line[:120] for line in state.printed.strip().splitlines()[-1:]]
    return "".join(c if c.isprintable() else " " for c in ": ".join([doing, *last]))


def _explained(error: JevboxError) -> str:
    return _BUSY if isinstance(error, Busy) else str(error)


def _text(messages: Iterable[Message]) -> str:
    return _encodable("\n\n".join(message.get("content") or "" for message in messages))


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()  # the SDK cannot send half a character
