"""Expanding a shell word into arguments, as far as they are known before it runs."""

import re
from collections.abc import Callable, Mapping

from sandbox.shell.braces import expand_braces
from sandbox.shell.calls import MORE, UNKNOWN
from sandbox.shell.effects import Effect, Sets, Unresolved
from sandbox.shell.programs import DECLARES, PRINTS_A_NUMBER
from sandbox.shell.syntax import (
    MAX_LENGTH,
    MAX_PATH,
    Budget,
    Command,
    Kind,
    Part,
    Script,
    Word,
    is_assignment,
    text_of,
)

# The variables whose values are known at one point of a script. PWD is the working folder.
World = Mapping[str, str]

HOME = "/$HOME"
POSITIONAL = tuple("123456789")
NUMBER = "0"  # no rule can depend on which number it is
_ALWAYS_NUMBERS = frozenset(("?", "$", "!", "#", "RANDOM", "SECONDS", "UID", "PPID", "LINENO"))
_SET_BY_BASH = frozenset(("_", "REPLY", "MAPFILE", "OPTARG", "BASH_REMATCH", "BASH_COMMAND"))

# Surrogates cannot occur in a command, so they can mark word breaks and hide quoted braces.
_BREAK, _EMPTY = "\ud800", "\ud801"
_HIDE = str.maketrans("{},", "\ud802\ud803\ud804")
_REVEAL = str.maketrans("\ud802\ud803\ud804", "{},", _EMPTY)
_NAMES = re.compile(r"(?<![\w#])([A-Za-z_]\w*+)(\s*+(?:[-+*/%&|^]|<<|>>)?=(?!=))?")
_PARAMETER = re.compile(r"([!#]?)(\w+|.)(?:\[(.*)\])?(.*)", re.S)


def new_shell(cwd: str, arguments: tuple[str, ...] = ()) -> World:
    world = {"PWD": cwd, "HOME": HOME}
    for number, word in enumerate(arguments[:10]):
        if UNKNOWN not in word:
            world[str(number)] = word
        if re.search(r"[\0*?\[]", word):  # it may be several words, which moves the later ones
            break
    return world


def without(world: World, *names: str) -> World:
    return {name: value for name, value in world.items() if name not in names}


