"""Finding a profile by its name or path, and reading it."""

import os
from pathlib import Path

from platformdirs import user_config_path

from harness.profiles.schema import Profile
from sandbox.document import Document
from sandbox.errors import InputError
from sandbox.wording import advice

_BUNDLED = Path(__file__).with_name("bundled")


def load_profile(name_or_file: str, folder: Path = Path()) -> Profile:
    """Read a profile. Only a path is relative to `folder`: a repository cannot supply a name."""
    if "/" in name_or_file or name_or_file.endswith((".yaml", ".yml")):
        path = folder / os.path.expanduser(name_or_file)  # noqa: PTH111 (the other one may raise)
    elif name_or_file in (named := _named()):
        path = named[name_or_file]
    else:
        raise InputError(
            f"There is no agent called {name_or_file[:100]!r}{advice(name_or_file, sorted(named))} "
            f"To add one, give its profile's path, or put the profile in {_user_folder()}."
        )
    document = Document.load(path)
    if isinstance(document.data, dict):
        if "source" in document.data:
            raise document.error(["source"], "unknown key `source`.")
        source = None if path.parent == _BUNDLED else str(document.path)
        document.data = {"name": path.stem, "source": source} | document.data
    return document.validate(Profile)


def _named() -> dict[str, Path]:
    """The user's own profile replaces a bundled one of the same name."""
    folders = [folder for folder in (_BUNDLED, _user_folder()) if folder.is_absolute()]
    return {path.stem: path for folder in folders for path in folder.glob("*.yaml")}


def _user_folder() -> Path:
    return user_config_path("jevbox") / "agents"
