"""A base image made from Debian's packages, for a machine that reaches no image registry."""

import os
import re
import shutil
import subprocess
import tempfile
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from sandbox.errors import EngineError
from sandbox.runtime import engine
from sandbox.runtime.spec import Progress

_NOT_NEEDED = ("dev/*", "usr/share/doc/*", "usr/share/locale/*", "var/cache/apt/archives/*.deb")


def is_possible() -> bool:
    return os.getuid() == 0 and bool(shutil.which("debootstrap") or shutil.which("apt-get"))


def make_image(tag: str, suite: str, packages: Sequence[str], say: Progress) -> str:
    """Returns the engine's answer, which holds the cause if the import failed."""
    # /tmp is often mounted nodev or noexec, which debootstrap refuses.
    with tempfile.TemporaryDirectory(prefix="jevbox-base-", dir="/var/tmp") as folder:
        root, archive = f"{folder}/root", f"{folder}/root.tar"
        program = _debootstrap(Path(folder), say)
        options = ["--variant=minbase", f"--include={','.join(packages)}"]
        # In a mount namespace of its own, a killed debootstrap leaves no /proc mounted.
        _run(["unshare", "--mount", *program, *options, suite, root, *_mirror()], say)
        skipped = [f"--exclude=./{pattern}" for pattern in _NOT_NEEDED]
        _run(["tar", "--numeric-owner", *skipped, "-C", root, "-cf", archive, "."], say)
        say("Importing the base image")
        repository, _, version = tag.partition(":")
        with engine.session("import the base image") as api:
            return str(api.import_image(archive, repository=repository, tag=version))


def _debootstrap(folder: Path, say: Progress) -> list[str]:
    """The host's own, or else a copy unpacked in `folder`. Nothing is installed on the host."""
    if shutil.which("debootstrap"):
        return ["debootstrap"]
    say("Fetching debootstrap")
    (folder / "lists/partial").mkdir(parents=True)
    private = ["-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}"]
    _run(["apt-get", *private, "update"], say)
    _run(["env", "-C", str(folder), "apt-get", *private, "download", "debootstrap"], say)
    _run(["dpkg-deb", "-x", *map(str, folder.glob("debootstrap_*.deb")), str(folder)], say)
    scripts = f"DEBOOTSTRAP_DIR={folder}/usr/share/debootstrap"
    return ["env", scripts, f"{folder}/usr/sbin/debootstrap"]


def _mirror() -> list[str]:
    """The Debian mirror that the host's apt uses, if any. Otherwise debootstrap picks its own."""
    if not shutil.which("apt-get"):
        return []
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    found = subprocess.run(query, capture_output=True, text=True, check=False).stdout.split()
    return [uri for uri in found if uri.startswith(("http:", "https:", "file:"))][:1]


def _run(argv: list[str], say: Progress) -> None:
    last: deque[str] = deque(maxlen=10)
    with subprocess.Popen(
        argv,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        umask=0o022,
        env={**os.environ, "DPKG_FORCE": "unsafe-io"},  # no fsync: the folder is thrown away
    ) as process:
        for line in process.stdout or ():
            last.append(line)
            if re.match(r"I: (Retrieving Packages|\w+ (core|required|the base) )", line):
                say(line[3:].strip())
    if process.returncode:
        raise EngineError(f"`{' '.join(argv)}` failed:\n{''.join(last)}")
