"""What instances share within a process: a flow's model and plugins, and one supervisor."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from harness.eventlog.executor import Executor
from harness.eventlog.log import Log
from harness.flow.definition import Flow
from harness.model import Model, ModelSettings, Throttle
from sandbox.errors import InputError

if TYPE_CHECKING:
    from harness.plugins import Hooks

Observer = Callable[[Log[Any]], None]
"""Is given each log before work on it starts: an instance's, or that of a run that it starts."""


class FlowResources:
    """The model client and the plugins of one flow."""

    def __init__(self, flow: Flow) -> None:
        self._plugins = flow.plugins
        self.model = Model(ModelSettings(**flow.model), Throttle()) if flow.model else None
        for action in flow.actions.values():
            if action.call and action.call not in self.hooks.actions:
                raise InputError(
                    f"The action `{action.name}` calls `{action.call}`, which no plugin offers. "
                    "Name the plugin under `plugins`, and register it with `hooks.action`."
                )

    @cached_property
    def hooks(self) -> "Hooks":
        from harness.plugins import load_plugins

        return load_plugins(self._plugins)


class Supervisor:
    """Observes the instances that a command or a server works on, and can stop them all."""

    def __init__(self, observe: Observer = lambda _: None) -> None:
        self.observe, self.stopping = observe, False
        self._executors: set[Executor[Any]] = set()

    def stop(self) -> None:
        """Cancel all work, now and later. For any thread, and for signal handlers."""
        self.stopping = True
        for executor in tuple(self._executors):
            executor.cancel()

    @contextmanager
    def supervising(self, executor: Executor[Any]) -> Iterator[None]:
        self._executors.add(executor)
        try:
            if self.stopping:
                executor.cancel()
            yield
        finally:
            self._executors.discard(executor)
