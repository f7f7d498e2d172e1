"""How much of each thing fits in the model's window."""

from dataclasses import dataclass, replace

SUMMARY_TOKENS = 6000
RECENT_TOKENS = 24_000
CHARACTERS = 3  # to a token, in code and tracebacks
_FIXED_TOKENS = 1200  # the instructions and the tools
_SMALL_WINDOW = 32_768
_USUAL_WINDOW = 128_000  # assumed if none is known; an overflow corrects it
_LARGEST_WINDOW = 300_000  # more would only raise the bill


@dataclass(frozen=True)
class TokenBudget:
    """`window` and `stretch` are in tokens, and the other limits in characters."""

    window: int | None
    summary: int  # the head start, the rules, the plan, decisions and counts
    recent: int  # earlier turns, and the text of the files being worked on
    file: int  # one file, or one part of it
    output: int  # one command's output
    stretch: int | None = None  # the size at which a stretch ends; None for compact prompts

    @classmethod
    def within(cls, window: int | None, goal: str = "", growing: bool = False) -> "TokenBudget":
        """With `growing`, prompts come in stretches, unless the window is too small for those."""
        free = (window or _USUAL_WINDOW) * 3 // 4  # a quarter is kept for the reply
        free -= _FIXED_TOKENS + len(goal) // CHARACTERS
        full = SUMMARY_TOKENS + RECENT_TOKENS
        tokens = max(500, min(full, free) if window else full)
        summary = tokens * SUMMARY_TOKENS // full
        recent = (tokens - summary) * CHARACTERS
        compact = cls(window, summary * CHARACTERS, recent, recent // 2, recent // 5)
        used = min(window or _USUAL_WINDOW, _LARGEST_WINDOW)
        if not growing or used <= _SMALL_WINDOW:
            return compact
        return replace(
            compact,
            recent=max(recent // 2, min(used // 2, free - 2 * summary) * CHARACTERS),
            file=max(compact.file, used // 8 * CHARACTERS),
            output=max(compact.output, used // 16 * CHARACTERS),
            stretch=used // 2,
        )

    @property
    def reply(self) -> int | None:
        """In tokens. Local servers set no limit, and a small model may ramble on and on."""
        return self.window // 4 if self.window and self.window <= _SMALL_WINDOW else None
