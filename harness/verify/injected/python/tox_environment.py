"""Making every tox 4 environment use the installed Python environment."""

from __future__ import annotations

import os
import sys
import sysconfig
from importlib import import_module
from pathlib import Path
from typing import Any

from . import environments


class _Existing:
    def create_python_env(self) -> None: ...

    def _install(self, *_: object, **__: object) -> None: ...

    def _setup_pkg(self) -> None: ...

    def prepend_env_var_path(self) -> list[Path]:
        return [Path(path) for path in environments.PATHS]

    def env_bin_dir(self) -> Path:
        return Path(environments.BIN)

    def env_python(self) -> Path:
        return Path(sys.executable)

    def env_site_package_dir(self) -> Path:
        return Path(sysconfig.get_path("purelib"))


def _install() -> None:
    environments.adopt("tox")
    os.environ.update(TOX_WORK_DIR="/tmp/.tox", TOX_SKIP_MISSING_INTERPRETERS="true")
    usual = import_module("tox.tox_env.python.virtual_env.runner").VirtualEnvRunner
    runner = type(usual)(usual.__name__, (_Existing, usual), {})
    register: Any = import_module("tox.tox_env.register").ToxEnvRegister
    register.runner = lambda self, name: runner  # also in place of a plugin's, such as uv's
    vars(import_module("tox.provision"))["_get_missing"] = lambda requires: []


if environments.in_charge("tox"):
    _install()
