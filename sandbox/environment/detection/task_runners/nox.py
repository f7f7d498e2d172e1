"""nox's sessions, as far as `noxfile.py` spells their commands out."""

import ast
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from sandbox import python_source
from sandbox.environment.detection.recipe import UNKNOWN
from sandbox.environment.detection.task_runners.task import Task
from sandbox.environment.detection.words import options, values
from sandbox.environment.found import Found
from sandbox.environment.manifests import Manifests

_SESSION_OPTIONS = ("-s", "-e", "--session", "--sessions")
_USUAL = ("tests", "test", "unit", "unit_tests", "pytest")
_PROGRAMS = {"install": ["pip", "install"], "run": [], "run_install": [], "run_always": []}


def read(words: Sequence[str], files: Manifests, variables: Mapping[str, str]) -> Task | None:
    module = python_source.parse(files.peek("noxfile.py"))
    if not module or not module.body:
        return None
    asked = values(options(words, _SESSION_OPTIONS)[0], *_SESSION_OPTIONS)
    asked = asked or variables.get("NOXSESSION", "").split(",")[:1]
    wanted = [re.sub(r"-[\d$].*|\(.*", "", name).replace("-", "_") for name in asked if name]
    sessions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    session = next((sessions[name] for name in wanted or _USUAL if name in sessions), None)
    own = list(ast.walk(session)) if session else []
    constants = {
        node.targets[0].id: node.value
        for node in (*module.body, *own)
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }
    calls = [node for node in own if isinstance(node, ast.Call)]
    scripts = []
    for call in sorted(calls, key=lambda call: call.lineno):
        if isinstance(call.func, ast.Attribute) and call.func.attr in _PROGRAMS:
            command = [*_PROGRAMS[call.func.attr], *_words(call.args, constants)]
            scripts.append(Found(shlex.join(command), f"noxfile.py:{call.lineno}"))
    return Task(scripts, isolated=True)


def _words(nodes: Sequence[ast.expr], constants: Mapping[str, ast.expr]) -> Iterator[str]:
    for node in nodes:
        match node.value if isinstance(node, ast.Starred) else node:
            case ast.Constant(str(word)):
                yield word
            case ast.List(items) | ast.Tuple(items):
                yield from _words(items, constants)
            case ast.Name(name) if name in constants:
                yield from _words([constants[name]], {})
            case ast.BoolOp(ast.Or(), [*_, default]):  # session.posargs or [...]
                yield from _words([default], constants)
            case ast.Call(ast.Attribute(_, "dependency_groups"), [_, *groups]):
                yield from (f"--group={name}" for name in _words(groups, constants))
            case _ if not isinstance(node, ast.Starred):
                yield UNKNOWN
