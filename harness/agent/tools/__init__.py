"""The tools. Every driver, and HTTP and MCP, use this one table."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel, create_model

from harness.agent.tools import background, commands, files, paging, planning, recall, search
from harness.agent.tools.tool import Output, Tool, ToolContext
from harness.eventlog.events import Status
from sandbox.document import Strict
from sandbox.errors import InputError, JevboxError

_BUILT_IN = (
    Tool(commands.run_command, "Run a command in a fresh bash, in /workspace.", destructive=True),
    Tool(
        background.check_background,
        "Read a background command's new output, or stop it.",
        always_allowed=True,
    ),
    Tool(files.read_file, "Read a file, or some lines of it.", read_only=True),
    Tool(
        files.write_file,
        "Create a file, or replace one that you have read whole.",
        destructive=True,
    ),
    Tool(files.edit_file, "Replace the one place where `old` occurs in a file.", destructive=True),
    Tool(files.delete_file, "Delete a file you have read.", destructive=True),
    Tool(search.list_files, "List the files in a folder.", read_only=True),
    Tool(search.search, "Find lines by Perl regex.", read_only=True),
    Tool(commands.run_tests, "Run the project's tests."),
    Tool(
        recall.read_event_log,
        "Look up earlier actions, or read on in a result that was cut.",
        read_only=True,
        always_allowed=True,
    ),
    Tool(planning.record_decision, "Note a choice, so that it stays in view.", always_allowed=True),
    Tool(planning.complete_step, "Ask to close the plan's current step.", always_allowed=True),
    Tool(
        planning.finish,
        "Hand in the work. It is verified in a fresh sandbox.",
        always_allowed=True,
        destructive=True,
    ),
    Tool(planning.give_up, "Stop: the goal cannot be met.", always_allowed=True),
)
TOOLS: Mapping[str, Tool] = {tool.name: tool for tool in _BUILT_IN}


def all_tools(added: Mapping[str, Callable[..., Any]]) -> Mapping[str, Tool]:
    """The built-in tools, and those of plugins."""
    if taken := TOOLS.keys() & added.keys():
        raise InputError(f"A plugin may not replace the tool {min(taken)}. Give it another name.")
    tools = dict(TOOLS)
    for name, function in added.items():
        try:
            tools[name] = _adapt(name, function)
            tools[name].spec  # noqa: B018 (its schema must be possible too)
        except Exception as error:
            raise InputError(
                f"The plugin's tool {name} cannot be used: {error}. "
                f"Write it as {name}(box, argument: type, ...)."
            ) from error
    return tools


def _adapt(name: str, function: Callable[..., Any]) -> Tool:
    _box, *parameters = inspect.signature(function, eval_str=True).parameters.values()
    fields: dict[str, Any] = {
        p.name: (
            str if p.annotation is p.empty else p.annotation,
            ... if p.default is p.empty else p.default,
        )
        for p in parameters
    }

    def use_it(context: ToolContext, args: BaseModel) -> Output:
        try:
            return Output(paging.cut(context, str(function(context.box, **dict(args)))))
        except JevboxError:
            raise
        except Exception as error:
            return Output(f"{name} failed with {error!r}", Status.FAILED)

    use_it.__name__ = name
    use_it.__annotations__["args"] = create_model(name, __base__=Strict, **fields)
    return Tool(use_it, inspect.getdoc(function) or name, destructive=True)
