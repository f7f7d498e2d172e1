"""Cuts shell text into simple commands, and the keywords and operators between them.

Everything that bashlex misreads or lacks is dealt with here: quotes, comments, heredocs,
`[[ ]]`, `(( ))`, `time`, `case` (which becomes an `if`) and `for` (which becomes a `while`).
"""

import re
from collections.abc import Iterator

from sandbox.shell.grammar import CLOSERS, OPENERS, Keyword, Token, arrange
from sandbox.shell.syntax import (
    MAX_LENGTH,
    Budget,
    Command,
    Compound,
    Kind,
    Part,
    Redirect,
    Script,
    ShellError,
    Word,
    is_assignment,
    text_of,
)
from sandbox.shell.words import GAP, Reader

_BLANK = re.compile(r"(?:[ \t]++|\\\n)*+(?:#[^\n]*+)?")
_OPERATOR = re.compile(r"&&|\|\||\|&?|;;&?|;&?|&(?!>)")
_REDIRECT = re.compile(r"(?:[0-9]{1,9}|\{\w+\})?(?:<<[<-]?|<[&>]|>[>&|]|[<>](?!\())|&>>?")
_PARENTHESES = re.compile(r"[ \t]*\([ \t]*\)")
_TIME_OPTIONS = re.compile(r"([ \t]+-p(?=\s))?([ \t]+--(?=\s))?")
_TEST_OPERATOR = re.compile(r"&&|\|\|?|[()]|[<>](?!\()")
_LINE = re.compile(r"[^\n]*+\n?")
_CONTINUED_LINE = re.compile(r"(?:[^\n\\]++|\\.?)*+\n?", re.S)
_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")
_COMPARISONS = frozenset(("-eq", "-ne", "-lt", "-le", "-gt", "-ge"))


def parse(text: str, *, posix: bool = False, budget: Budget | None = None) -> Script:
    """Raises ShellError, and nothing else, on text that cannot be read."""
    if len(text) > MAX_LENGTH:
        raise ShellError(f"it is longer than {MAX_LENGTH:,} characters")
    if _NOT_TEXT.search(text):
        raise ShellError("it holds a NUL, or bytes that are not text")
    return _script(Reader(text, _script, budget or Budget(), posix), False)


def _script(reader: Reader, enclosed: bool) -> Script:
    return arrange(_Scanner(reader, enclosed).scan())


def _bare(word: Word) -> str:
    """The word's text if it has no quotes or expansions; only then can it be a keyword."""
    return word[0].text if len(word) == 1 and word[0].kind is Kind.BARE else ""


def _arithmetic(word: Word) -> Word:
    return (Part(Kind.ARITHMETIC, text_of(word), True, word),)


