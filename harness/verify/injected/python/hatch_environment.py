"""Making hatch use the installed Python environment in place of its virtual environments."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

from . import environments


def _exists(environment: Any) -> bool:
    wanted = str(environment.config.get("python", "")).replace(".", "")
    ours = environments.VERSION.replace(".", "")
    return environments.offer(wanted in ("", "3", ours, f"py{ours}", f"python{ours}"))


def _refuse(environment: Any) -> None:
    raise OSError(f"only Python {environments.VERSION} is installed")


def _nothing(*_: object, **__: object) -> None: ...


def _install() -> None:
    environments.adopt("hatch")
    methods: dict[str, Callable[..., object]] = {
        "exists": _exists,
        "check_compatibility": _refuse,  # asked only of one that does not exist
        "safe_activation": lambda environment: environment.get_env_vars(),
    }
    for name, method in methods.items():
        setattr(import_module("hatch.env.virtual").VirtualEnvironment, name, method)
    application = import_module("hatch.cli.application").Application
    application.prepare_environment = application.ensure_plugin_dependencies = _nothing
    import_module("hatch.project.core").Project.prepare_environment = _nothing
    # A plugin that adds environments may be missing, or ask the network what they should hold.
    config = import_module("hatch.project.config").ProjectConfig
    named = config.env_collectors
    config.env_collectors = property(
        lambda self: {k: v for k, v in named.__get__(self).items() if k in ("default", "custom")}
    )


if environments.in_charge("hatch"):
    _install()
