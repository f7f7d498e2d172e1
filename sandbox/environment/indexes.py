"""Refusing a set-up that would not get a package index that the project uses.

The installer would look in its usual one, where a stranger's package may have the same name.
"""

import re
from pathlib import Path

from sandbox.environment.credentials.host_settings import host_settings
from sandbox.environment.credentials.logins import urls
from sandbox.environment.detection.recipe import UNKNOWN
from sandbox.environment.manifests import Manifests
from sandbox.environment.plan import Plan
from sandbox.errors import InputError
from sandbox.gateway.origins import Origin

_OTHERS = "Another index could give other packages of the same names."
# `npm ci` takes only what the lock file names.
_SETTINGS = {".npmrc": r"(npm|yarn) install", "uv.toml": r"\buv "}


def check_indexes(plan: Plan, workspace: Path, copy: Path) -> None:
    def lacking(text: str) -> set[Origin]:
        named = _origins(text)
        return named and named - _origins(host_settings(plan.commands).addresses)

    for index in plan.indexes if plan.commands else ():
        text = index.replace(UNKNOWN, "unknown")
        if lacking(text) or not _origins(text):
            raise InputError(
                f"{index.source} installs from a package index that the host's settings do not "
                f"name. {_OTHERS} Name it in the host's settings, or give your own `setup:`; "
                "`jevbox env` prints one to start from."
            )
    for name, install in _SETTINGS.items():
        if Manifests(copy).is_file(name) or not re.search(install, "\n".join(plan.commands)):
            continue
        lines = re.findall(r"(?m)^[^#;=\n]*(?:registry|url) *=.*", Manifests(workspace).peek(name))
        if unknown := lacking("\n".join(lines)):
            raise InputError(
                f"{name} names the package index {min(unknown).authority}, but set-up does not get "
                f"that file: it is hidden or ignored. {_OTHERS} Commit {name} without its "
                "credentials, or name the index in the host's own settings."
            )


def _origins(text: str) -> set[Origin]:
    return set(filter(None, map(Origin.of, urls(text))))
