"""Translating Poetry's tables of dependencies into pip's requirements."""

import re
from typing import Any

from sandbox.environment.manifests import strings, table

_BOUND = re.compile(r"([<>=!~^]*)\s*(\d[\w.*!+-]*)")


def poetry_requirements(dependencies: dict[str, Any]) -> list[str]:
    requirements = []
    for name, value in dependencies.items():
        # A list gives a version for each Python or platform.
        for choice in value if isinstance(value, list) else [value]:
            details = {"version": choice} if isinstance(choice, str) else table(choice)
            if name != "python" and not details.get("optional"):
                requirements.append(_requirement(name, details))
    return requirements


def _requirement(name: str, details: dict[str, Any]) -> str:
    if "path" in details:
        name, source = f"./{details['path']}", ""
    elif url := direct_url(details):
        source = f" @ {url}"
    else:
        version = str(details.get("version", "*"))
        # pip has no "or" between versions, so alternatives are left free.
        source = "" if "|" in version else ",".join(map("".join, _bounds(version)))
    extras, marker = ",".join(strings(details.get("extras"))), poetry_marker(details)
    return name + (f"[{extras}]" if extras else "") + source + (f" ; {marker}" if marker else "")


def direct_url(details: dict[str, Any]) -> str:
    """The URL of a dependency's repository or archive, if it has one. uv has the same keys."""
    url = str(details.get("url", ""))
    if "git" in details:
        ref = details.get("rev") or details.get("tag") or details.get("branch")
        url = f"git+{str(details['git']).removeprefix('git+')}" + (f"@{ref}" if ref else "")
    part = details.get("subdirectory")
    return f"{url}#subdirectory={part}" if url and part else url


def poetry_marker(details: dict[str, Any]) -> str:
    conditions = strings(details.get("markers"))
    if "platform" in details:
        conditions.append(f'sys_platform == "{details["platform"]}"')
    choices = map(_bounds, str(details.get("python", "")).split("|"))
    if pythons := [" and ".join(map(_python_marker, bounds)) for bounds in choices if bounds]:
        conditions.append(" or ".join(pythons))
    return " and ".join(f"({condition})" for condition in conditions)


def _python_marker(bound: tuple[str, str]) -> str:
    operator, version = bound
    variable = "python_full_version" if version.count(".") > 1 else "python_version"
    return f'{variable} {operator} "{version}"'


def _bounds(constraint: str) -> list[tuple[str, str]]:
    """Each operator and version, with carets, tildes and bare versions spelt out."""
    bounds = []
    for operator, version in _BOUND.findall(constraint):
        if operator in ("^", "~"):
            bounds += [(">=", version), ("<", _ceiling(operator, version))]
        else:
            bounds.append(("==" if operator in ("", "=") else operator, version))
    return bounds


def _ceiling(operator: str, version: str) -> str:
    """A caret keeps the first number that is not zero, and a tilde keeps the first two."""
    release = re.split(r"[^\d.]", version)[0]
    numbers = [int(part) for part in re.findall(r"\d{1,9}", release)]
    last = len(numbers) - 1
    kept = next((i for i, n in enumerate(numbers) if n), last) if operator == "^" else min(1, last)
    return ".".join(map(str, [*numbers[:kept], numbers[kept] + 1]))
