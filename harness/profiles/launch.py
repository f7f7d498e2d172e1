"""The mounts and the command line that start a profile's agent."""

import json
import shutil
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.profiles import user_files
from harness.profiles.schema import PORTS, FileContent, Profile
from harness.profiles.state import copy_state, has_conversation, state_folder
from sandbox.environment import agents
from sandbox.errors import InputError
from sandbox.runtime import Mount
from sandbox.workspace.folder import remove_tree, storing

__all__ = ["Launch", "command", "copy_state", "has_conversation", "mounts"]

ROOT = "/opt/jevbox"
MAX_TYPED_PROMPT = 1 << 20  # bytes; the kernel allows 2 MB for all of a program's arguments
_LONGEST_ARGUMENT = 100_000  # and 128 KB for each
_PROMPT_FILE = "/tmp/jevbox-prompt.md"
_INJECTED = Path(__file__).with_name("injected")
_URLS = {f"{{{name}_url}}": f"http://127.0.0.2:{PORTS[name]}" for name in ("anthropic", "openai")}


class Launch(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    stdin: bytes


def mounts(
    profile: Profile,
    folder: Path,
    *,
    home: Path,
    run_id: str,
    progress: Callable[[str], None],
    cancelled: threading.Event,
) -> list[Mount]:
    """Install the agent if need be, and write its settings in `folder`, which is the run's own."""
    found = []
    if install := profile.install:
        recipe = agents.Recipe(profile.name, install.python, install.packages, install.commands)
        found.append(Mount(agents.install(recipe, home, run_id, progress, cancelled), agents.PLACE))
    written = folder / "profile"
    root = written / "root"
    with storing(folder):
        remove_tree(str(written))
        shutil.copytree(_INJECTED, root, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("agent", "state", "settings", "home"):  # a read-only mount needs its points
            (root / name).mkdir()
        if profile.user_files:
            user_files.copy(profile.user_files, root / "home", progress)
        _write(root / "home", profile.home)
        sources = {}
        for number, target in enumerate(profile.settings | profile.links):
            sources[target] = written / str(number)
            _write(sources[target], profile.settings.get(target, {}))
            found.append(Mount(sources[target], target))
        for path in written.rglob("*"):  # the sandbox's user may be another than ours
            runs = path.is_dir() or path.parent == root or path.stat().st_mode & 0o100
            path.chmod(0o755 if runs else 0o644)
        for target, links in profile.links.items():  # last, so that the host follows none
            for name, pointed in links.items():
                (sources[target] / name).symlink_to(pointed)
        return [Mount(root, ROOT), Mount(state_folder(folder), f"{ROOT}/state", True), *found]


def command(
    profile: Profile,
    *,
    prompt: str | None,
    interactive: bool,
    continuing: bool,
    model: str | None,
    args: Sequence[str],
) -> Launch:
    """The prompt goes to standard input, unless the command line has a place for it."""
    lines = profile.commands
    line = lines.interactive if interactive else lines.unattended
    if line is None:
        raise InputError(f"{profile.name} has no interactive command. Give it a prompt.")
    if continuing:
        line = (lines.continue_interactive if interactive else lines.continue_unattended) or line
    if model and not lines.model:
        raise InputError(f"{profile.name} cannot be given a model: it has no `commands.model`.")
    text = (prompt or "").replace("\0", "\ufffd").encode(errors="replace")
    as_argument = "{prompt}" in line
    if text and interactive and not as_argument:
        raise InputError(
            f"{profile.name} takes no prompt when it is interactive. Type it in the interface."
        )
    argument, pieces = _as_argument(text) if text and as_argument else ([], [])
    options = [word.replace("{model}", model) for word in lines.model] if model else []
    fillings = {"{options}": [*options, *args], "{prompt}": argument}
    if "{options}" not in line:
        line = (*line, "{options}")
    words = [new for word in line for new in fillings.get(word, [_with_urls(word)])]
    return Launch(
        [f"{ROOT}/launch", *profile.state, "--", str(len(pieces)), *pieces, *words],
        {name: _with_urls(value) for name, value in profile.env.items()},
        b"" if as_argument else text,
    )


def _as_argument(prompt: bytes) -> tuple[list[str], list[str]]:
    """The argument, and for a prompt too long to be one, the pieces of a file that it names."""
    text = prompt.decode()
    if len(prompt) <= _LONGEST_ARGUMENT:
        # Even after `--`, a lone word can be taken for a subcommand, and `-` for standard input.
        return [text if " " in text else f"{text} "], []
    if len(prompt) > MAX_TYPED_PROMPT:
        raise InputError(
            f"The prompt is larger than {MAX_TYPED_PROMPT >> 20} MB, which is the limit for a "
            "command line. Put it in a file in the project, and name that file in the prompt."
        )
    step = _LONGEST_ARGUMENT // 4
    pieces = [text[start : start + step] for start in range(0, len(text), step)]
    return [f"Your task is in {_PROMPT_FILE}. Read all of that file, and do what it says."], pieces


def _write(folder: Path, files: Mapping[str, FileContent]) -> None:
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content, indent=2)
        (folder / name).write_text(_with_urls(text), encoding="utf-8")
        (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)


def _with_urls(text: str) -> str:
    for placeholder, url in _URLS.items():
        text = text.replace(placeholder, url)
    return text