class Expander:
    """`run` traces the script in a substitution, and `note` records an effect."""

    def __init__(
        self,
        run: Callable[[Script, list[World]], object],
        note: Callable[[Effect], None],
        budget: Budget,
        root: str,
    ) -> None:
        self._run, self._note, self._budget, self._root = run, note, budget, root
        # Bash evaluates a variable used in arithmetic, and runs any $( ) in a subscript there.
        self._evaluated: set[str] = set()
        self._not_numbers = set(_SET_BY_BASH)
        self.unsettled: set[str] = set()  # assigned inside an expansion, so never known again

    def argv(self, words: list[Word], world: World) -> list[str]:
        declares = bool(words) and words[0][0].kind is Kind.BARE and text_of(words[0]) in DECLARES
        argv = []
        for word in words:
            whole = declares and is_assignment(word)  # `export A=$b` is not split
            argv += [self.text(word, world)] if whole else self.words(word, world)
        return argv

    def words(self, word: Word, world: World) -> list[str]:
        words = self._words(word, world)
        self._budget.step(len(words), *words)
        return words

    def _words(self, word: Word, world: World) -> list[str]:
        if len(word) == 1 and word[0].kind is Kind.BARE and not re.search("[{~]", word[0].text):
            return [word[0].text]
        pieces, braces = [], False
        for part, value in zip(word, self._values(word, world), strict=True):
            if part.kind is Kind.BARE:
                braces = braces or "{" in value
                pieces.append(value)
            elif part.kind is Kind.QUOTED or (part.quoted and "@" not in part.text):
                pieces.append(value.translate(_HIDE) or _EMPTY)
            else:
                value = re.sub(r"[ \t\n]+", _BREAK, value.translate(_HIDE))
                pieces.append(value + _BREAK + MORE + _BREAK if UNKNOWN in value else value)
        text = "".join(pieces)
        choices: list[str] | None = [text]
        if braces:
            choices = expand_braces(text) if len(text) < MAX_PATH else None
        if choices is None:
            return [NUMBER] if re.fullmatch(r"\{[\d.]+\}", text) else [UNKNOWN, MORE]
        return [w.translate(_REVEAL) for choice in choices for w in choice.split(_BREAK) if w]

    def text(self, word: Word, world: World) -> str:
        """The word where bash does not split it: in an assignment, a heredoc or a test."""
        text = "".join(self._values(word, world))
        return text if len(text) <= MAX_LENGTH else UNKNOWN

    def assigned(self, name: str, value: str) -> None:
        self._note(Sets(name, value))
        if not re.fullmatch(r"[-+]?\d*", value):
            self._not_numbers.add(name)

    def evaluate(self, expression: str) -> None:
        """Notes text that bash takes as arithmetic, or as the name of a variable."""
        if re.search(r"\0|\$\(|`", expression):
            self._evaluated.add("_")  # which is never taken for a number
        for name, assigns in _NAMES.findall(expression):
            self._evaluated.add(name)
            if assigns:
                self.unsettled.add(name)
                self._note(Sets(name, NUMBER))

    def finish(self) -> None:
        """Called last, since a loop may set a variable after the line that evaluates it."""
        if self._evaluated & self._not_numbers:
            why = "It evaluates text that may not be a number, which can run commands"
            self._note(Unresolved(f"{why}. Use plain numbers, or `[ ]` for comparisons."))

    def _values(self, word: Word, world: World) -> list[str]:
        values = [self._value(part, world) for part in word]
        if word and word[0].kind is Kind.BARE and values[0].startswith("~"):
            user, slash, rest = values[0].partition("/")
            name = {"~": "HOME", "~+": "PWD"}.get(user, "")
            values[0] = world.get(name, UNKNOWN) + slash + rest
        return values

    def _value(self, part: Part, world: World) -> str:
        self._budget.step(1, part.text)
        match part.kind:
            case Kind.BARE | Kind.QUOTED:
                return part.text
            case Kind.VARIABLE:
                name = part.text[1:].strip("{}")
                if name in self.unsettled:
                    return UNKNOWN
                return world.get(name, NUMBER if name in _ALWAYS_NUMBERS else UNKNOWN)
            case Kind.OUTPUT:
                self._run(part.script, [world])
                return self._output(part.script, world)
            case Kind.PROCESS:
                self._run(part.script, [world])
                return "/dev/fd/63"
            case Kind.ARITHMETIC:
                self.evaluate(self._symbolic(part.inner, world))
                return NUMBER
            case Kind.PARAMETER:
                return self._parameter(self._symbolic(part.inner, world))
            case Kind.ARRAY:
                for subscript in re.findall(r"\[([^\[\]]*+)\]=", self._symbolic(part.inner, world)):
                    self.evaluate(subscript)
                return UNKNOWN

    def _symbolic(self, word: Word, world: World) -> str:
        """The word with `$x` left as `x`, since arithmetic reads the two alike."""
        return "".join(
            f" {name} "
            if part.kind is Kind.VARIABLE and (name := part.text[1:].strip("{}")).isidentifier()
            else self._value(part, world)
            for part in word
        )

    def _parameter(self, inside: str) -> str:
        if not (found := _PARAMETER.match(inside)):
            return UNKNOWN
        sign, name, subscript, operation = found.groups()
        self.evaluate(subscript or "")
        if (sign == "!" and subscript not in ("@", "*")) or operation.startswith("@P"):
            self.evaluate(name if name.isidentifier() else UNKNOWN)
        if operation.startswith(("=", ":=")):
            self.unsettled.add(name)
            self.assigned(name, UNKNOWN)
        elif re.match(r":[^-+?]", operation):
            self.evaluate(operation)
        return NUMBER if sign == "#" else UNKNOWN

    def _output(self, script: Script, world: World) -> str:
        """What the few substitutions that are predictable would print."""
        if len(script) != 1 or len(script[0].pipelines) != 1:
            return UNKNOWN
        last = script[0].pipelines[0].stages[-1]
        text = " ".join(map(text_of, last.words)) if isinstance(last, Command) else ""
        if text == "pwd":
            return world.get("PWD", UNKNOWN)
        if text == "git rev-parse --show-toplevel":
            return self._root
        if text in ("mktemp", "mktemp -d"):
            return "/tmp/tmp.XXXXXX"
        return NUMBER if re.fullmatch(PRINTS_A_NUMBER, text, re.X) else UNKNOWN
