"""The routes that read any run in the store, and those with which a person controls one.

Reading folds the log and never opens the run, so it does not wait for one that is busy.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import closing
from itertools import islice
from typing import Annotated, Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from sse_starlette import EventSourceResponse

from harness.eventlog import patches
from harness.eventlog.outcome import Outcome
from harness.eventlog.record import Record, encode
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.store import Answer, RunRow
from harness.flow import instances
from harness.insight import tracing
from harness.insight.replay import overview, question
from harness.runs import control
from harness.runs.run import ActiveRun
from harness.serve.bodies import BadRequest, Json, Overview, Page, Reject, Send
from harness.serve.pool import Pool
from sandbox.errors import InputError
from sandbox.workspace import Store

T = TypeVar("T")

PAGE = 1000  # events
_POLL = 0.1  # seconds
_STREAM = "text/event-stream"

router = APIRouter(prefix="/runs/{run_id}")


async def _pool(request: Request) -> Pool:
    pool: Pool = request.app.state.pool
    return pool


Held = Annotated[Pool, Depends(_pool)]


def find(run_id: str, pool: Held) -> RunRow:
    try:
        return pool.store.find(run_id)
    except InputError as error:
        raise HTTPException(404, str(error)) from error


Found = Annotated[RunRow, Depends(find)]
Meant = Annotated[
    str | None, Query(description="The action's id. If another is waiting, nothing is answered.")
]


async def aside(work: Callable[[], T]) -> T:
    """Do slow work on a thread that is not one of the few that answer reads."""
    return await to_thread.run_sync(work, limiter=CapacityLimiter(1))


@router.get("/state", response_model=Overview)
def state(run: Found, pool: Held) -> Response:
    """Where the run is."""
    return Json(overview(pool.store, run))


@router.get("/diff", response_class=Response, responses={200: {"content": {"text/x-diff": {}}}})
def diff(run: Found, pool: Held) -> Response:
    """The run's patch, as `git apply` takes it."""
    patch = patches.patch(AGENT_RUN.replay(pool.store, run), Store(pool.store.home))
    return Response(patch, media_type="text/x-diff")


@router.get("/events", response_model=Page, responses={200: {"content": {_STREAM: {}}}})
def events(
    run: Found,
    pool: Held,
    request: Request,
    after: Annotated[int, Query(ge=0, le=2**53)] = 0,
    last_event_id: Annotated[int, Header(ge=0, le=2**53)] = 0,
) -> Response:
    """The next 1,000 events. With `Accept: text/event-stream`, all of them until the run ends."""
    after = max(after, last_event_id)
    if _STREAM in request.headers.get("accept", ""):
        return EventSourceResponse(_follow(pool, run, after))
    return Json({"events": [record.as_json() for record in _page(pool, run, after)]})


def _page(pool: Pool, run: RunRow, after: int) -> list[Record]:
    return list(islice(pool.store.records(run, after), PAGE))


async def _follow(pool: Pool, run: RunRow, after: int) -> AsyncIterator[dict[str, Any]]:
    while not pool.closed:
        # The outcome is read first, so that no event can slip in between the page and the end.
        outcome = (await to_thread.run_sync(pool.store.find, run.id)).outcome
        page = await to_thread.run_sync(_page, pool, run, after)
        for record in page:
            after = record.seq
            yield {"id": str(after), "data": encode(record.as_json())}
        if not page:
            if outcome not in (None, Outcome.WAITING):
                return
            await asyncio.sleep(_POLL)


@router.post("/events", response_model=Overview)
async def send(run: Found, pool: Held, body: Send, request: Request) -> Response:
    """Give a workflow an event, and answer once it has gone as far as it can."""
    store, flows = pool.store, request.app.state.flows

    def deliver() -> Response:
        try:
            sent = instances.send(
                store, run.id, body.event, body.data, flows, id=body.id, text=body.text
            )
        except InputError as error:
            raise BadRequest(error) from error
        return Json(sent | overview(store, run))

    return await aside(deliver)


@router.post("/approve", response_model=Overview)
async def approve(run: Found, request: Request, action: Meant = None) -> Response:
    """Allow the action that the run is waiting on. The run continues after the answer."""
    return await _answer(run, request, action, approved=True)


@router.post("/reject", response_model=Overview)
async def reject(
    run: Found, request: Request, action: Meant = None, body: Reject | None = None
) -> Response:
    """Refuse the action that the run is waiting on. The run continues after the answer."""
    return await _answer(run, request, action, approved=False, reason=body.reason if body else "")


async def _answer(
    run: RunRow, request: Request, meant: str | None, *, approved: bool, reason: str = ""
) -> Response:
    pool, limits = request.app.state.pool, request.app.state.limits
    now = await to_thread.run_sync(AGENT_RUN.replay, pool.store, run)
    if limits:  # either answer sends the run on
        limits.check(now.task)
    if (asked := question(now, pool.store.is_live(run.id))) is None:
        raise InputError(f"Run {run.id} is not waiting for an approval.")
    if meant not in (None, asked.action.id, asked.action.id.removeprefix("id:")):
        raise InputError(f"Run {run.id} is waiting on another action: {asked.action.title}")

    def give(held: ActiveRun) -> None:
        if held.state.approval != asked:  # a second click must not answer the next question
            raise InputError(f"Run {run.id} has had its answer already.")
        if approved:
            held.approve()
        else:
            held.reject(reason)
        pool.submit(run.id, ActiveRun.run, keep=False)

    if now.task.agent:  # it waits in its sandbox, and whoever started it holds the run
        answer = Answer(asked.action.id, approved, reason)
        await aside(lambda: control.answer_live(pool.store, run.id, answer))
    else:
        await asyncio.wrap_future(pool.submit(run.id, give, keep=False))
    return await to_thread.run_sync(state, run, pool)


@router.post("/cancel", response_model=Overview)
async def cancel(run: Found, pool: Held) -> Response:
    """Stop the run, whichever process is working on it. It keeps its patch."""

    def stop() -> Response:
        if run.kind != AGENT_RUN.kind:
            instances.cancel(pool.store, run.id)
        elif not control.ask_to_stop(pool.store, run.id):
            with closing(control.open_log(pool.store, run.id)) as log:
                tracing.attach(log)
                control.cancel(log)
        return state(run, pool)

    return await aside(stop)
