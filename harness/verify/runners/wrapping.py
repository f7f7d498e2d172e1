"""Hooks that wrap a whole program, for tools that take no plugin. See `injected/wrappers/`."""

import json
import re
from collections.abc import Sequence

from harness.verify.runners.runner import Hooks, RunPlan, injected

_PACKAGE = "jev_injected/wrappers"
_SHARED = ("__init__", "start", "child", "journal", "options")
_SHIM = """#!python -IS
import sys
sys.path.insert(0, {folder!r})
from jev_injected.wrappers.start import main
sys.exit(main({program!r}, [{program!r}], sys.argv[1:]))
"""


def invocation(program: str, following: str) -> re.Pattern[str]:
    """Finds where a shell command starts the program, by name or by path, with such arguments."""
    return re.compile(
        rf"""(?P<before> (?: ^ | [;&|(\n] | \b(?:uv|poetry|pdm|hatch|pipenv)[ ]run[ ] ) [ \t]*
                         (?: (?: \w+=(?:"[^"]*"|'[^']*'|[^\s"';&|])* | env | exec | time
                               | timeout[ ]\S+ ) [ \t]+ )* )
             (?P<program> (?:[\w./~${{}}-]*/)? {program} ) (?= [ \t]+ {following} )""",
        re.VERBOSE,
    )


def start(plan: RunPlan, tool: str) -> str:
    """The start of a command that runs a tool's hook."""
    return f"python3 -IS {plan.folder}/{_PACKAGE}/start.py {tool}"


def wrap(
    plan: RunPlan, modules: Sequence[str], programs: Sequence[str], plain: re.Pattern[str]
) -> Hooks:
    """Shims stand in front of `programs` on PATH.

    A command may give a path, or change PATH. So where it `plain`ly starts the first program, the
    hook is written into the command too.
    """
    selection, tree = plan.selection, plan.tree
    rust = [path for path in tree.paths if path.endswith(".rs")]
    settings = {
        "seconds": plan.seconds,
        "selected": selection.tests if selection else None,
        "backwards": bool(selection and selection.backwards),
        "twice": bool(selection and selection.twice),
        "rust_inputs": sorted({*rust, *tree.changed}) if rust else [],
    }
    files = {f"{_PACKAGE}/{m}.py": injected(f"wrappers/{m}.py") for m in (*_SHARED, *modules)} | {
        f"{_PACKAGE}/settings.json": json.dumps(settings),
        "jev_injected/__init__.py": "",
        "jev_injected/shim.py": "from jev_shim import *\n",
    }
    return Hooks(
        files=files,
        shims={name: _SHIM.format(folder=plan.folder, program=name) for name in programs},
        edit=lambda command: plain.sub(
            rf"\g<before>{start(plan, programs[0])} \g<program> --", command
        ),
    )
