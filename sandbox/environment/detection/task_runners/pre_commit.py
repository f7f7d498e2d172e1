"""The linters among pre-commit's hooks, at the versions that it pins."""

import re
import shlex
from collections.abc import Mapping, Sequence

from sandbox.environment.detection.task_runners.task import Task, install
from sandbox.environment.found import Found, derived
from sandbox.environment.manifests import Manifests, listed, strings, table

# mypy's hook is not among them: it sees none of the project's dependencies, and so other types.
_HOOKS = {
    "ruff": "ruff check",
    "ruff-check": "ruff check",
    "ruff-format": "ruff format",
    "flake8": "flake8",
}
# With one of these, a hook does not stand for its linter on the whole project.
_NARROWING = {"files", "exclude", "entry"}
_FILE = ".pre-commit-config.yaml"


def read(words: Sequence[str], files: Manifests, _: Mapping[str, str]) -> Task | None:
    settings = table(files.yaml(_FILE))
    scripts: list[Found] = []
    for repository in map(table, listed(settings.get("repos")) if "run" in words else ()):
        revision = str(repository.get("rev"))
        frozen = re.search(rf"{re.escape(revision)}\W*# frozen: (\S+)", files.peek(_FILE))
        release = re.fullmatch(r"v?(\d+(\.\d+)+)", frozen[1] if frozen else revision)
        for hook in map(table, listed(repository.get("hooks"))):
            name, entry = hook.get("id"), hook.get("entry")
            if hook.get("stages") == ["manual"]:
                continue
            if hook.get("pass_filenames") == "false" and isinstance(entry, Found):
                scripts.append(derived(f"{entry} {shlex.join(strings(hook.get('args')))}", entry))
            command = _HOOKS.get(str(name))
            if not (command and release) or _NARROWING & {*settings, *hook}:
                continue
            tool = f"{command.partition(' ')[0]}=={release[1]}"
            needs = [tool, *strings(hook.get("additional_dependencies"))]
            arguments = shlex.join(strings(hook.get("args")))
            scripts.append(derived(f"{install(needs, (), ())}\n{command} {arguments}", name))
    return Task(scripts, isolated=True, aside=True)
