"""tox's settings, in INI or TOML."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from sandbox.environment.detection.compose import service
from sandbox.environment.detection.recipe import UNKNOWN
from sandbox.environment.detection.task_runners.task import Task, export, install
from sandbox.environment.detection.words import options, values
from sandbox.environment.manifests import Manifests, listed, strings, table
from sandbox.environment.services import Service
from sandbox.shell.braces import expand_braces

_VALUED = ("-e", "-f", "-c", "-m", "-p", "--py", "--installpkg", "--workdir")
_CONDITION = re.compile(r"([\w,!.{}\s-]+?)\s*:\s+(.*)")
_PYTHON = re.compile(r"(?:py)?(3)\.?(\d+)")
_UNUSUAL = re.compile(
    r"latest|main|master|dev|nightly|min|oldest|lowest|pypy|doc|lint|mypy|\dt\b|-no(?!se)|without"
)
_CHECKS = re.compile(r"lint|mypy|flake8|ruff|pyright|style|typ(e|ing)|docs|bench|codspeed")
_PLACES = {
    **dict.fromkeys(("toxinidir", "tox_root"), "/workspace"),
    **dict.fromkeys(("envpython", "env_python"), "python"),
    **dict.fromkeys(("envbindir", "env_bin_dir"), "/opt/venv/bin"),
    **dict.fromkeys(("envtmpdir", "env_tmp_dir", "temp_dir"), "/tmp"),
    **dict.fromkeys(("envsitepackagesdir", "env_site_packages_dir"), "/workspace"),
    **{"/": "/", ":": ":"},
}


def read(words: Sequence[str], files: Manifests, variables: Mapping[str, str]) -> Task | None:
    name, listed_envs, sections = _settings(files)
    if not sections:
        return None
    own = words[: words.index("--")] if "--" in words else words
    asked, allowed = _asked(own, variables, listed_envs)
    env = _choose(asked, allowed, variables["python"])
    task = partial(_task, name, sections, files, variables, shlex.join(words[len(own) + 1 :]))
    chosen = task(env)
    for other in asked or allowed:
        is_variant = _factors(other) > _factors(env) and not _UNUSUAL.search(other)
        if is_variant and _only_adds_packages(fuller := task(other), chosen):
            chosen = fuller  # without them, the tests that need them would skip themselves
    return chosen


def _only_adds_packages(fuller: Task, plain: Task) -> bool:
    changed = [pair for pair in zip(fuller.scripts, plain.scripts, strict=True) if len({*pair}) > 1]
    return fuller.services == plain.services and all(
        more.startswith("pip install") and set(more.split()) > set(fewer.split())
        for more, fewer in changed
    )


def _task(
    name: str,
    sections: Mapping[str, Any],
    files: Manifests,
    variables: Mapping[str, str],
    arguments: str,
    env: str,
) -> Task:
    factors = _factors(env)
    title = next((t for t in sections if t and env in _names(t)), "")
    settings = sections.get("", {}) | sections.get(title, {})

    def lines(*keys: str) -> list[str]:
        value = next((settings[key] for key in keys if key in settings), "")
        return list(_lines(value, factors, sections, variables, arguments))

    def names(*keys: str) -> list[str]:
        return re.findall(r"[^,\s]+", " ".join(lines(*keys)))

    deps = [word for line in lines("deps") for word in _arguments(line)]
    pairs = (line.partition("=") for line in lines("setenv", "set_env"))
    scripts = {
        "env": export({key.strip(): value.strip() for key, _, value in pairs}),
        "install_command": "\n".join(lines("install_command")),  # for the indexes that it names
        "deps": install(deps, names("extras"), names("dependency_groups")),
        "commands_pre": "\n".join(lines("commands_pre")),
    }
    folder = "".join(f"cd {shlex.quote(each)}\n" for each in lines("changedir", "change_dir"))
    may_fail = "true" in "".join(lines("ignore_outcome")).lower()
    scripts["commands"] = folder + "\n".join(
        line.lstrip("-! ") + " || true" * (may_fail or line.startswith("-"))
        for line in lines("commands")
    )
    landmark = title or ("env_run_base" if name.endswith(".toml") else "[testenv]")
    found = [files.found(text, name, landmark, key) for key, text in scripts.items()]
    servers = (
        s for each in names("docker") for s in _services(each, name, sections, files, variables)
    )
    return Task(found, isolated=True, aside=bool(_CHECKS.search(env)), services=tuple(servers))


def _services(
    container: str,
    file: str,
    sections: Mapping[str, Any],
    files: Manifests,
    variables: Mapping[str, str],
) -> list[Service]:
    """What tox-docker would start."""
    settings = table(sections, title := f"docker:{container}")
    image, env, ports = (
        list(_lines(settings.get(key, ""), set(), sections, variables, ""))
        for key in ("image", "environment", "ports")
    )
    entry = {
        "image": files.found("".join(image), file, f"[{title}]"),
        "env": [re.sub(r"\s*=\s*", "=", line, count=1) for line in env],
        "ports": ports,
    }
    return service("localhost", entry)


def environments_for_checks(files: Manifests) -> list[str]:
    """Those that a bare `tox` runs."""
    return list(filter(_CHECKS.search, _settings(files)[1]))


def _settings(files: Manifests) -> tuple[str, list[str], dict[str, dict[str, Any]]]:
    """The file, its list of environments, and each one's section. The common one is named ``."""
    in_pyproject = table(files.toml("pyproject.toml"), "tool", "tox")
    legacy = str(in_pyproject.get("legacy_tox_ini", ""))
    for name, text in (("tox.ini", None), ("setup.cfg", None), ("pyproject.toml", legacy or " ")):
        ini = files.ini(name, text)
        if "testenv" in ini or any(title.startswith("testenv:") for title in ini):
            core = ini.get("tox") or ini.get("tox:tox", {})
            envs = _names(core.get("envlist") or core.get("env_list", ""))
            return name, envs, {re.sub(r"^testenv:?", "", t): keys for t, keys in ini.items()}
    name = "tox.toml" if files.is_file("tox.toml") else "pyproject.toml"
    toml = table(files.toml(name)) if name == "tox.toml" else in_pyproject
    sections = {"": table(toml, "env_run_base"), **table(toml, "env")}
    return name, strings(toml.get("env_list")), {t: table(s) for t, s in sections.items() if s}


