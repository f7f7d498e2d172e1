"""Tracing the files that an npm install would execute or obey."""

import posixpath
import re

from sandbox.environment.manifests import Manifests, table
from sandbox.environment.tracing.names import ANY, WORD, for_installers, join, leaves
from sandbox.environment.tracing.state import TraceState

_NPM_HOOKS = re.compile(r"(pre|post)?(install|prepare|dependencies)|prepublish")
_JS_IMPORT = re.compile(r"""(?:require\s*\(|import\s*\(?|from)\s*["'`](\.[^"'`\n]*)""")
_JS_COMPUTED = re.compile(r"""\b(?:require|import)\s*\((?!\s*(?:"[^"]*"|'[^']*')\s*\))(.{1,300})""")
_JS_STARTS = re.compile(r"\b(?:exec(?:File)?|spawn|fork)(?:Sync)?\(([^;]{1,300})")
_JS_STRING = re.compile(r"""(["'`])(.{1,300}?)\1""")
_JS_ENDINGS = ("", ".js", ".cjs", ".mjs", ".ts", ".json", "/index.js")


def follow_package(trace: TraceState, folder: str, words: set[str]) -> None:
    path = join(folder, "package.json")
    files = Manifests(trace.tree)
    package = for_installers(table(files.json(path)))
    scripts = {name: str(text) for name, text in table(package, "scripts").items()}
    run = {
        name: text
        for name, text in scripts.items()
        if _NPM_HOOKS.fullmatch(name) or {name, re.sub("^(pre|post)", "", name)} & words
    }
    if not (package or files.malformed) or not trace.first("node", path, *run):
        return
    reason = "It tells set-up what to install, and which scripts to run."
    trace.note(path, reason, None if files.malformed else {**package, "scripts": run})
    for text in run.values():
        trace.follow.commands(text, path, folder)
        follow_package(trace, folder, words | set(WORD.findall(text)))
        for module in re.findall(r"\bnode\s+([\w./-]+)", text):
            for ending in _JS_ENDINGS:
                trace.follow.file(join(folder, module + ending), f"{path} runs it during set-up.")
    for keys, value in leaves(package):
        if keys[0] == "workspaces":
            for member in trace.matching(folder, f"{value}/package.json"):
                trace.follow.tools({"npm"}, set(), posixpath.dirname(member))
        elif keys[0].lower().endswith("dependencies") and re.match(r"file:|link:|\.", value):
            local = join(folder, re.sub("^(file|link):", "", value))
            trace.note(local, f"{path} has set-up install it.")
            trace.follow.tools({"npm"}, set(), local)


def follow_imports(trace: TraceState, script: str) -> None:
    if re.search(r"(^|/)\.yarn/releases/", script):  # yarn itself, whose settings are followed
        return
    text, folder = trace.files.peek(script), posixpath.dirname(script) or "."
    modules = _JS_IMPORT.findall(text)
    for argument in _JS_COMPUTED.findall(text):
        parts = _strings(argument)
        if re.match(r"""[\w.]+\(__dirname(, *(['"])[^'"]*\2)+\)\)""", argument):
            modules.append("/".join(parts))
        elif not any(part.endswith(".json") for part in parts):
            start = parts[0].partition(ANY)[0] if parts and parts[0].startswith(".") else ""
            reason = f"Set-up runs {script}, which loads a module that may be this one."
            for ending in (".js", ".cjs", ".mjs", ".ts"):
                trace.suspect(folder, f"{start}{ANY}{ending}", reason)
    for module in modules:
        for ending in _JS_ENDINGS:
            trace.follow.file(join(folder, module + ending), f"{script} loads it during set-up.")
    for arguments in _JS_STARTS.findall(text) if "child_process" in text else ():
        trace.follow.commands(" ".join(_strings(arguments)) or f"sh {ANY}", script, folder)


def _strings(code: str) -> list[str]:
    return [re.sub(r"\$\{.*?\}", ANY, text) for _, text in _JS_STRING.findall(code)]
