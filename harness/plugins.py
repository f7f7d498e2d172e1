"""Plugins: host code that the user names. Nothing is ever loaded because it was found."""

import importlib.util
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from harness.eventlog.events import Action
from harness.eventlog.record import Record
from harness.eventlog.state import RunState
from harness.task.plugin_files import ENTRY_POINTS, script_of
from sandbox import Sandbox
from sandbox.errors import InputError

F = TypeVar("F", bound=Callable[..., Any])
Guard = Callable[[Action, RunState], str | None]
Verifier = Callable[[Sandbox], str | None]
Listener = Callable[[Record], None]


@dataclass
class Hooks:
    """What `register(hooks)` is given. Each method also works as a decorator."""

    tools: dict[str, Callable[..., Any]] = field(default_factory=dict)
    guards: list[Guard] = field(default_factory=list)
    verifiers: list[Verifier] = field(default_factory=list)
    listeners: list[Listener] = field(default_factory=list)
    actions: dict[str, Callable[..., Any]] = field(default_factory=dict)

    def tool(self, function: F) -> F:
        """`function(box, **arguments) -> str`. Its name, docstring and annotations describe it."""
        self.tools[function.__name__] = function
        return function

    def guard(self, function: Guard) -> Guard:
        """Sees each action before it runs. Returning a reason, or raising, refuses it."""
        self.guards.append(function)
        return function

    def verifier(self, function: Verifier) -> Verifier:
        """Is given the fresh sandbox. Returning a reason, or raising, fails the verification."""
        self.verifiers.append(function)
        return function

    def listener(self, function: Listener) -> Listener:
        """Sees each record once it is logged."""
        self.listeners.append(function)
        return function

    def action(self, function: F) -> F:
        """A function that a workflow may name as an action."""
        self.actions[function.__name__] = function
        return function


def watchers(hooks: Hooks) -> list[Callable[[Record, object], None]]:
    """The plugins' listeners, in the form that a log calls. They are not shown the state."""
    return [partial(_tell, listener) for listener in hooks.listeners]


def _tell(listener: Listener, record: Record, _state: object) -> None:
    listener(record)


def load_plugins(names: Iterable[str]) -> Hooks:
    hooks = Hooks()
    for name in dict.fromkeys(names):
        if problem := load_plugin(name, hooks):
            raise InputError(f"The plugin {name} did not load: {problem}")
    return hooks


def load_plugin(name: str, hooks: Hooks) -> str | None:
    """Register one plugin, or say why it is not active."""
    try:
        plugin = _import(name)
    except InputError as error:
        return str(error)
    except (Exception, SystemExit) as error:
        return f"its import failed with {type(error).__name__}: {error}"
    if unset := [v for v in getattr(plugin, "REQUIRES_ENV", ()) if not os.environ.get(v)]:
        return f"it needs the environment variable {', '.join(unset)}"
    register = plugin if callable(plugin) else getattr(plugin, "register", None)
    if not callable(register):
        return "it has no `register(hooks)` function"
    try:
        register(hooks)
    except (Exception, SystemExit) as error:
        return f"its `register` failed with {error!r}"
    return None


def objection(check: Callable[..., str | None], *arguments: object) -> str | None:
    """Ask a guard or a verifier. One that raises has not said yes."""
    name = getattr(check, "__name__", "plugin")
    try:
        answer: object = check(*arguments)
    except Exception as error:
        return f"{name} failed with {error!r}"
    return None if answer is None else f"{name}: {answer}"


def _import(name: str) -> object:
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS, name=name):
        return entry.load()
    path = script_of(name)
    spec = importlib.util.spec_from_file_location(f"jevbox_plugin_{abs(hash(name))}", path)
    if not (path.is_absolute() and path.is_file() and spec and spec.loader):
        raise InputError("there is no such Python file, and no installed plugin has that name")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