class _Scanner:
    def __init__(self, reader: Reader, enclosed: bool) -> None:
        self.reader = reader
        self.enclosed = enclosed
        self.tokens: list[Token] = []
        self.open: list[tuple[str, Compound]] = []
        self.heredocs: list[tuple[Redirect, Word]] = []
        self.negated = False
        self.function: str | None = None

    def scan(self) -> list[Token]:
        reader = self.reader
        while True:
            self.gap(ends_command=True)
            if not reader.peek():
                if self.enclosed or self.open:
                    raise ShellError(f"`{self.open[-1][0] if self.open else '('}` is never closed")
                return self.tokens
            if operator := reader.take(_OPERATOR):
                reader.budget.spend()
                if operator in (";;", ";&", ";;&") and self.open and self.open[-1][0] == "case":
                    self.clause()
                else:
                    self.tokens.append("|" if operator == "|&" else operator)
            elif reader.skip(")"):
                if self.enclosed and not self.open and not self.heredocs:
                    return self.tokens
                self.close(")")
            elif reader.peek() == "(":
                self.parenthesis()
            else:
                self.command()

    def gap(self, ends_command: bool = False) -> None:
        """Skips blanks, comments and line ends, reading the heredocs that start at those."""
        self.reader.take(_BLANK)
        while self.reader.skip("\n"):
            if ends_command:
                self.end_command()
            for redirect, delimiter in self.heredocs:
                redirect.target = self.heredoc(redirect.operator, delimiter)
            self.heredocs.clear()
            self.reader.take(GAP)

    def end_command(self) -> None:
        last = self.tokens[-1] if self.tokens else None
        if isinstance(last, Command) or (isinstance(last, Keyword) and last.text in CLOSERS):
            self.tokens.append(";")

    def add(self, command: Command) -> None:
        if self.function:
            raise ShellError(f"the body of the function {self.function} needs {{ }}")
        command.negated, self.negated = self.negated, False
        self.tokens.append(command)

    def begin(self, written: str, keyword: str) -> None:
        compound = Compound(function=self.function, negated=self.negated)
        self.function, self.negated = None, False
        self.open.append((written, compound))
        self.tokens.append(Keyword(keyword, compound))

    def close(self, written: str) -> None:
        opener, compound = self.open.pop() if self.open else ("", Compound())
        if not opener or (opener == "case") != (written == "esac"):
            raise ShellError(f"`{written}` closes nothing")
        self.end_command()
        self.tokens.append(Keyword("fi" if written == "esac" else written, compound))
        compound.redirects += self.redirects()

    def parenthesis(self) -> None:
        reader = self.reader
        double = reader.peek(2) == "((" and not reader.posix
        if double and (inner := reader.arithmetic()) is not None:
            self.test([_arithmetic(inner)])
        else:
            reader.skip("(")
            self.begin("(", "(")

    def command(self) -> None:
        reader, command = self.reader, Command()
        while True:
            command.redirects += self.redirects()
            if not (word := reader.word()):
                break
            first = not (command.words or command.assignments or command.redirects)
            if first and self.keyword(_bare(word)):
                return
            if reader.posix and any(r.operator[0] == "&" for r in command.redirects):
                raise ShellError("sh may read the words after &> as another command")
            if not command.words and is_assignment(word):
                command.assignments.append(word)
            else:
                command.words.append(word)
        if not (command.words or command.assignments or command.redirects):
            raise ShellError(f"`{reader.peek()}` is out of place")
        if reader.peek() == "(":
            raise ShellError("a `(` inside a command needs quotes, and @(a|b) globs are not read")
        self.add(command)

    def keyword(self, word: str) -> bool:
        """Deals with a command's first word, if it is not a program's name."""
        reader = self.reader
        if word in OPENERS:
            self.begin(word, word)
        elif word in CLOSERS or word == "esac":
            self.close(word)
        elif word in ("then", "elif", "else", "do"):
            self.end_command()
            self.tokens.append(Keyword(word, Compound()))
        elif word == "!":
            self.negated = not self.negated
        elif word == "time" and not reader.posix and self.tokens[-1:] != ["|"]:
            reader.take(_TIME_OPTIONS)
        elif word in ("for", "select"):
            self.loop()
        elif word == "case":
            self.case()
        elif word == "[[" and not reader.posix:
            self.conditional()
        elif word == "coproc":
            raise ShellError("coproc is not supported; use & instead")
        elif word == "function":
            self.function = text_of(self.expect_word("function"))
            reader.take(_PARENTHESES)
        elif word and reader.take(_PARENTHESES):
            self.function = word
        else:
            return False
        return True

    def expect_word(self, after: str) -> Word:
        self.reader.take(_BLANK)
        if not (word := self.reader.word()):
            raise ShellError(f"a word is missing after `{after}`")
        return word

    def redirects(self) -> Iterator[Redirect]:
        self.reader.take(_BLANK)
        while written := self.reader.take(_REDIRECT):
            yield self.redirect(written)
            self.reader.take(_BLANK)

    def redirect(self, written: str) -> Redirect:
        if self.reader.peek(2) == "\\\n":
            raise ShellError(f"a line is continued straight after {written}")
        variable, _, operator = written.lstrip("{0123456789").rpartition("}")
        redirect = Redirect(operator, self.expect_word(written), variable)
        if operator in ("<<", "<<-"):
            if any(part.kind not in (Kind.BARE, Kind.QUOTED) for part in redirect.target):
                raise ShellError("a heredoc's delimiter holds an expansion")
            self.heredocs.append((redirect, redirect.target))
            redirect.target = ()
        return redirect

    def heredoc(self, operator: str, delimiter: Word) -> Word:
        reader, end, expands = self.reader, text_of(delimiter), bool(_bare(delimiter))
        lines = []
        while raw := reader.take(_CONTINUED_LINE if expands else _LINE):
            line = raw.replace("\\\n", "") if expands and "\\\n" in raw[:-1] else raw
            line = line.lstrip("\t") if operator == "<<-" else line
            if line.removesuffix("\n") == end:
                break
            if self.enclosed and line.startswith(end) and ")" in line:
                # Inside $( ), bash also ends a heredoc at "EOF)", and reads on from there.
                if not line[len(end) :].lstrip(" \t").startswith(")") or not raw.endswith(line):
                    raise ShellError(f"put {end} on a line of its own")
                reader.at -= len(line) - len(end)
                break
            lines.append(line)
        body = "".join(lines)
        return reader.over(body).quoted("") if expands else (Part(Kind.QUOTED, body),)

    def loop(self) -> None:
        reader, header = self.reader, Command()
        self.begin("for", "while")
        reader.take(_BLANK)
        if reader.peek(2) == "((":
            header.expands.append(_arithmetic(reader.arithmetic() or ()))
        else:
            header.variable = text_of(self.expect_word("for"))
            self.gap()
            if reader.skip("in"):
                reader.take(_BLANK)
                while word := reader.word():
                    header.expands.append(word)
                    reader.take(_BLANK)
            else:
                header.expands.append((Part(Kind.VARIABLE, "$@", True),))
        self.add(header)

    def case(self) -> None:
        self.begin("case", "if")
        subject = self.expect_word("case")
        self.gap()
        if _bare(self.reader.word()) != "in":
            raise ShellError("`case` needs `in`")
        self.tokens += [Command(expands=[subject]), ";", Keyword("then", Compound()), Command()]
        self.clause()

    def clause(self) -> None:
        reader = self.reader
        self.end_command()
        self.gap()
        opened = reader.skip("(")
        patterns = [self.expect_word("in")]
        if not opened and _bare(patterns[0]) == "esac":
            self.close("esac")
            return
        reader.take(_BLANK)
        while reader.skip("|"):
            patterns.append(self.expect_word("|"))
            reader.take(_BLANK)
        if not reader.skip(")"):
            raise ShellError("a `case` pattern needs its `)`")
        self.tokens += [Keyword("elif", Compound()), Command(expands=patterns), ";"]
        self.tokens += [Keyword("then", Compound()), Command(), ";"]

    def conditional(self) -> None:
        words: list[Word] = []
        while True:
            self.gap()
            if self.reader.take(_TEST_OPERATOR):
                self.reader.budget.spend()
            elif _bare(word := self.expect_word("[[")) == "]]":
                break
            else:
                words.append(word)
        # Bash evaluates both sides of `-eq` and its like, and a subscript after `-v`.
        padded = ["", *map(_bare, words), ""]
        for n, word in enumerate(words):
            before, text, after = padded[n : n + 3]
            if {before, after} & _COMPARISONS or (before == "-v" and not text.isidentifier()):
                words[n] = _arithmetic(word)
        self.test(words)

    def test(self, words: list[Word]) -> None:
        self.add(Command(expands=words, redirects=list(self.redirects())))
