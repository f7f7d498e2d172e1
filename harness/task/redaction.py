"""Refusing a task that the log's redaction would change."""

import json

from harness.task.definition import Task
from sandbox.errors import InputError
from sandbox.secrets import Redactor


def check_loggable(task: Task) -> None:
    """A run works from its log, where a redaction would change a path, or void a rule."""
    redactor = Redactor()
    names = {
        key: getattr(task, key) for key in ("workspace", "policy", "image", "plugins", "model")
    }
    commands: dict[str, object] = {
        "verify": task.verify,
        "checks": task.checks,
        "setup": task.setup,
        "plan": [s.check for s in task.plan],
    }
    commands |= {"extra_setup": task.extra_setup, "env": task.env, "services": task.services}
    for key, value in (names | commands).items():
        text = json.dumps(value)
        if variable := redactor.variable_in(text):
            raise InputError(
                f"The task's {key} holds the value of {variable}, which is kept out of the log as "
                f"a secret. If it is none, run jevbox without it: env -u {variable} jevbox ..."
            )
        if key in names and redactor.scrub(text) != text:  # in a command, the redactor puts it back
            raise InputError(f"The task's {key} holds text shaped like a token. Take that out.")
