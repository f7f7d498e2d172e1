"""`jevbox mcp --print-config`: the settings with which a client starts the server."""

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
from click.core import ParameterSource

from harness.cli.output import note
from harness.task.definition import Task
from harness.task.loading import plugin_name
from harness.task.policy import policy_of
from sandbox.errors import InputError
from sandbox.home import home_path
from sandbox.policy.loading import presets

_CALL_SECONDS = 1800  # the first call may install dependencies, and `finish` runs the tests
_START_SECONDS = 60
# Codex starts a server with next to no environment. These choose the engine, a proxy or an index.
_HOST_SETTING = re.compile(
    r"(DOCKER|PIP|UV|CARGO|OTEL|(?i:npm_config))_\w+|(?i:(https?|all|no)_proxy)"
    r"|GO(PROXY|PRIVATE|NOPROXY|SUMDB|NOSUMDB|INSECURE)|XDG_(CONFIG_HOME|RUNTIME_DIR)"
    r"|CONDA_CHANNEL_ALIAS|SSL_CERT_FILE|\w+_CA_(BUNDLE|CERTS)"
)
_CLAUDE = """\
Save this outside the repository, as FILE. Then start Claude Code without its own tools:
  claude --tools "" --strict-mcp-config --setting-sources user --allowedTools mcp__jevbox \
--mcp-config FILE"""
_CODEX = """\
Merge this into ~/.codex/config.toml, with the first two lines above any [table].
Start Codex in an empty folder, since a trusted project's .codex/ overrides that file."""


def print_config(client: str, task_file: str, task: Task) -> None:
    """The client chooses the server's folder, PATH and environment, so nothing is left to them."""
    # -P keeps a `harness` folder in the client's own folder from being imported in jevbox's place.
    args = ["-P", "-m", "harness", "mcp", _anchored(task_file)]
    args += [f"--workspace={task.workspace}", *_other_options()]
    home = str(home_path())
    for word in (sys.executable, home, *args):
        word.encode()  # neither format can hold bytes that are not text
        if client == "claude" and "${" in word:
            raise InputError(f"Claude Code would expand the ${{ in {word}. Use another name.")
    print(_claude(args, home) if client == "claude" else _codex(args, home, task))
    note(_CLAUDE if client == "claude" else _CODEX)


def _other_options() -> Iterator[str]:
    context = click.get_current_context()
    for option in context.command.params:
        name = option.name or ""
        given = context.get_parameter_source(name) is ParameterSource.COMMANDLINE
        if not given or name in ("task", "client", "workspace", "debug"):
            continue
        value = context.params[name]
        if isinstance(value, bool):
            yield (option.opts if value else option.secondary_opts)[0]
            continue
        for each in value if option.multiple else [value]:
            yield f"{option.opts[0]}={_absolute(name, str(each))}"


def _absolute(option: str, value: str) -> str:
    if option == "policy" and value not in presets():
        return _anchored(os.path.expanduser(value))  # noqa: PTH111
    return plugin_name(value) if option == "plugins" else value


def _anchored(file: str) -> str:
    """A link stays one, since the paths in the file start at the link's folder."""
    return str(Path(file).parent.resolve() / Path(file).name)


def _claude(args: Sequence[str], home: str) -> str:
    server = {"command": sys.executable, "args": args, "env": {"JEV_HOME": home}}
    return json.dumps({"mcpServers": {"jevbox": server}}, indent=2)


def _codex(args: Sequence[str], home: str, task: Task) -> str:
    wanted = {*policy_of(task).env, *(name for name, value in task.env.items() if value is None)}
    passed = sorted({*wanted, *filter(_HOST_SETTING.fullmatch, os.environ)})
    return f"""\
sandbox_mode = "read-only"
approval_policy = "never"

[features]
shell_tool = false

[mcp_servers.jevbox]
command = {_toml(sys.executable)}
args = [{", ".join(map(_toml, args))}]
env = {{ JEV_HOME = {_toml(home)} }}
env_vars = [{", ".join(map(_toml, passed))}]
required = true
default_tools_approval_mode = "approve"
startup_timeout_sec = {_START_SECONDS}
tool_timeout_sec = {_CALL_SECONDS}"""


def _toml(text: str) -> str:
    """JSON's escapes are TOML's too, except that TOML has no surrogate pairs."""
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in quoted)
