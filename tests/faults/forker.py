"""Runs `jevbox` in forks of one process that has litellm loaded, which saves 2 s for each kill.

It reads a JSON line of arguments and environment, prints the child's pid, then its exit code.
"""

import json
import os
import sys

import harness.cli.run  # noqa: F401
from harness.cli import main
from harness.model.loading import load

load()
for request in sys.stdin:
    args, env = json.loads(request)
    if (pid := os.fork()) == 0:
        os.environ.update(env)
        for descriptor in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        sys.argv[1:] = args
        main()
    print(pid, flush=True)
    # The child is not reaped until it has been killed, so its pid cannot go to another process.
    sys.stdin.readline()
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
