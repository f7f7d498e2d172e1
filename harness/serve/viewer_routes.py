"""The viewer's routes. They only read; its buttons call the service's own routes."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import HTMLResponse

from harness.eventlog.store import EventStore
from harness.insight.rivals import MOST_RIVALS
from harness.insight.viewer.feed import Feed
from harness.insight.viewer.page import as_json, page, policy
from harness.serve.run_routes import Found, Held, find

PUBLIC = frozenset({"/"})  # the page, which holds no data

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

Seq = Annotated[int, Path(ge=1, le=2**53)]
Count = Annotated[int, Query(ge=0, le=2**53)]
Compared = Annotated[list[str], Query(min_length=1, max_length=MOST_RIVALS)]


def router(store: EventStore) -> APIRouter:
    routes, feed = APIRouter(include_in_schema=False), Feed(store)

    @routes.get("/")
    def shell() -> Response:
        # In another site's frame, the Approve button could be clicked unawares.
        strict = f"{policy(served=True)}; frame-ancestors 'none'"
        return HTMLResponse(page(), headers=_HEADERS | {"Content-Security-Policy": strict})

    @routes.get("/view/runs")
    def runs(limit: Count = 200) -> Response:
        return _json(feed.runs(limit))

    @routes.get("/view/compare")
    def compare(run: Compared, pool: Held) -> Response:
        return _json(feed.comparison([find(name, pool) for name in run]))

    @routes.get("/view/runs/{run_id}")
    def news(run: Found, after: Count = 0) -> Response:
        return _json(feed.news(run, after))

    @routes.get("/view/runs/{run_id}/texts/{seq}")
    def texts(run: Found, seq: Seq) -> Response:
        return _json(feed.texts(run, seq))

    @routes.get("/view/runs/{run_id}/patch/{seq}")
    def patch(run: Found, seq: Seq) -> Response:
        return _json(feed.patch(run, seq))

    return routes


def _json(value: object) -> Response:
    return Response(as_json(value), headers=_HEADERS, media_type="application/json")
