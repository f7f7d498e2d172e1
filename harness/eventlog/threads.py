"""Threads for work that may never end.

The standard library's pool waits for its threads when Python exits, so one stuck call would hold
the process for ever. These are daemons. They are used again, since starting one for each state's
work would be a tenth of a quick step.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Inbox = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]

_idle: list[_Inbox] = []  # of each thread that is waiting for work
os.register_at_fork(after_in_child=_idle.clear)


def in_background(work: Callable[[], T]) -> Future[T]:
    """Start the work at once, on a thread that has no other."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="jevbox-work", daemon=True).start()
    result: Future[T] = Future()
    inbox.put((work, result))
    return result


def _serve(inbox: _Inbox) -> None:
    while True:
        _do(*inbox.get())
        _idle.append(inbox)


def _do(work: Callable[[], T], result: Future[T]) -> None:
    try:
        result.set_result(work())
    except BaseException as error:
        result.set_exception(error)
