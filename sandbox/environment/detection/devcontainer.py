"""A project's `devcontainer.json`, as a recipe with no tests of its own."""

import json
import re
import shlex

from sandbox.environment.detection.commands import Shell
from sandbox.environment.detection.recipe import Recipe
from sandbox.environment.manifests import Manifests, table

_FILES = (".devcontainer/devcontainer.json", ".devcontainer.json")
_COMMENTS_AND_COMMAS = re.compile(
    r'("(?:[^"\\]|\\.)*+")|//[^\n]*|/\*.{0,9999}?\*/|,(?=\s*+[]}])', re.S
)
_COMMANDS = ("onCreateCommand", "updateContentCommand", "postCreateCommand")


def shell_in(files: Manifests) -> Shell:
    """A shell as it is once the container is made. If there is no such file, a bare one."""
    shell = Shell(files, Recipe())
    name = next(filter(files.is_file, _FILES), "")
    text = files.peek(name)
    for _ in range(2):  # a comment may stand between a comma and the bracket after it
        text = _COMMENTS_AND_COMMAS.sub(lambda found: found[1] or "", text)
    try:
        settings = table(json.loads(text))
    except (ValueError, RecursionError):
        return shell
    shell.recipe.take_toolchain_of(files.found(str(settings.get("image")), name, '"image"'))
    for feature, options in table(settings, "features").items():
        image = f"{feature.partition(':')[0]}:{table(options).get('version')}"
        shell.recipe.take_toolchain_of(files.found(image, name, feature))
    for variable, value in table(settings, "containerEnv").items():
        if "${" not in str(value):
            shell.variables[variable] = files.found(str(value), name, f'"{variable}"')
    for key in _COMMANDS:
        for command in table(settings, key).values() or [settings.get(key, "")]:
            text = shlex.join(map(str, command)) if isinstance(command, list) else str(command)
            shell.child().follow(files.found(text, name, key))
    return shell
