"""`jevbox serve`, `view` and `mcp`."""

import os
import secrets
import sys
import threading
import webbrowser
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, redirect_stdout
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import click

from harness.agent.tools import all_tools
from harness.cli.foreground import cancelling
from harness.cli.mcp_config import print_config
from harness.cli.options import POSITIVE, backend_option, image_option, model_option, sandbox_flags
from harness.cli.output import needs_extra, note, say
from harness.eventlog import open_store
from harness.eventlog.threads import in_background
from harness.insight import tracing
from harness.plugins import load_plugins
from harness.runs.run import ActiveRun
from harness.serve.client_limits import ClientLimits, outside_task
from harness.serve.pool import CAPACITY, IDLE, Pool
from harness.task.loading import Flags, load_task, plugin_name
from sandbox.errors import InputError
from sandbox.policy.loading import find, layers

_PORT = click.IntRange(0, 65535)
_FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
_idle_option = click.option(
    "--idle",
    type=POSITIVE,
    default=IDLE,
    show_default=True,
    metavar="SECONDS",
    help="After this long without a call, a run gives up its container.",
)


@click.command()
@click.option("--port", type=_PORT, default=8765, show_default=True, help="0 takes a free one.")
@click.option("--root", "roots", type=_FOLDER, multiple=True, help="Default: the current folder.")
@click.option("--policy", help="A policy file or a preset, in place of each task's own.")
@image_option
@backend_option
@click.option("--plugin", "plugins", multiple=True, help="A file or an entry point.")
@model_option
@_idle_option
@click.option(
    "--max-live",
    type=click.IntRange(1),
    default=CAPACITY,
    show_default=True,
    help="The most runs that have a container at once.",
)
def serve(port: int, roots: tuple[Path, ...], idle: float, max_live: int, **given: Any) -> None:
    """Offer runs over HTTP on 127.0.0.1, for workspaces under the roots."""
    needs_extra("serve", "sse_starlette")
    from harness.serve.auth import choose_token
    from harness.serve.server import Server

    flags = Flags(**given)
    # A mistake in these is told now, and not to each client.
    all_tools(load_plugins(map(plugin_name, flags.plugins)).tools)
    if flags.policy:
        document = find(flags.policy, Path(), None)
        layers(document, (), Path(document.name).parent)
    limits = ClientLimits(roots or (Path.cwd(),), flags)
    token, is_new = choose_token()
    server = Server(Pool(open_store(), idle, max_live), token, limits, port)
    with cancelling(server.stop):
        say(f"Listening on {server.url}, for {', '.join(map(str, limits.roots))}")
        if is_new:
            say(f"Token: {token}")
        server.run()


@click.command()
@click.argument("name", metavar="[RUN]", required=False)
@click.option("--port", type=_PORT, default=0, help="Default: a free one.")
@click.option("--open/--no-open", "browse", default=True, help="Open a browser, if there is one.")
def view(name: str | None, port: int, browse: bool) -> None:
    """Show runs in a browser, with buttons to approve, reject and cancel."""
    needs_extra("serve", "sse_starlette")
    from harness.serve.server import Server

    store, token = open_store(), secrets.token_urlsafe(32)
    chosen = f"&run={store.find(name).id}" if name else ""
    server = Server(Pool(store), token, port=port)
    with cancelling(server.stop):
        say(url := f"{server.url}/#token={token}{chosen}")
        # Without a display, `webbrowser` would start a text browser in this terminal.
        if browse and {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys():
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        server.run()


@click.command()
@click.argument("task", required=False)
@click.option("--resume", "name", metavar="RUN", help="Continue an earlier run instead.")
@click.option(
    "--print-config",
    "client",
    type=click.Choice(["claude", "codex"]),
    help="Print the settings with which that client starts this command, and exit.",
)
@sandbox_flags
@_idle_option
def mcp(task: str | None, name: str | None, client: str | None, flags: Flags, idle: float) -> None:
    """Offer the tools for the task in the file TASK to an MCP client, over stdin and stdout."""
    needs_extra("mcp", "mcp")
    if bool(task) == bool(name) or (name and flags != Flags()):
        raise InputError("Give a TASK, or --resume RUN. A resumed run keeps the flags that it had.")
    loaded = load_task(task, replace(flags, driver="outside")) if task else None
    if client:
        if not (task and loaded):
            raise InputError("--print-config needs a TASK: a client starts the server many times.")
        print_config(client, task, loaded)
        return
    pool = Pool(open_store(), idle)
    with redirect_stdout(sys.stderr):  # a plugin may print as it loads
        if loaded:
            run = pool.create(loaded)
        else:
            found = pool.store.find(name or "")
            outside_task(pool.store, found)
            run = ActiveRun.open(found.id, pool.store)
        with run:
            if name and not run.state.approval:
                tracing.attach(run.log)
                run.resume()
            from harness.serve.mcp import Tools

            server = Tools(pool, run, loaded)
    note(f"jevbox: run {run.id}")
    _until_stopped(server.run, pool)


def _until_stopped(work: Callable[[], None], pool: Pool) -> None:
    """A read from stdin cannot be interrupted, so a signal leaves the work behind on its thread."""
    ended: SimpleQueue[Future[None] | None] = SimpleQueue()
    with cancelling(lambda: ended.put(None)), closing(pool):
        in_background(work).add_done_callback(ended.put)
        if done := ended.get():
            done.result()
