"""Bringing the events of format 1 up to date as they are read. The stored rows never change.

Format 1 kept some facts only in its messages, so this is the one place that reads those as data.
"""

import re
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

_REVERTED = re.compile(r"(?m)^\[reverted (.*?): (.*)\]$")


def _created(event: Json) -> None:
    task = event["task"]
    if "driver" in task:
        return
    if task["one_action"]:
        task["driver"] = "command" if task["task_id"] == "exec" else "patch"
    else:
        task["driver"] = "outside" if task["outside"] else "model"


def _acted(event: Json) -> None:
    if "problem" in event or event["status"] in ("ok", "skipped"):
        return
    output = event["output"].strip()
    if event["action"]["tool"] == "run_command" and event["status"] != "refused":
        event["problem"] = output.rpartition("\n")[2].strip("[]")
        event["reverted"] = dict(_REVERTED.findall(output))
    else:
        event["problem"] = output.partition("\n")[0].removeprefix("Refused: ")


def _stopped(event: Json) -> None:
    event.setdefault("by_batch", event["reason"].startswith("The batch's budget"))


MIGRATIONS: dict[str, Callable[[Json], None]] = {
    "created": _created,
    "acted": _acted,
    "stopped": _stopped,
}
