"""How much of each thing fits in the model's window."""

from dataclasses import dataclass

SUMMARY_TOKENS = 6000
RECENT_TOKENS = 24_000
_FIXED_TOKENS = 1200  # the instructions and the tools
_SMALL_WINDOW = 32_768
_CHARACTERS = 3  # to a token, in code and tracebacks


@dataclass(frozen=True)
class TokenBudget:
    """The window is in tokens, and the limits that are derived from it are in characters."""

    window: int | None
    summary: int  # the head start, the rules, the plan, decisions and counts
    recent: int  # recent turns, and the text of the files being worked on

    @classmethod
    def within(cls, window: int | None, goal: str = "") -> "TokenBudget":
        tokens = full = SUMMARY_TOKENS + RECENT_TOKENS
        if window:  # a quarter is kept for the reply
            free = window * 3 // 4 - _FIXED_TOKENS - len(goal) // _CHARACTERS
            tokens = max(500, min(full, free))
        summary = tokens * SUMMARY_TOKENS // full
        return cls(window, summary * _CHARACTERS, (tokens - summary) * _CHARACTERS)

    @property
    def reply(self) -> int | None:
        """In tokens. Local servers set no limit, and a small model may ramble on and on."""
        return self.window // 4 if self.window and self.window <= _SMALL_WINDOW else None

    @property
    def file(self) -> int:
        """One file, or one part of it."""
        return self.recent // 2

    @property
    def output(self) -> int:
        """One command's output."""
        return self.recent // 5
