"""A gateway for each entry of a policy's `network.endpoints`."""

import socket
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from sandbox.errors import InputError
from sandbox.gateway.messages import GatewayError, Reply, Request, UpstreamError
from sandbox.gateway.routes import Routes, check_fields
from sandbox.gateway.server import Server, summary
from sandbox.gateway.upstream import Upstream, read_secret
from sandbox.policy.rules import Endpoint, Network
from sandbox.runtime import Connection
from sandbox.runtime.guest import wire

FIRST_PORT = 61010


def policy_endpoints(
    network: Network,
    environ: Mapping[str, str],
    on_connection: Callable[[Connection], None] | None,
) -> tuple[Mapping[int, Callable[[socket.socket], None]], Mapping[str, str]]:
    """What serves a connection to each port, and the variables that give the sandbox the URLs."""
    ports = dict(enumerate(network.endpoints, FIRST_PORT))
    report = on_connection or (lambda _: None)
    handlers = {port: _server(entry, environ, report).serve for port, entry in ports.items()}
    env = {entry.url_env: f"http://{wire.ENDPOINTS}:{port}" for port, entry in ports.items()}
    return handlers, env


def _server(
    endpoint: Endpoint, environ: Mapping[str, str], report: Callable[[Connection], None]
) -> Server:
    if not (secret := read_secret(environ, endpoint.secret_env)):
        raise InputError(
            f"{endpoint.source}: the endpoint {endpoint.url} needs {endpoint.secret_env}, "
            "which is not set."
        )
    headers = {endpoint.header: f"{endpoint.scheme} {secret}".strip()}
    try:
        upstream = Upstream(endpoint.url, headers, [secret], environ)
    except ValueError as error:
        raise InputError(f"{endpoint.source}: `url` {error}.") from None
    routes, (_, host, port) = Routes(endpoint.allow), upstream.origin

    @contextmanager
    def answer(request: Request) -> Iterator[Reply]:
        routes.check(request)
        check_fields(request)
        # Reported first: what cannot be logged does not pass.
        report(Connection(host, port, True, summary(request.method, request.target), True))
        with upstream.send(request) as reply:
            yield reply

    def explain(line: str, error: GatewayError) -> tuple[int, Mapping[str, object]]:
        if not isinstance(error, UpstreamError):
            report(Connection(host, port, False, f"{line}: {error} ({endpoint.source})", True))
        return error.status, {"message": f"jevbox gateway: {error}."}

    server = Server(answer, explain)
    weakref.finalize(server, upstream.close)
    return server
