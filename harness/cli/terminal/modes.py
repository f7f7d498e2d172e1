"""The lasting changes that a program has made to the terminal, and how to undo and redo them."""

import re

PLAIN = "\x1b[0m\x1b(B\x1b)B\x0f"  # no style, and the usual character set
CLEAR = "\x1b[H\x1b[2J"

_SCREENS = {47, 1047, 1049}
_USUALLY_ON = {7, 25}  # wrapping, and the cursor
_MOUSE = {9, 1000, 1002, 1003, 1005, 1006, 1007, 1015, 1016}
# Cursor keys, reverse video, origin, blinking, keypad, side margins, focus, bracketed paste,
# synchronised output, graphemes, and news of the theme and the size.
_PRIVATE = {1, 5, 6, 12, 66, 69, 1004, 2004, 2026, 2027, 2031, 2048} | _USUALLY_ON | _MOUSE
_MARGINS = "\x1b[r"
# What undoes a sequence, by its last character.
_UNDO = {"=": "\x1b>", ">": "\x1b>", "h": "\x1b[4l", "l": "\x1b[4l", "r": _MARGINS}
_UNDO |= {"q": "\x1b[0 q", "m": "\x1b[>4m", "u": "\x1b[=0u"}
_DEEPEST = 8  # keyboard modes on one screen's stack

_LASTING = re.compile(
    r"\x1b(?:\[(?:\?(?P<private>[\d;:]*)[hl]|(?P<stack>[<>])(?P<count>\d*)[;\d]*u"
    r"|4[hl]|[\d;:]*r|\d? q|>4[;\d]*m|=[;\d]*u)|[=>c])"
)


class Modes:
    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self.alternate = False  # whether that screen is shown
        self._changes: dict[str, str] = {}  # by what undoes each
        # The kitty keyboard protocol has a stack for the main screen, and one for the alternate.
        self._pushed: tuple[list[str], list[str]] = ([], [])

    def follow(self, allowed: str) -> str:
        """Take note of filtered output, and drop from it the changes that could not be undone."""
        return _LASTING.sub(self._change, allowed)

    def undo(self) -> str:
        leave = f"{_pop(self._pushed[1])}\x1b[?1049l" if self.alternate else ""
        return leave + _pop(self._pushed[0]) + "".join(map(_in_place, self._changes))

    def redo(self) -> str:
        enter = ["\x1b[?1049h", *self._pushed[1]] if self.alternate else []
        return "".join([*self._pushed[0], *enter, *map(_in_place, self._changes.values())])

    def _change(self, found: re.Match[str]) -> str:
        sequence, last = found[0], found[0][-1]
        if found["private"] is not None:
            numbers = (int(each) for each in found["private"].split(";") if each.isdigit())
            return "".join(self._private(number, last) for number in numbers)
        if found["stack"]:
            return self._keyboard(sequence, found["stack"] == ">", int(found["count"] or 1))
        if last == "c":  # a full reset would also lose what the person has set up
            undo = self.undo()
            self._forget()
            return undo + PLAIN + CLEAR
        return self._note(sequence, _UNDO[last])

    def _private(self, number: int, switch: str) -> str:
        if number in _SCREENS:
            if self.alternate == (switch == "h"):
                return ""
            self.alternate, left = switch == "h", _pop(self._pushed[1])
            self._pushed[1].clear()
            return f"{left}\x1b[?1049{switch}"
        if number not in _PRIVATE:
            return ""
        usual = "h" if number in _USUALLY_ON else "l"
        return self._note(f"\x1b[?{number}{switch}", f"\x1b[?{number}{usual}")

    def _keyboard(self, sequence: str, push: bool, count: int) -> str:
        stack = self._pushed[self.alternate]
        if not push:
            popped = stack[-(count or 1) :]
            del stack[-(count or 1) :]
            return _pop(popped)
        if len(stack) == _DEEPEST:
            return ""
        stack.append(sequence)
        return sequence

    def _note(self, sequence: str, undo: str) -> str:
        self._changes.pop(undo, None)
        if sequence != undo:
            self._changes[undo] = sequence
        return sequence


def _pop(pushed: list[str]) -> str:
    return f"\x1b[<{len(pushed)}u" if pushed else ""


def _in_place(sequence: str) -> str:
    """Setting the margins also sends the cursor home."""
    return f"\x1b7{sequence}\x1b8" if sequence.endswith("r") else sequence
