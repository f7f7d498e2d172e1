"""The command as a process: its standard streams, Ctrl-C, and its exit."""

import atexit
import gc
import io
import os
import signal
import sys
from types import FrameType

INTERRUPTED = 130  # as a shell has it
_AT_START = 700_000  # objects; importing litellm makes more than 500,000


def run() -> None:
    # A shell makes its background jobs ignore Ctrl-C.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, _interrupt)
    # Or pydantic would read every installed package's entry points, and load what they name.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    sys.unraisablehook = _unraisable
    gc.set_threshold(_AT_START)
    gc.callbacks.append(_keep_start_up_objects)
    _open_streams()
    codes: list[object] = []
    atexit.register(_leave_if_interrupted, codes)  # first, so that it runs after all the others
    try:
        _run_command()
    except SystemExit as exiting:
        codes.append(exiting.code)
        raise
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # nothing would catch it from here on
        gc.freeze()  # or the interpreter spends a third of a second collecting litellm on exit


def _keep_start_up_objects(*_: object) -> None:
    """Before the first collection, exempt all that is there. Nearly all of it is modules."""
    gc.callbacks.remove(_keep_start_up_objects)
    gc.freeze()
    gc.set_threshold(50_000)


def _run_command() -> None:
    import logging
    import warnings

    from harness.cli.group import jevbox
    from harness.cli.output import discard, may_go_unread, note
    from harness.eventlog.outcome import Outcome

    # litellm drops its request unsent if a model call is cancelled just as it begins.
    warnings.filterwarnings("ignore", "coroutine '.*completion.*' was never awaited")
    try:
        try:
            jevbox(prog_name="jevbox")
        finally:
            with may_go_unread(sys.stdout):
                sys.stdout.flush()
    except OSError as error:  # such as output to a full disk; the store reports its own
        logging.getLogger(__name__).debug("Traceback", exc_info=True)
        discard(sys.stdout)
        note(f"jevbox: {error}")
        sys.exit(Outcome.ERROR.exit_code)


def _leave_if_interrupted(codes: list[object]) -> None:
    """Skip the interpreter's teardown, which can crash under threads whose work was abandoned."""
    if INTERRUPTED in codes:
        os._exit(INTERRUPTED)


def _interrupt(_: int, frame: FrameType | None) -> None:
    """Raise `KeyboardInterrupt`, but exit at once during an import.

    A library that is half imported turns the exception into others, or prints it and continues.
    """
    while frame:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            os._exit(INTERRUPTED)
        frame = frame.f_back
    raise KeyboardInterrupt


def _unraisable(details: "sys.UnraisableHookArgs") -> None:
    """Python would print a Ctrl-C that comes during a finalizer, and then continue."""
    if details.exc_type is KeyboardInterrupt:
        os._exit(INTERRUPTED)
    sys.__unraisablehook__(details)


def _open_streams() -> None:
    """Make a closed stream /dev/null, or the next file to be opened would take its place."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            void = open(os.devnull, mode)  # noqa: PTH123, SIM115
            os.set_inheritable(void.fileno(), True)
            setattr(sys, name, void)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for what the locale cannot encode
