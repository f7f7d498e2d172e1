"""The wrapper of `cargo`. It builds the tests, then has cargo start each through `libtest`."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress

from ..shim import deactivate, real
from .child import Ending, Output, capture, hand_over, say, tee
from .journal import SECONDS, SELECTED, SELECTING, SETTINGS, WORKSPACE, Journal, relative
from .libtest import IN_LIBTEST
from .options import adding, grouped, has, value, without

_BUILD_FAILED = re.compile(r"^error: (could not compile|failed to run custom build command)", re.M)
_ENVIRONMENT = re.compile(
    r"^error.*(is not supported by the following package|requires rustc|no matching package named"
    r"|failed to download|failed to get `|failed to load source|linker `.*` not found"
    r"|no such command).*(\n.*){0,5}",
    re.M,
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_NEXTEST_FAILED, _NEXTEST_FOUND_NONE = 100, 4
# nextest starts a process for each test, and would take `exit(0)` in that test for a pass.
_FOR_NEXTEST = """#!/bin/sh
unset {variable}
case " $* " in *" --list "*) exec "$@" ;; esac
grep -qF '{mark}' "$1" || exec "$@"
: >"$0.$$"
"$@" --logfile "$0.$$" || exit
[ -s "$0.$$" ] || {{ echo '{early}' >&2; exit 1; }}
"""


def main(cargo: list[str], arguments: list[str]) -> int:
    groups = grouped(arguments, ("--color", "--config", "-Z"))
    subcommand = [group[0] for group in groups if not group[0].startswith(("-", "+"))][:2]
    if subcommand[:1] == ["clippy"]:
        from .linters import lint

        _freshen()
        # Otherwise it is chance which targets are checked before the first failure stops cargo.
        if "--keep-going" in capture([*cargo, "check", "--help"]).stdout:
            arguments = adding(without(arguments, flags=["--keep-going"]), "--keep-going")
        return lint("clippy", cargo, arguments)
    nextest = subcommand in (["nextest", "run"], ["nextest", "r"])
    testing = nextest or subcommand[:1] in (["test"], ["t"])
    if not testing or has(arguments, "--no-run", "--help", "-h") or "--list" in arguments:
        hand_over([*cargo, *arguments])
    deactivate()
    if SELECTING and not any(map(_could_be_nextests if nextest else _could_be_cargos, SELECTED)):
        return 0
    _freshen()
    run = _Run(cargo, arguments)
    return run.nextest() if nextest else run.test()


def _could_be_cargos(test: str) -> bool:
    return test.partition("::")[0].endswith(".rs") or _is_package(test)


def _could_be_nextests(test: str) -> bool:
    return bool(re.match(r"[\w-]+::", test)) or _is_package(test)


def _is_package(folder: str) -> bool:
    return folder == "." or os.path.isfile(f"{WORKSPACE}/{folder}/Cargo.toml")


def _freshen() -> None:
    """Cargo trusts mtimes. One that differs from its ctime may have been set back."""
    for path in SETTINGS["rust_inputs"]:
        with suppress(OSError):
            found = os.lstat(f"{WORKSPACE}/{path}")
            if found.st_mtime_ns != found.st_ctime_ns:
                os.utime(f"{WORKSPACE}/{path}", follow_symlinks=False)


class _Run:
    def __init__(self, cargo: list[str], arguments: list[str]) -> None:
        self.command = [*cargo, *arguments]
        self.journal = Journal.start("cargo")
        cargo = [*cargo, *(word for word in arguments[:1] if word.startswith("+"))]
        host = re.search(r"^host: (\S+)", capture([*cargo, "-vV"]).stdout, re.M)
        target = value(arguments, "--target") or os.environ.get("CARGO_BUILD_TARGET")
        triple = re.sub(r"\W", "_", target or (host[1] if host else "")).upper()
        # The variable outranks any `.cargo/config.toml`, which a patch could add.
        self.runner = f"CARGO_TARGET_{triple}_RUNNER"
        locate = [*cargo, "locate-project", "--workspace", "--message-format=plain"]
        if manifest := value(arguments, "--manifest-path"):
            locate.append(f"--manifest-path={manifest}")
        self.root = os.path.dirname(capture(locate).stdout.strip()) or os.getcwd()

    def test(self) -> int:
        targets = {}
        if not has(self.command, "--doc"):
            build = without(self.command, "--message-format")
            built = capture(adding(build, "--no-run", "--message-format=json-render-diagnostics"))
            if built.code:
                say(built.stderr, 2)
                return self._close(built, relative(self.root))
            targets = _test_executables(built.stdout)
        env = {name: os.environ.get(name) for name in (self.runner, "RUSTDOC")}
        job = {"env": env, "root": self.root, "runner": (env[self.runner] or "").split()}
        rustdoc = real(env["RUSTDOC"] or "rustdoc")
        os.environ[self.runner] = self.journal.delegate("libtest", targets=targets, **job)
        os.environ["RUSTDOC"] = self.journal.delegate("rustdoc", rustdoc=rustdoc, **job)
        done = tee(adding(without(self.command, flags=["--no-fail-fast"]), "--no-fail-fast"))
        return self._close(done, relative(self.root))

    def nextest(self) -> int:
        config = self.journal.attach(
            "toml",
            "[profile.default]\nfail-fast = false\n"
            f'slow-timeout = {{ period = "{SECONDS * 1000:.0f}ms", terminate-after = 1 }}\n'
            f'junit = {{ path = "{self.journal.path}.xml" }}\n',
        )
        command = without(self.command, "--max-fail", flags=["--fail-fast", "--no-fail-fast"])
        options = ["--no-fail-fast", f"--tool-config-file=jevbox:{config}"]
        if SELECTING and not any(map(_is_package, SELECTED)):
            options += _filters()
        runner = _FOR_NEXTEST.format(variable=self.runner, mark=IN_LIBTEST, early=Ending(0))
        os.environ[self.runner] = self.journal.attach("sh", runner)
        done = tee(adding(command, *options))
        if SELECTING and done.code == _NEXTEST_FOUND_NONE:
            return self.journal.close(0)
        if done.code in (0, _NEXTEST_FAILED) and not os.path.exists(f"{self.journal.path}.xml"):
            self.journal.write(
                problem="nextest wrote no report. Its settings name a JUnit file of their own."
            )
        elif done.code == _NEXTEST_FAILED:
            self.journal.write(end=True, withheld=done.code)
            return 0
        return self._close(done, ".")  # nextest's ids hold no path

    def _close(self, done: Output, scope: str) -> int:
        """Cargo runs no test unless every target builds, so an error is the whole workspace's."""
        text = _COLOUR.sub("", done.stderr)
        if done.code and (lack := _ENVIRONMENT.search(text)):
            self.journal.write(broken=f"cargo cannot build the tests here: {lack[0].strip()}")
        elif done.code and _BUILD_FAILED.search(text):
            blocks = re.split(r"^(?=error|warning|\s+Compiling )", text, flags=re.M)
            trace = "".join(dict.fromkeys(b for b in blocks if b.startswith("error")))
            places = [relative(self.root, p) for p in re.findall(r"--> (\S+:\d+)", trace)]
            self.journal.case(scope, "error", trace.partition("\n")[0], trace, places)
        return self.journal.close(done.code)


def _test_executables(messages: str) -> dict[str, str]:
    """Each one's source file. A procedural macro may print among cargo's messages."""
    found = {}
    for line in messages.split("\n"):
        with suppress(ValueError, KeyError, TypeError):
            artifact = json.loads(line)
            if artifact["executable"] and artifact["profile"]["test"]:
                source = artifact["target"]["src_path"]
                found[os.path.realpath(artifact["executable"])] = relative(source)
    return found


def _filters() -> list[str]:
    """An id is a binary's, of one or two words, then a test's name."""
    ids = (test.split("::") for test in SELECTED if _could_be_nextests(test))
    names = {"::".join(words[start:]) for words in ids for start in (1, 2)}
    plain = (re.sub(r"[\\),/]", r"\\\g<0>", name) for name in sorted(names) if name)
    return [f"-Etest(={name})" for name in plain]
