"""Detecting source that only set-up compiles, so that tests would run an outdated program."""

import re

_C = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inc", ".S", ".f", ".f90")
_TYPESCRIPT = (".ts", ".tsx", ".mts", ".cts")
_ANY = (*_C, ".rs", ".go", *_TYPESCRIPT)

# A command that compiles, and the endings of the files that it may read.
_COMPILERS = {
    r"make|cmake|ninja|meson|bazel|just": _ANY,
    r"cc|c\+\+|gcc|g\+\+|clang(\+\+)?|gfortran": _C,
    r"rustc|cargo( \+\S+)? (build|install|run|test|nextest)": (*_C, ".rs"),
    r"go (build|install|run|test)": (*_C, ".go"),
    r"tsc|(npm|yarn|pnpm)( run)? (build|compile)": _TYPESCRIPT,
}
_PACKAGE_LIST = re.compile(r"\b(apt(-get)?|apk|dnf|yum|pip3?|conda|command) [^;&|\n]*")
_FROM_A_REGISTRY = re.compile(r"\b(go install [^;&|\n]*@|cargo install (?![^;&|\n]*--path))")


def compiled_by(commands: str) -> set[str]:
    """The endings of the project's files that shell text, or a Dockerfile, may compile."""
    text = re.sub(r"(?m)(^|\s)#.*", "", commands).replace("\\\n", " ")
    text = _FROM_A_REGISTRY.sub("", _PACKAGE_LIST.sub("", text))
    return {
        ending
        for command, endings in _COMPILERS.items()
        if re.search(rf"(?<![\w.-])({command})(?![\w./-])", text)
        for ending in endings
    }
