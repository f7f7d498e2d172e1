"""Making every nox session use the installed Python environment."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from . import environments
from .activation import around

_virtualenv = import_module("nox.virtualenv")


def _create(venv: Any) -> bool:
    venv._reused = True  # with `no_install`, nox then skips every installation
    venv.env["VIRTUAL_ENV"] = sys.prefix
    try:
        venv._resolved_interpreter  # noqa: B018
    except _virtualenv.InterpreterNotFound:
        environments.offer(False)
        raise
    environments.offer(True)
    return False


def _run(real: Callable[..., Any], manifest: Any, global_config: Any) -> Any:
    options = {
        "envdir": "/tmp/.nox",
        "no_install": True,
        "error_on_missing_interpreters": False,
        "download_python": "never",
        "force_venv_backend": "virtualenv",
    }
    for name, value in options.items():
        with suppress(AttributeError):  # an older nox lacks some
            setattr(global_config, name, value)
    return real(manifest, global_config)


def _install() -> None:
    environments.adopt("nox")
    os.environ["NOX_SCRIPT_MODE"] = "none"  # or a noxfile's own dependencies would be installed
    _virtualenv.VirtualEnv.create = _create
    _virtualenv.VirtualEnv.bin_paths = property(lambda venv: environments.PATHS[::-1])
    around(sys.modules["nox.tasks"], "run_manifest")(_run)


if environments.in_charge("nox"):
    _install()
