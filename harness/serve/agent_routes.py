"""The routes with which an outside agent makes a run and takes its THINKING turns."""

import asyncio
import secrets
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from anyio import to_thread
from fastapi import APIRouter, Body, Response
from pydantic import PlainValidator

from harness.runs.run import ActiveRun
from harness.serve.bodies import BadRequest, Execute, Executed, Json, Overview, Proposal, Resume
from harness.serve.client_limits import ClientLimits, outside_task
from harness.serve.pool import Pool
from harness.serve.run_routes import Found, aside, find, state
from harness.task.definition import Budget
from harness.task.schema import TaskSpec
from sandbox.errors import InputError

T = TypeVar("T")


def _parsed(body: object) -> object:
    if isinstance(body, bytes):
        raise ValueError("not JSON")
    return body


# Described by the task's schema, and left for `load_task` to judge: its messages are the better.
Unread = Annotated[Any, PlainValidator(_parsed, json_schema_input_type=TaskSpec), Body()]


def router(pool: Pool, limits: ClientLimits) -> APIRouter:
    routes = APIRouter(prefix="/runs")

    async def drive(name: str, work: Callable[[ActiveRun], T]) -> T:
        if (held := pool.held(name)) and held.state.task.driver == "outside":
            # This spares two trips to the store.
            run, task = held.log.run, held.state.task
        else:
            run = await to_thread.run_sync(find, name, pool)
            task = await to_thread.run_sync(outside_task, pool.store, run)
        limits.check(task)
        return await asyncio.wrap_future(pool.submit(run.id, work))

    @routes.post("", response_model=Overview)
    async def create(body: Unread) -> Response:
        """Make a run from the keys of a task file. Its sandbox starts with its first action."""

        def make() -> Response:
            try:
                task = limits.task(body)
            except InputError as error:
                raise BadRequest(error) from error
            run = pool.create(task)
            run.close()
            return state(run.log.run, pool)

        return await aside(make)

    @routes.post("/{run_id}/execute", response_model=Executed)
    async def execute(run_id: str, body: Execute) -> Response:
        """Carry out one action. One that fails or is refused is still a 200, with `ok` false."""
        name = body.id or secrets.token_hex(8)

        def act(held: ActiveRun) -> Response:
            acted, now = held.execute(body.tool, body.args, name), held.state
            return Json(
                {"ok": acted.ok, "output": acted.output, "status": acted.status, "id": name}
                | {"rule": acted.rule, "exit_code": acted.exit_code}
                | {"state": now.phase, "outcome": now.outcome, "applied": now.applied}
            )

        return await drive(run_id, act)

    @routes.post("/{run_id}/decide", response_model=Proposal)
    async def decide(run_id: str) -> Response:
        """The action that the server's model would take next. It is not carried out."""
        action = await drive(run_id, ActiveRun.decide)
        return Json({"tool": action.tool, "args": action.args})

    @routes.get("/{run_id}/prompt")
    async def prompt(run_id: str) -> Response:
        """The `messages` and `tools` for a model of your own. Takes its turn, like an action."""
        shown = await drive(run_id, ActiveRun.prompt)
        return Json({"messages": shown.messages, "tools": shown.tools})

    @routes.post("/{run_id}/resume", response_model=Overview)
    async def resume(run: Found, body: Resume | None = None) -> Response:
        """Continue after a cancel, a conflict, an error or a spent budget."""
        budget = Budget(**body.budget.model_dump()) if body and body.budget else None

        def go_on(held: ActiveRun) -> None:
            held.resume(budget)
            held.run()

        await drive(run.id, go_on)
        return await to_thread.run_sync(state, run, pool)

    return routes
