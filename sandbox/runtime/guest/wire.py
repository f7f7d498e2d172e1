"""The frames between host and guest: one byte of kind, four of length, and a body.

The host is trusted, so its bodies are marshalled values. The guest is not, so its bodies are
plain bytes, at most CHUNK of them.
"""

HEADER = 5
CHUNK = 1 << 16

# From the host.
HELLO = b"H"  # the settings; answered by READY
RUN = b"R"  # a command, then an INPUT frame; answered by output and EXITED
READ = b"G"  # (path, limit); answered by STDOUT frames and DONE
WRITE = b"P"  # a path, then an INPUT frame; answered by DONE
INPUT = b"I"
INTERRUPT = b"K"
HANG_UP = b"U"  # STDOUT or STDERR: its reader has left, so close the command's pipe
KEYS = b"T"  # typed into the command's terminal
RESIZE = b"W"  # (rows, columns)
STOP = b"S"  # stop every process; answered by STOPPED, even if the command has just ended
CONTINUE = b"C"
QUIT = b"Q"  # answered by DONE once every other process is dead

# From the guest. Any request may be answered by FAILED, with the reason.
READY = b"y"
STDOUT = b"o"
STDERR = b"e"
SKIPPED_STDOUT = b"O"  # how many bytes were left out here, in decimal
SKIPPED_STDERR = b"E"
EXITED = b"x"  # the exit code, then any of the words below
STOPPED = b"s"
DONE = b"d"
FAILED = b"f"

TIMED_OUT = b"timed-out"
INTERRUPTED = b"interrupted"
LEFT_RUNNING = b"left-running"
MEMORY = b"memory"
PROCESSES = b"processes"
TMP_FULL = b"tmp-full"
HOME_FULL = b"home-full"

WORKSPACE = "/workspace"
HOME = "/home/sandbox"
RUNTIME_FOLDER = "/run/jevbox"
PORTS_SOCKET = "ports.sock"
ENDPOINTS = "127.0.0.2"  # where the host listens inside a sandbox


def header(kind: bytes, length: int) -> bytes:
    return kind + length.to_bytes(4, "big")
