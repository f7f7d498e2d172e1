"""A seccomp filter that keeps a background command from disturbing the stage that it can read.

A read-only mount is not enough. Over a unix socket, a command in the sandbox could hand it a
descriptor that is open for writing. And a lease on a file would hold up the host's audit.
"""

from __future__ import annotations

import ctypes
import errno
import os
import struct

# The kernel's name for each machine, and its numbers for socket, socketpair and fcntl.
_MACHINES = {"x86_64": (0xC000003E, 41, 53, 72), "aarch64": (0xC00000B7, 198, 199, 25)}
_IO_URING_SETUP, _X32_CALLS = 425, 0x40000000  # other ways to make the same calls
_AF_UNIX, _SOCK_STREAM, _SOCK_TYPE_MASK, _F_SETLEASE = 1, 1, 0xF, 1024

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_CALL, _MACHINE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_PR_SET_SECCOMP, _MODE_FILTER = 22, 2


def enforce() -> None:
    """Holds for this process and all that it starts."""
    name = os.uname().machine
    if name not in _MACHINES:
        raise OSError(f"background commands need x86_64 or aarch64, and this is {name}")
    steps = _filter(*_MACHINES[name])
    code = ctypes.create_string_buffer(b"".join(steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    if ctypes.CDLL(None).prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_MODE_FILTER), program, 0, 0):
        raise OSError("background commands need seccomp filters, which this kernel refuses")


def _filter(machine: int, socket: int, socketpair: int, fcntl: int) -> list[bytes]:
    allow, deny = _step(_RETURN, 0x7FFF0000), _step(_RETURN, 0x50000 | errno.EACCES)
    first, second = _step(_LOAD, _FIRST_ARGUMENT), _step(_LOAD, _SECOND_ARGUMENT)
    kind = [second, _step(_AND, _SOCK_TYPE_MASK)]
    return [
        _step(_LOAD, _MACHINE),
        *_when(machine, [_step(_LOAD, _CALL), _step(_IF_AT_LEAST, _X32_CALLS, otherwise=1)]),
        deny,
        *_when(_IO_URING_SETUP, [deny]),
        *_when(socket, [first, *_when(_AF_UNIX, [deny]), allow]),
        # Event loops need a stream pair. Unlike a datagram pair, it can never meet another socket.
        *_when(socketpair, [*kind, *_when(_SOCK_STREAM, [allow]), deny]),
        *_when(fcntl, [second, *_when(_F_SETLEASE, [deny]), allow]),
        allow,
    ]


def _when(value: int, steps: list[bytes]) -> list[bytes]:
    """The steps are skipped unless what was last loaded is this value."""
    return [_step(_IF_EQUAL, value, otherwise=len(steps)), *steps]


def _step(code: int, value: int, otherwise: int = 0) -> bytes:
    return struct.pack("HBBI", code, 0, otherwise, value)
