"""Who chooses a run's next action. The `Driver` Protocol is in `harness/agent/context.py`."""

from collections.abc import Callable, Mapping

from harness.agent.context import Driver
from harness.drivers.command import CommandDriver
from harness.drivers.model import ModelDriver
from harness.drivers.outside import OutsideDriver
from harness.drivers.patch import PatchDriver
from harness.task.definition import DriverName


def _agent() -> Driver:
    from harness.drivers.agent.driver import AgentDriver  # other runs need no gateway

    return AgentDriver()


DRIVERS: Mapping[DriverName, Callable[[], Driver]] = {
    "model": ModelDriver,
    "outside": OutsideDriver,
    "command": CommandDriver,
    "patch": PatchDriver,
    "agent": _agent,
}
