"""Copying the user's own instructions and skills for an agent, without their credentials."""

import os
import re
import stat
from collections.abc import Callable
from pathlib import Path

from harness.profiles.schema import UserFiles
from sandbox.policy import Policy
from sandbox.wording import some

MAX_BYTES = 20 << 20
MAX_ENTRIES = 2000
_SKIPPED = {".git", "node_modules", "__pycache__", ".venv", ".system"}  # Codex fills the last
# The agents' own logins and settings. Settings can hold a key in any form.
_SETTINGS = re.compile(r"(auth|settings(\.local)?|\.claude)\.json.*|(.*\.)?config\.toml")


def copy(wanted: UserFiles, home: Path, progress: Callable[[str], None]) -> None:
    """Copy the files into `home`, which stands for the sandbox's, and say what is left out."""
    chosen = os.environ.get(wanted.variable or "")
    folder = Path(chosen).expanduser() if chosen else Path.home() / wanted.folder
    copier = _Copier(_real(folder), home / wanted.folder)
    for name in wanted.names:
        if os.path.lexists(folder / name):
            copier.copy(Path(name), copier.folder / name, copier.folder / name, ())
    for why, names in copier.left_out.items():
        progress(f"Not copied from {folder}, {why}: {some(names)}")


class _Copier:
    def __init__(self, folder: Path, target: Path) -> None:
        self.folder, self.target = folder, target
        self.bytes_left, self.entries_left = MAX_BYTES, MAX_ENTRIES
        self.left_out: dict[str, list[str]] = {}

    def copy(self, name: Path, path: Path, root: Path, above: tuple[Path, ...]) -> None:
        """`root` is the skill or file that `name` is part of, and `above` the folders it is in."""
        self.entries_left -= 1
        real, is_top = _real(path), len(above) <= 1
        if not self._may_follow(name, real, root, is_top):
            self._leave(name, "as it links to something else")
            return
        try:
            mode = real.stat().st_mode
            if _may_hold_credentials(name) or _may_hold_credentials(real):
                self._leave(name, "as it may hold a secret")
            elif stat.S_ISDIR(mode) and real not in above:
                self._copy_folder(name, real, real if is_top else root, (*above, real))
            elif stat.S_ISREG(mode):
                self._copy_file(name, real, mode)
        except OSError:
            if (self.target / name).exists():  # the fault is in writing
                raise
            self._leave(name, "as it cannot be read")

    def _copy_folder(self, name: Path, real: Path, root: Path, above: tuple[Path, ...]) -> None:
        for child in sorted(real.iterdir()):
            if child.name in _SKIPPED:
                continue
            if self.entries_left <= 0:
                self._leave(name, f"past the limit of {MAX_ENTRIES:,} files")
                return
            self.copy(name / child.name, child, root, above)

    def _may_follow(self, name: Path, real: Path, root: Path, is_top: bool) -> bool:
        """The user makes the links at the top. Those inside a skill may be its author's."""
        if real.is_relative_to(root):
            return True
        if self.folder.is_relative_to(real) or real.parent == self.folder:
            return real.suffix == ".md"
        return is_top or real.parts[-2:] == name.parts[-2:]  # as in a tree of dotfiles

    def _copy_file(self, name: Path, real: Path, mode: int) -> None:
        from sandbox.secrets import holds_secret  # slow to import

        if real.stat().st_size > self.bytes_left:
            return self._leave(name, f"past the limit of {MAX_BYTES >> 20} MB")
        with real.open("rb") as file:
            data = file.read(real.stat().st_size)  # which is 0 for the kernel's files in /proc
        # By its last name alone, or a skill called `testing` would pass for test data.
        if any(holds_secret(each, data) for each in {name.name, real.name}):
            return self._leave(name, "as it may hold a secret")
        self.bytes_left -= len(data)
        (copied := self.target / name).parent.mkdir(parents=True, exist_ok=True)
        copied.write_bytes(data)
        return copied.chmod(mode & 0o100 | 0o600)

    def _leave(self, name: Path, why: str) -> None:
        self.left_out.setdefault(why, []).append(str(name))


def _may_hold_credentials(path: Path) -> bool:
    hiding = Policy.default().paths.hiding(str(path).lstrip("/"), tracked=False)
    return bool(hiding or _SETTINGS.fullmatch(path.name))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike `resolve`, it does not raise on a loop
