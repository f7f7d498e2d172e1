"""The HTTP service, put together."""

from importlib.metadata import version
from json import JSONDecodeError
from typing import Any

from fastapi import FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from harness.flow.resources import Supervisor
from harness.serve import agent_routes, run_routes, viewer_routes
from harness.serve.auth import Auth
from harness.serve.bodies import BadRequest, Json, Problem
from harness.serve.client_limits import ClientLimits
from harness.serve.pool import Pool
from sandbox.errors import InputError, JevboxError, Refused

MAX_BODY = 16 << 20

_STATUSES = {BadRequest: 422, InputError: 409, Refused: 403}
_PROBLEMS = {
    400: "The body cannot be read.",
    401: "The token is missing or wrong.",
    403: "The Host or Origin is foreign, or the run is outside the roots.",
    404: "There is no such run.",
    409: "The run cannot do that now, or another process is working on it.",
    422: "The request or the task is wrong.",
    503: "The engine, the store or the model cannot be used.",
}


def create_app(pool: Pool, flows: Supervisor, token: str, limits: ClientLimits | None) -> FastAPI:
    """Without `limits`, nobody can make a run or act in one: that is `jevbox view`."""
    app = FastAPI(
        title="jevbox",
        version=version("jevbox"),
        docs_url=None,  # these two pages would load their scripts from another site
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.pool, app.state.flows, app.state.limits = pool, flows, limits
    problems: dict[int | str, dict[str, Any]] = {
        status: {"model": Problem, "description": text} for status, text in _PROBLEMS.items()
    }
    bearer = Security(HTTPBearer(auto_error=False))  # for the OpenAPI document; `Auth` enforces it
    for router in (run_routes.router, *([agent_routes.router(pool, limits)] if limits else [])):
        app.include_router(router, responses=problems, dependencies=[bearer])
    app.include_router(viewer_routes.router(pool.store))
    app.add_exception_handler(JevboxError, _failed)
    app.exception_handler(RequestValidationError)(_invalid)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY)
    app.add_middleware(Auth, token=token, public={"/openapi.json", *viewer_routes.PUBLIC})
    return app


async def _failed(_: Request, error: Exception) -> Response:
    status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 503)
    return Json({"detail": str(error)}, status)


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    if isinstance(error.body, bytes):  # as with `curl -d`, it was never read as JSON
        return Json({"detail": "Send the body with `Content-Type: application/json`."}, 422)
    if isinstance(error.__cause__, JSONDecodeError):
        return Json({"detail": f"The body is not valid JSON: {error.__cause__}."}, 422)
    faults = [f"{'.'.join(map(str, e['loc']))[:200]}: {e['msg']}" for e in error.errors()[:10]]
    return Json({"detail": "; ".join(faults)}, 422)
