"""Make the archive in this folder with a released jevbox and a scripted model.

    python tests/released/make.py CHECKOUT

CHECKOUT is a clone of the release (0ecf705), installed in CHECKOUT/.venv. The archive stands for
what users have on disk, so never make it again with newer code to get a test to pass.
"""

import os
import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    checkout = Path(sys.argv[1]).resolve()
    env = {name: value for name, value in os.environ.items() if not name.startswith("JEV_")}
    argv = [checkout / ".venv/bin/python", Path(__file__).resolve().with_name("scenes.py")]
    sys.exit(subprocess.call(argv, cwd=checkout, env=env | {"PYTHONPATH": str(checkout)}))
