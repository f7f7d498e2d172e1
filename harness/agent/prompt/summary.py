"""The parts of the prompt that code writes: the rules, the task, and where things stand."""

from collections import Counter
from collections.abc import Sequence

from harness.eventlog.state import RunState
from harness.eventlog.turns import Memory, Turn
from harness.verify.command import joined
from sandbox import Policy
from sandbox.wording import some, trim

_ROLE = """\
You are a software engineer, working on a repository at /workspace in a sandbox.
Each command starts in a fresh shell, and only a background one keeps running. \
Make the smallest change that meets the goal."""
_LESSON = 1500  # characters; the least in which a failed attempt is worth showing


def rules(policy: Policy, limit: int) -> str:
    lines = [_ROLE]
    endpoints = (f"{each.url} through ${each.url_env}" for each in policy.network.endpoints)
    hosts = (*policy.network.allow, *endpoints)
    lines.append(
        f"The network reaches only {', '.join(hosts)}." if hosts else "There is no network."
    )
    if not policy.has_write_paths:
        lines.append("No file may be changed.")
    for key, lead in (
        ("write", "You may change only"),
        ("shell.allowed_prefixes", "Commands may start only with"),
        ("shell.ask", "These wait for a person's approval"),
        ("shell.denied", "These are refused"),
    ):
        texts = list(dict.fromkeys(rule.text for rule in policy.rules[key]))
        listed = ", ".join(texts)
        # A long list is a broad one, which the model will seldom meet; a refusal explains itself.
        if 0 < len(listed) <= min(limit // 8, 1000) and not {"*", "**"} & set(texts):
            lines.append(f"{lead}: {listed}")
    return "\n".join(lines)


def brief(state: RunState, shown: Sequence[Turn], limit: int) -> str:
    """The task. It changes only when old turns are dropped, so it stays in the provider's cache."""
    task = state.task
    parts = [f"Goal: {task.goal}"]
    if task.verify:
        command = joined(task.verify, state.before.checks if state.before else ())
        parts[0] += f"\nThe work is accepted when this passes: {command}"
    if task.plan:
        steps = "\n".join(f"{step.id}. {step.name}" for step in task.plan)
        parts.append(f"Plan (call complete_step after each step):\n{trim(steps, limit // 8)}")
    memory = state.memory.with_turns(state.recent[: len(state.recent) - len(shown)])
    recalled = _recalled(memory, limit // 4)
    if state.briefing:
        parts.append(f"Before any change:\n{trim(state.briefing, limit // 2 - len(recalled))}")
    earlier = Counter(state.calls) - Counter(r.action.tool for turn in shown for r in turn.results)
    if earlier:
        counts = ", ".join(f"{tool} {count}" for tool, count in sorted(earlier.items()))
        parts.append(f"Earlier actions, no longer shown (see read_event_log): {counts}.")
    return paragraphs(*parts, recalled)


def _recalled(memory: Memory, limit: int) -> str:
    parts = []
    if memory.read:
        parts.append(f"You had read: {trim('; '.join(memory.read), limit // 3)}")
    if notes := memory.notes_within(limit - sum(map(len, parts))):
        parts.append("You had written:\n" + "\n\n".join(notes))
    return paragraphs(*parts)


def standing(state: RunState, changed: Sequence[str], limit: int) -> str:
    """Where the work stands. It names no clock time, so a resume cannot show in it."""
    lines = [*_step(state), *_decisions(state), *_progress(state, changed)]
    return paragraphs(_lessons(state.lessons, limit // 4), trim("\n".join(lines), limit // 4))


def settled(state: RunState, limit: int) -> str:
    """The part of `standing` that only the model adds to, so a stretch need say it just once."""
    decisions = trim("\n".join(_decisions(state)), limit // 8)
    return paragraphs(_lessons(state.lessons, limit // 4), decisions)


def status(state: RunState, changed: Sequence[str], limit: int) -> str:
    """The rest of `standing`."""
    return trim("\n".join([*_step(state), *_progress(state, changed)]), limit // 8)


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _step(state: RunState) -> list[str]:
    lines = []
    step = state.step
    if step:
        lines.append(f"Current step: {step.id}. {step.name}")
        lines += [f"Likely tool: {step.tool_hint}"] if step.tool_hint else []
        lines += [f"Tools allowed: {', '.join(step.tools)}"] if step.tools else []
        lines += [f"It is done when this passes: {step.check}"] if step.check else []
        needed = (done for done in state.done if done.step in step.depends_on and done.summary)
        lines += [f"From step {done.step}: {trim(done.summary, 500)}" for done in needed]
    elif state.task.plan:
        lines.append("Every step is done. Call finish.")
    return lines


def _decisions(state: RunState) -> list[str]:
    lines, step = [], state.step
    relevant = (None, step.id, *step.depends_on) if step else None
    for decided in [d for d in state.decisions if not relevant or d.step in relevant][-8:]:
        rejected = f" (not: {'; '.join(decided.rejected)})" if decided.rejected else ""
        lines.append(trim(f"Decided: {decided.decision}{rejected}", 400))
    return lines


def _progress(state: RunState, changed: Sequence[str]) -> list[str]:
    lines = [f"Changed so far: {some(changed, 20)}"] if changed else []
    lines += [f"Background command {id}: {text[:100]}" for id, text in state.background.items()]
    turns = state.task.budget.turns
    if turns and (left := turns - state.attempt_turns) <= turns // 5:
        lines.append(f"Turns left: {left}")
    return lines


def _lessons(lessons: Sequence[str], limit: int) -> str:
    if not lessons:
        return ""
    if limit < _LESSON:  # a small window means a small model, which would only copy a failed patch
        return f"An earlier attempt failed: {lessons[-1].partition(chr(10))[0][:80]}"
    latest = lessons[-(limit // _LESSON) :]
    told = "\n\n".join(trim(lesson, limit // len(latest)) for lesson in latest)
    return f"Earlier attempts failed, and were undone:\n{told}"


def cue(state: RunState) -> str:
    """The last words of a prompt in the text protocol. A small model heeds those most."""
    latest = state.tested if state.snapshot else state.before
    if latest is None or latest.snapshot != state.snapshot or state.step or state.explaining:
        return ""
    if not latest.passed:
        if not state.focus:
            return ""
        part = "function" if state.focus[-1].endswith(".py") else "file"
        return f"The code has a bug. Reply with only the corrected {part}, and no explanation."
    return "The tests pass. If the goal is met, reply with: finish" if state.snapshot else ""
