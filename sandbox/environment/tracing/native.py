"""Tracing the files that cargo and make would execute or obey during set-up."""

import posixpath
import re

from sandbox.environment.manifests import table
from sandbox.environment.tracing.names import join
from sandbox.environment.tracing.state import TraceState

_MAKE_RULE = re.compile(r"(?m)^([^\s#:=][^:=\n]*)::?(?!=)(.*(?:\n(?:\t.*|(?=\n)))*)")


def follow_crates(trace: TraceState, folder: str, builds: bool) -> None:
    for path in trace.matching(folder, "*Cargo.toml") + trace.matching(folder, "*Cargo.lock"):
        if re.search(r"(^|/)(fixtures|testdata)/", path):
            continue
        trace.note(path, "cargo obeys this file during set-up.")
        if builds and path.endswith(".toml"):
            crate, manifest = posixpath.dirname(path), trace.files.toml(path)
            script = join(crate, str(table(manifest, "package").get("build", "build.rs")))
            trace.note(script, "Set-up runs this build script.")
            for module in re.findall(r"\bmod (\w+);", trace.files.peek(script)):
                for part in trace.matching(posixpath.dirname(script), f"{module}*.rs"):
                    trace.note(part, f"It is part of the build script {script}.")
            if table(manifest, "lib").get("proc-macro"):
                for source in trace.matching(crate, "src/*.rs"):
                    trace.note(source, "The compiler runs this macro during set-up.")


def follow_makefile(trace: TraceState, path: str, goals: set[str]) -> None:
    """Follow the rules that the goals and the default goal lead to."""
    text = trace.files.peek(path).replace("\\\n", " ")
    rules = [(set(names.split()), body) for names, body in _MAKE_RULE.findall(text)]
    first = next((names for names, _ in rules if not min(names).startswith(".")), set())
    wanted, reached = goals & {name for names, _ in rules for name in names} or first, ""
    if not text or not trace.first("make", path, *sorted(wanted)):
        return
    trace.note(path, "Set-up runs make with this file.")
    while reached != (now := "\n".join(body for names, body in rules if names & wanted)):
        reached, wanted = now, wanted | set(now.split())
    outside_rules = _MAKE_RULE.sub("", text)
    trace.follow.commands(f"{outside_rules}\n{reached}", path, posixpath.dirname(path) or ".")
