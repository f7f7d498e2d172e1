"""What cargo and make would execute or obey."""

from __future__ import annotations

import posixpath
import re
from typing import TYPE_CHECKING

from sandbox.environment.manifests import table
from sandbox.environment.tracing.names import join

if TYPE_CHECKING:
    from sandbox.environment.tracing.tracer import Tracer

_MAKE_RULE = re.compile(r"(?m)^([^\s#:=][^:=\n]*)::?(?!=)(.*(?:\n(?:\t.*|(?=\n)))*)")


def follow_crates(tracer: Tracer, folder: str, builds: bool) -> None:
    for path in tracer.matching(folder, "*Cargo.toml") + tracer.matching(folder, "*Cargo.lock"):
        if re.search(r"(^|/)(fixtures|testdata)/", path):
            continue
        tracer.note(path, "cargo obeys this file during set-up.")
        if builds and path.endswith(".toml"):
            crate, manifest = posixpath.dirname(path), tracer.files.toml(path)
            script = join(crate, str(table(manifest, "package").get("build", "build.rs")))
            tracer.note(script, "Set-up runs this build script.")
            for module in re.findall(r"\bmod (\w+);", tracer.files.peek(script)):
                for part in tracer.matching(posixpath.dirname(script), f"{module}*.rs"):
                    tracer.note(part, f"It is part of the build script {script}.")
            if table(manifest, "lib").get("proc-macro"):
                for source in tracer.matching(crate, "src/*.rs"):
                    tracer.note(source, "The compiler runs this macro during set-up.")


def follow_makefile(tracer: Tracer, path: str, goals: set[str]) -> None:
    """Follow the rules that the goals and the default goal lead to."""
    text = tracer.files.peek(path).replace("\\\n", " ")
    rules = [(set(names.split()), body) for names, body in _MAKE_RULE.findall(text)]
    first = next((names for names, _ in rules if not min(names).startswith(".")), set())
    wanted, reached = goals & {name for names, _ in rules for name in names} or first, ""
    if not text or not tracer.first("make", path, *sorted(wanted)):
        return
    tracer.note(path, "Set-up runs make with this file.")
    while reached != (now := "\n".join(body for names, body in rules if names & wanted)):
        reached, wanted = now, wanted | set(now.split())
    outside_rules = _MAKE_RULE.sub("", text)
    tracer.commands(f"{outside_rules}\n{reached}", path, posixpath.dirname(path) or ".")
