"""What tox, nox and hatch share: each is made to use the environment that it is installed in.

There is no network to fill another from, and a copy of the project in one would not be the patch.
"""

from __future__ import annotations

import atexit
import os
import re
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from .activation import around
from .settings import FOLDER

BIN = os.path.dirname(sys.executable)
PATHS = [f"{FOLDER}/bin", BIN]
VERSION = "{}.{}".format(*sys.version_info)
_INSTALL = re.compile(
    r"(\S*/)?(python[\d.]* (-\w+ )*-\w*m )?"
    r"((uv )?pip[\d.]* (-\S+ )*(install|uninstall|sync)|(uv|poetry|pdm) (sync|install))"
    r"( [^;&|\n]*)?"
)
_ISOLATED = {"-I": [], "-E": [], "-Im": ["-m"], "-Em": ["-m"]}
_outer = dict(os.environ)
_offered: list[bool] = []


def in_charge(tool: str) -> bool:
    """Whether this process is the tool, rather than tests that import it."""
    program = re.search(rf"^-m$|(^|/)({tool}|{tool}/__main__\.py|{tool}file\.py)$", sys.argv[0])
    return bool(program) and sys.modules["jev_shim"].is_active()


def adopt(tool: str) -> None:
    """Have the tool's commands keep the hooks and the sandbox's variables, and install nothing."""
    around(subprocess.Popen, "__init__", always=True)(_start)
    atexit.register(_refuse_to_skip_all, tool)


def offer(suits: bool) -> bool:
    """Note whether an environment that was asked for can use the Python that there is."""
    _offered.append(suits)
    return suits


def _refuse_to_skip_all(tool: str) -> None:
    if _offered and not any(_offered):
        advice = "Name one that does, or give `--image`."
        sys.stderr.write(
            f"No {tool} environment that was asked for uses Python {VERSION}. {advice}\n"
        )
        sys.stdout.flush()
        os._exit(127)


def _start(real: Callable[..., None], process: Any, args: Any, *more: Any, **options: Any) -> None:
    shell = isinstance(args, (str, bytes, os.PathLike))
    words = [os.fsdecode(word) for word in ([args] if shell else args)]
    # In a list, `<` and `;` are parts of a requirement.
    if _INSTALL.fullmatch(words[0] if shell else re.sub(r"[;&|\n]", "", " ".join(words))):
        args = "true" if shell else ["true"]
    elif words[2:] and words[1] in _ISOLATED and "python" in words[0] and "-c" not in words:
        args = [words[0], *_ISOLATED[words[1]], *words[2:]]
    given = options.get("env") or os.environ
    env = {**_outer, **given}
    for name, first in (("PATH", PATHS), ("PYTHONPATH", [FOLDER])):
        entries = [*first, *given.get(name, "").split(":"), *_outer.get(name, "").split(":")]
        env[name] = ":".join(filter(None, dict.fromkeys(entries)))
    real(process, args, *more, **{**options, "env": env})
