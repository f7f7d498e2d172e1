"""Connecting one set-up container, or one Dockerfile's build, to a proxy of its own."""

from __future__ import annotations

import ipaddress
import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sandbox.environment.credentials import dialer
from sandbox.environment.credentials.host_settings import WRITTEN, HostSettings
from sandbox.environment.credentials.proxy import CredentialProxy
from sandbox.gateway.origins import proxy_variables
from sandbox.gateway.pool import CA_VARIABLES
from sandbox.runtime import engine, relay

if TYPE_CHECKING:
    from docker import APIClient

_SOCKET = "proxy.sock"
_POLL = 0.2  # seconds


@contextmanager
def for_container(
    api: APIClient, container: str, settings: HostSettings, folder: Path
) -> Iterator[CredentialProxy]:
    """Serve on the container's own loopback, and point the settings there.

    `folder` is what the container sees as WRITTEN. Nothing of the project may have run yet.
    """
    with ExitStack() as stack:
        try:
            channel = stack.enter_context(_start_dialer(api, container, folder))
            listener = stack.enter_context(relay.receive_socket(channel))
        except OSError as error:
            if settings.logins.indexes:
                settings.logins.withhold("the indexes' credentials", str(error))
            proxy = stack.enter_context(for_build(api, settings))
        else:
            proxy = stack.enter_context(closing(CredentialProxy(settings, partial(_dial, channel))))
            proxy.serve(listener)
            _point_at(proxy, folder)
        yield proxy


@contextmanager
def for_build(api: APIClient, settings: HostSettings) -> Iterator[CredentialProxy]:
    """Stand in for the host's proxies that have a password, at the host's address on the network.

    A build can be handed no socket. Other containers are kept out by the proxy's own password.
    """
    settings.logins.indexes.clear()
    with closing(CredentialProxy(settings, _refuse)) as proxy:
        try:
            listener = socket.create_server((_host_address(api, settings.network), 0))
        except (OSError, LookupError):
            settings.logins.withhold(
                "the proxy's password",
                f"the host has no address on the engine's network `{settings.network}`",
            )
        else:
            proxy.serve(listener)
            for name, upstream in settings.proxies.items():
                if upstream.authorization:
                    settings.env[name] = proxy.url(upstream)
        yield proxy


def _host_address(api: APIClient, network: str) -> str:
    if engine.traits(api).rootless:
        raise LookupError(network)  # its networks are in a namespace of their own
    if network == "host":
        return "127.0.0.1"
    found = api.inspect_network("bridge" if network == "default" else network)
    # An engine may leave the default bridge's gateway out. It is the subnet's first address.
    config = (found["IPAM"]["Config"] or [])[0]
    return str(config.get("Gateway") or ipaddress.ip_network(config["Subnet"])[1])


def _point_at(proxy: CredentialProxy, folder: Path) -> None:
    settings = proxy.settings
    env, proxies, indexes = settings.env, settings.proxies, settings.logins.indexes
    for scheme in ("http", "https"):
        names = proxy_variables(scheme)
        upstream = next((proxies[name] for name in names if name in proxies), None)
        if upstream or any(origin.scheme == scheme for origin in indexes):
            env |= dict.fromkeys(names[:2], proxy.url(upstream))
    env |= {name: proxy.url(upstream) for name, upstream in proxies.items()}
    # An index may be exempt from the host's proxy, but not from this one, which applies the list.
    for name in {"no_proxy", "NO_PROXY", *(n for n in env if n.lower() == "npm_config_noproxy")}:
        env[name] = ""

    hosts = sorted({origin.host for origin in indexes if origin.scheme == "https"})
    if hosts:
        bundles = [proxy.authority.pem]
        for path in settings.authorities:
            with suppress(OSError):
                bundles.append(path.read_bytes())
        apt = "".join(f'Acquire::https::{host}::CAInfo "{WRITTEN}/ca.pem";\n' for host in hosts)
        for name, content in (("ca.pem", b"\n".join(bundles)), ("apt.conf", apt.encode())):
            (folder / name).write_bytes(content)
            (folder / name).chmod(0o644)
        named = (name for name in env if name.lower() == "npm_config_cafile")
        env |= dict.fromkeys([*CA_VARIABLES, "PIP_CERT", *named], f"{WRITTEN}/ca.pem")
        env["APT_CONFIG"] = f"{WRITTEN}/apt.conf"


def _start_dialer(api: APIClient, container: str, folder: Path) -> socket.socket:
    code = Path(dialer.__file__).read_text("utf-8")
    command = ["bash", "-c", 'exec python3 -ISc "$@"', "bash", code, f"{WRITTEN}/{_SOCKET}"]
    with relay.listen(folder / _SOCKET, socket.SOCK_SEQPACKET) as server:
        server.settimeout(_POLL)
        execution = api.exec_create(container, command, workdir="/")["Id"]
        api.exec_start(execution, detach=True)
        try:
            for _ in range(int(relay.TIMEOUT / _POLL)):
                with suppress(TimeoutError):
                    return server.accept()[0]
                if api.exec_inspect(execution)["ExitCode"]:
                    break
        finally:
            (folder / _SOCKET).unlink()
    raise ConnectionError("the proxy that adds them needs python3 in the image from the start")


def _dial(channel: socket.socket, host: str, port: int) -> socket.socket:
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with ours:
        with theirs:
            socket.send_fds(channel, [f"{host} {port}".encode()], [theirs.fileno()])
        return relay.receive_socket(ours)


def _refuse(host: str, port: int) -> socket.socket:
    raise ConnectionRefusedError("it is exempt from the host's proxy, so connect to it directly")