def _asked(
    words: Sequence[str], variables: Mapping[str, str], listed_envs: list[str]
) -> tuple[list[str], list[str]]:
    """The environments that are named in full, and those that have each factor that is known."""
    found, _ = options(words, _VALUED)
    names = values(found, "-e") or re.findall(r"[^,]+", variables.get("TOXENV", ""))
    partly = values(found, "-f") + [name for name in names if UNKNOWN in name][:1]
    known = {factor for name in partly for factor in name.split("-") if UNKNOWN not in factor}
    fitting = [env for env in listed_envs if known <= _factors(env)]
    whole = [name for name in names if UNKNOWN not in name]
    is_apart = known and all(map(_UNUSUAL.search, fitting))  # as with `-f lint`
    return whole or (fitting[:1] if is_apart else []), fitting or listed_envs


def _choose(asked: list[str], listed_envs: list[str], python: str) -> str:
    """The newest usual environment for this Python. tox's plugins for CI choose in that way."""
    for env in asked:
        if not _UNUSUAL.search(env) or len(asked) == 1:
            return env
    found = _PYTHON.match(python)
    wanted = f"py3{found[2]}" if found else "py311"
    usual = [env for env in listed_envs if not _UNUSUAL.search(env)]
    matching = [env for env in usual if wanted in _factors(env)]
    for_any = [env for env in usual if re.search(r"\bpy\d*\b|^test|^unit|\bdj", env)]
    shortest = min((env.count("-") for env in matching or for_any), default=0)
    return next((e for e in (matching or for_any)[::-1] if e.count("-") == shortest), wanted)


def _factors(env: str) -> set[str]:
    factors = set(env.split("-"))
    return factors | {f"py3{found[2]}" for each in factors if (found := _PYTHON.fullmatch(each))}


def _names(text: str) -> list[str]:
    """Environments' names, with their braces and ranges spelt out."""
    text = re.sub(r"\{[^{}]*\}", lambda braces: re.sub(r"\s", "", braces[0]), text)
    text = re.sub(r"\{(\d+)-(\d+)\}", r"{\1..\2}", re.sub(r"\{([\w.]+)\}", r"\1", text))
    words = re.findall(r"(?:[^\s,{}]|\{[^{}]*\})+", text)[:100]
    return [name for word in words for name in expand_braces(word) or ()]


def _lines(
    value: Any,
    factors: set[str],
    sections: Mapping[str, Any],
    variables: Mapping[str, str],
    arguments: str,
) -> Iterator[str]:
    def substitute(found: re.Match[str]) -> str:
        match found[1].split(":", 2):
            case ["posargs", *default]:
                return arguments or ":".join(default)
            case ["env", name, *default]:
                return variables.get(name, default[0] if default else UNKNOWN)
        return _PLACES.get(found[1], UNKNOWN)

    def referred(found: re.Match[str]) -> str:
        return str(table(sections, re.sub(r"^testenv:?", "", found[1])).get(found[2], "")).strip()

    text = value if isinstance(value, str) else _as_ini(value)
    for _ in range(2):  # a reference may lead to another
        text = re.sub(r"(?m)^\{\[([^]]+)\](\w+)\}", referred, text[:20_000])
    for line in strings(re.sub(r"\\\n", " ", text)):
        if conditional := _CONDITION.fullmatch(line):
            choices = (name.split("-") for name in _names(conditional[1]))
            if not any(
                all((f.lstrip("!") in factors) != (f[:1] == "!") for f in c) for c in choices
            ):
                continue
            line = conditional[2]
        yield re.sub(r"(?<!\$)\{((?:[^{}]|\{[^{}]*\})*)\}", substitute, line)


def _as_ini(value: Any) -> str:
    """A TOML value, as the INI file would have it."""
    if isinstance(value, dict):
        return "\n".join(f"{key}={text}" for key, text in value.items() if isinstance(text, str))
    lines = []
    for entry in listed(value):
        if isinstance(entry, list):
            defaults = (listed(w.get("default") if isinstance(w, dict) else w) for w in entry)
            words = [str(word) for each in defaults for word in each]
            lines.append(" ".join(w if "{posargs" in w else shlex.quote(w) for w in words))
        elif isinstance(entry, str):
            lines.append(entry)
    return "\n".join(lines)


def _arguments(line: str) -> list[str]:
    """One line of `deps`, which is a requirement or one of pip's options."""
    line = line.replace("/workspace/", "")
    return line.split() if line.startswith("-") else [line]
