"""Failures that read as if the sandbox lacked something.

A bug can read the same way, so such a failure is put down to the environment only if the last good
commit has it too.
"""

import re

from harness.eventlog.report import Failure, Report

_SERVER = "They need a server. Name it under `services`, or start it in the test command."
_NETWORK = "They need the network, and the tests have none. Leave them out of the test command."
_SET_UP = "See `jevbox env`, and add what is missing with `packages`, `extra_setup` or `env`."
_SIGNS = {
    r"name resolution|Name or service not known|Network is unreachable|NameResolutionError"
    r"|\bEAI_AGAIN|\bENOTFOUND|no such host|failed to lookup address": _NETWORK,
    r"[Cc]onnection refused|ECONNREFUSED|connection to server .* failed|Can't connect to": _SERVER,
    r"ImproperlyConfigured|cannot open shared object file|fixture '\w+' not found"
    r"|: command not found|executable file not found|unsupported locale setting": _SET_UP,
}
_MISUSE = re.compile(r"(Import|ModuleNotFound|Attribute|Name|Type|Syntax|Assertion)Error")
_NO_MODULE = r"ModuleNotFoundError|Cannot find (module|package)"


def lacks(report: Report) -> dict[str, str]:
    """The failing tests that read so, each with its error's line and what to do."""
    signs = _SIGNS | ({_NO_MODULE: _SET_UP} if report.broken else {})
    found: dict[str, str] = {}
    for failure in report.failures:
        lines = [*failure.message.splitlines(), *failure.trace.splitlines()[-5:]]
        for sign, advice in signs.items():
            if line := next((line for line in lines if re.search(sign, line)), None):
                found.setdefault(failure.id, f"{line.strip()[:300]}\n{advice}")
        if _is_in_conftest(failure):
            found.setdefault(failure.id, f"{failure.message.strip()[-300:]}\n{_SET_UP}")
    return found


def _is_in_conftest(failure: Failure) -> bool:
    """Whether loading a `conftest.py` raised, with no sign that the project's source had a part."""
    in_conftest = {path.rpartition("/")[2] for path in failure.files} == {"conftest.py"}
    return failure.collection and in_conftest and not _MISUSE.search(failure.trace)
