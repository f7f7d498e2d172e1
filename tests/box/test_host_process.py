"""Using the library leaves the program that imports it as it was."""

import subprocess
import sys

from tests.workspace.trees import write_tree

USE = """
import gc, logging, os, resource, signal, sys, warnings

def settings():
    os.umask(mask := os.umask(0))
    return {
        "variables": dict(os.environ),
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "folder": os.getcwd(),
        "umask": mask,
        "limits": [resource.getrlimit(number) for number in range(16)],
        "logging": (logging.root.level, [*logging.root.handlers], warnings.showwarning),
    }

before = settings()
from sandbox import Policy, Sandbox

with Sandbox(sys.argv[1], Policy.load("container-only")) as box:
    assert box.run("if true; then touch made; fi").changed == ("made",)
    box.apply()
assert "detect_secrets" in sys.modules
assert not {"asyncio", "anyio"} & sys.modules.keys()
print([name for name, now in settings().items() if now != before[name]])
"""


def test_a_run_changes_no_setting_of_the_host_process(image, tmp_path):
    write_tree(tmp_path, {"notes.txt": b"id: q7Zk2Lx9Vb4Nw8Rt1Ys6Hd3Fg5Jc0Pm\n"})
    done = subprocess.run([sys.executable, "-c", USE, tmp_path], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")
