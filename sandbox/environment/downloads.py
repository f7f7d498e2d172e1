"""Getting the wheels that a uv command needs through the download cache.

uv trusts what is in its cache, and files a wheel under the index that a lock file claims for it.
So set-up, which runs the project's code, can only read the cache. It says which names and versions
it needs, and a second container, which sees nothing of the project, gets those from the host's
indexes. Every step may fail: the command then downloads what it lacks, as it would with no cache.
"""

import re
from collections.abc import Callable
from pathlib import Path

from sandbox.environment.credentials.host_settings import LENT
from sandbox.environment.manifests import Manifests
from sandbox.environment.plan import Plan

Run = Callable[[str], tuple[int, str]]  # from a command to its exit code and output

CACHE = f"{LENT}/downloads"
_INSTALL = re.compile(
    r"((?:export \S+; )?uv (?:sync|pip install))((?: (?:'[^']*'|[^;&|'`$\n])*)?)(?:\|\| true)?"
)
_PIN = re.compile(r"^ \+ ([a-z0-9][a-z0-9-]*==\d[\w.!+]*)$", re.MULTILINE | re.ASCII)
_OWN_INDEX = re.compile(
    r"^[ \t]*(-[if]|--(extra-|default-|no-)?index|--find-links"
    r"|\[\[(tool\.uv\.)?index\]\]|((extra-)?index(-url)?|find-links) *=)",
    re.MULTILINE,
)
# The image is read-only, so uv stops once it has unpacked the wheels, and none of them can run.
_DOWNLOAD = f"uv pip install --cache-dir {CACHE} --no-deps --only-binary :all:"
_TRIES = 10
# Set-up's own cache gets a copy of the small files that point at wheels, and then links to the
# wheels' files. In that order, a wheel that another set-up adds meanwhile is whole or unknown.
_LINK = f"""
mkdir -p ~/.cache/uv; cd ~/.cache/uv
cp -rn {CACHE}/wheels-* . || true
cp -rns {CACHE}/archive-* .
"""


def can_cache(plan: Plan, copy: Path) -> bool:
    """Whether uv installs, and from the host's indexes only. Those must not learn private names."""
    installs = list(filter(_INSTALL.fullmatch, plan.commands))
    files, words = Manifests(copy), " ".join(installs).replace("'", " ").split()
    texts = [*words, *map(files.peek, {*plan.inputs, "pyproject.toml", "uv.toml"})]
    return bool(installs) and not any(map(_OWN_INDEX.search, texts))


def provide(command: str, set_up: Run, downloader: Run) -> None:
    """If the command is an install by uv, put its wheels in the set-up container's uv cache."""
    if not (install := _INSTALL.fullmatch(command)):
        return
    _, output = set_up(f"{install[1]} --dry-run{install[2]}")
    if pins := _PIN.findall(output):
        _download(pins, downloader)
        set_up(_LINK)


def _download(pins: list[str], downloader: Run) -> None:
    """One package without a wheel fails the whole request, so ask again without those uv names."""
    for _ in range(_TRIES):
        _, output = downloader(f"{_DOWNLOAD} {' '.join(pins)}")
        named = set(re.findall(r"[\w-]+", output)) if "No solution found" in output else set()
        rest = [pin for pin in pins if pin.partition("==")[0] not in named]
        if len(rest) in (0, len(pins)):
            return
        pins = rest
