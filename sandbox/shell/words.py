"""Parsing one shell word: its quotes, its expansions, and the scripts inside those."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from sandbox.shell.syntax import Budget, Kind, Part, Script, ShellError, Word

_BARE = re.compile(r"""[^ \t\n|&;()<>'"\\$`]+""")
_IN_QUOTES = re.compile(r"""(?:[^"\\$`]++|\\[^"\\$`\n])++""")
_IN_HEREDOC = re.compile(r"(?:[^\\$`]++|\\[^\\$`\n])++")
_IN_BRACKETS = re.compile(r"""[^(){}\[\]'"\\$`<>]+""")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]")
_ARRAY_NAME = re.compile(r"[A-Za-z_]\w*\+?=")
_BACKTICKS = re.compile(r"`((?:[^`\\]++|\\.)*+)`", re.S)
_ANSI = re.compile(r"\$'((?:[^'\\]++|\\.)*+)'", re.S)
_ANSI_ESCAPE = re.compile(
    r"\\(?:([0-7]{1,3})|(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8})|c(.)|(.))", re.S
)
_ANSI_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
GAP = re.compile(r"(?:[ \t\n]++|\\\n|#[^\n]*+)*+")


@dataclass(slots=True)
class Reader:
    """A position in shell text."""

    text: str
    script: Callable[["Reader", bool], Script]  # reads to the end, or (True) to a closing `)`
    budget: Budget
    posix: bool = False  # the text is for `sh`, which may lack bash's additions
    at: int = 0

    def over(self, text: str) -> "Reader":
        return Reader(text, self.script, self.budget, self.posix)

    def take(self, pattern: re.Pattern[str]) -> str:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
            return found[0]
        return ""

    def skip(self, text: str) -> bool:
        if found := self.text.startswith(text, self.at):
            self.at += len(text)
        return found

    def peek(self, length: int = 1) -> str:
        return self.text[self.at : self.at + length]

    def word(self) -> Word:
        """The word that starts here; empty if there is none."""
        parts: list[Part] = []
        while True:
            self.budget.spend()
            if bare := self.take(_BARE):
                if parts and parts[-1].kind is Kind.BARE:
                    bare = parts.pop().text + bare
                parts.append(Part(Kind.BARE, bare))
            char = self.peek()
            if char in ("", " ", "\n"):
                break
            if char == "'":
                parts.append(Part(Kind.QUOTED, self._single_quoted()))
            elif self.skip('"') or self.skip('$"'):
                parts += self.quoted('"')
            elif self.skip("\\\n"):
                pass
            elif self.skip("\\"):
                parts.append(Part(Kind.QUOTED, self.peek() or "\\"))
                self.at = min(self.at + 1, len(self.text))
            elif self.peek(2) == "$'":
                parts.append(Part(Kind.QUOTED, self._ansi_quoted()))
            elif char in "$`" or self.peek(2) in ("<(", ">("):
                parts.append(self._expansion(quoted=False))
            elif char == "(" and len(parts) == 1 and _ARRAY_NAME.fullmatch(parts[0].text):
                parts.append(self._array())
            else:
                break
        return tuple(parts)

    def quoted(self, closer: str) -> Word:
        """The inside of double quotes or, with no closer, all of a heredoc's body."""
        parts = []
        while True:
            self.budget.spend()
            parts.append(Part(Kind.QUOTED, self.take(_IN_QUOTES if closer else _IN_HEREDOC)))
            char = self.peek()
            if char == closer:
                self.at += len(closer)
                return tuple(part for part in parts if part.text) or (parts[0],)
            if not char:
                raise ShellError('a " is never closed')
            if self.skip("\\"):
                parts.append(Part(Kind.QUOTED, self.peek().strip("\n")))
                self.at += 1
            else:
                parts.append(self._expansion(quoted=True))

    def arithmetic(self) -> Word | None:
        """The inside of `(( ))`, or None, having moved nowhere, if these are two subshells."""
        start = self.at
        self.at += 2
        with self.budget.nested():
            inner = self._bracketed("(", ")")
        if self.skip(")"):
            return inner
        self.budget.spend((self.at - start) // 100)  # it is about to be read again
        self.at = start
        return None

    def _single_quoted(self) -> str:
        start, end = self.at + 1, self.text.find("'", self.at + 1)
        if end < 0:
            raise ShellError("a ' is never closed")
        self.at = end + 1
        return self.text[start:end]

    def _ansi_quoted(self) -> str:
        if not (source := self.take(_ANSI)):
            raise ShellError("a $' is never closed")
        if self.posix and "\\'" in source:
            raise ShellError("sh and bash disagree on where $'...\\'...' ends")
        return _ANSI_ESCAPE.sub(_unescape, source[2:-1]).partition("\0")[0]

    def _expansion(self, quoted: bool) -> Part:
        start = self.at
        inner: Word | None = None
        script: Script = ()
        if self.peek() == "`":
            kind, script = Kind.OUTPUT, self._backticks(quoted)
        else:
            sign = self.peek()
            self.at += 1
            if sign == "$" and self.peek(2) == "((" and (inner := self.arithmetic()) is not None:
                kind = Kind.ARITHMETIC
            elif self.skip("("):
                kind = Kind.OUTPUT if sign == "$" else Kind.PROCESS
                with self.budget.nested():
                    script = self.script(self, True)
            elif self.skip("{"):
                with self.budget.nested():
                    inner = self._bracketed("", "}")
                simple = _NAME.fullmatch(self.text, start + 2, self.at - 1)
                kind = Kind.VARIABLE if simple else Kind.PARAMETER
            elif not self.posix and self.skip("["):
                with self.budget.nested():
                    kind, inner = Kind.ARITHMETIC, self._bracketed("[", "]")
            else:
                kind = Kind.VARIABLE if self.take(_NAME) else Kind.QUOTED
                if kind is Kind.QUOTED and self.peek(2) == "\\\n":
                    raise ShellError("a line is continued straight after a $")
        return Part(kind, self.text[start : self.at], quoted, inner or (), script)

    def _backticks(self, quoted: bool) -> Script:
        if not (source := self.take(_BACKTICKS)):
            raise ShellError("a ` is never closed")
        text = re.sub(r'\\([$`\\"])' if quoted else r"\\([$`\\])", r"\1", source[1:-1])
        with self.budget.nested():
            return self.script(self.over(text), False)

    def _bracketed(self, opener: str, closer: str) -> Word:
        parts, depth = [], 0
        while True:
            self.budget.spend()
            parts.append(Part(Kind.BARE, self.take(_IN_BRACKETS)))
            char = self.peek()
            if not char:
                raise ShellError(f"a {closer} is missing")
            if char == "'" or self.peek(2) == "$'":
                # Whether these quotes protect anything depends on the operator, on the quotes
                # around it and on the shell. So they protect nothing, and may not hide an end.
                text = self._single_quoted() if char == "'" else self._ansi_quoted()
                if closer in text or '"' in text:
                    raise ShellError(f'shells disagree on a quoted {closer} or " in an expansion')
                parts += self.over(text).quoted("")
            elif self.skip('"'):
                parts += self.quoted('"')
            elif char in "$`" or (closer == "}" and self.peek(2) in ("<(", ">(")):
                parts.append(self._expansion(quoted=False))
            elif char == closer and not depth:
                self.at += 1
                return tuple(parts)
            else:
                depth += (char == opener) - (char == closer)
                parts.append(Part(Kind.BARE, self.peek(2) if char == "\\" else char))
                self.at += len(parts[-1].text)

    def _array(self) -> Part:
        start, inner = self.at, list[Part]()
        self.at += 1
        with self.budget.nested():
            while True:
                self.take(GAP)
                if self.skip(")"):
                    return Part(Kind.ARRAY, self.text[start : self.at], True, tuple(inner))
                if not (word := self.word()):
                    raise ShellError("an array's ( is never closed")
                inner += (*word, Part(Kind.QUOTED, " "))


def _unescape(found: re.Match[str]) -> str:
    octal, hexadecimal, control, letter = found.groups()
    if letter:
        return _ANSI_LETTERS.get(letter, found[0])
    if control:
        return chr(ord(control) & 0x1F)
    code = int(octal, 8) & 0xFF if octal else int(hexadecimal[1:], 16)
    return chr(code) if code < 0xD800 or 0xDFFF < code < 0x110000 else "\ufffd"
