"""The keys of a profile file."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from sandbox.document import Strict

PORTS = {"judge": 61000, "anthropic": 61001, "openai": 61002}
_PLAIN = r"(?!\.\.?(/|$))[\w.@+-]+"  # one name in a path


def _matching(pattern: str, wanted: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"should be {wanted}")
        return text

    return AfterValidator(check)


Name = Annotated[str, _matching(r"\w[\w.-]{0,63}", "a short name of letters, digits and dashes")]
Variable = Annotated[str, _matching(r"[A-Za-z_]\w*", "the name of a variable")]
Word = Annotated[str, _matching(r"[^\0]*", "text with no NUL")]
FileName = Annotated[str, _matching(_PLAIN, "a file's name, with no folder")]
Relative = Annotated[str, _matching(rf"{_PLAIN}(/{_PLAIN})*", "a relative path, with no `..`")]
SettingsFolder = Annotated[
    str,
    _matching(
        rf"/etc(/{_PLAIN})+|/opt/jevbox/settings",
        "a folder in /etc, or /opt/jevbox/settings",
    ),
]
Package = Annotated[
    str, _matching(r"\w[\w.-]*(\[[\w,.-]+\])?==\w[\w.+!]*", "pinned, as in name==1.2.3")
]
PythonVersion = Annotated[str, _matching(r"3\.\d{1,2}(\.\d{1,2})?", "a version such as 3.12")]
Argument = Annotated[
    str,
    _matching(
        r"\{prompt\}|\{options\}|(?![\s\S]*\{(prompt|options|model)\})[^\0]*",
        "{prompt} or {options} as a whole word, or text with neither. {model} goes in `model`",
    ),
]
CommandLine = Annotated[tuple[Argument, ...], Field(min_length=1)]
FileContent = str | dict[str, Any]  # a mapping is written as JSON


class Install(Strict):
    """What goes in /opt/jevbox/agent."""

    python: PythonVersion | None = None
    packages: tuple[Package, ...] = ()
    commands: tuple[Word, ...] = ()


class Commands(Strict):
    unattended: CommandLine
    interactive: CommandLine | None = None
    continue_unattended: CommandLine | None = None
    continue_interactive: CommandLine | None = None
    model: tuple[Word, ...] = ()


class UserFiles(Strict):
    """The user's own instructions and skills."""

    folder: Relative  # in the home folder, on the host and in the sandbox
    variable: Variable | None = None  # names another folder on the host
    names: tuple[Relative, ...]


class Profile(Strict):
    name: Name
    source: str | None = None  # its file, unless it comes with jevbox
    providers: tuple[Literal["anthropic", "openai"], ...] = ()
    install: Install | None = None
    commands: Commands
    env: dict[Variable, Word] = Field(default_factory=dict)
    settings: dict[SettingsFolder, dict[Relative, FileContent]] = Field(default_factory=dict)
    links: dict[SettingsFolder, dict[FileName, Word]] = Field(default_factory=dict)
    home: dict[Relative, FileContent] = Field(default_factory=dict)
    state: tuple[Relative, ...] = ()
    own_hosts: tuple[str, ...] = ()
    user_files: UserFiles | None = None
