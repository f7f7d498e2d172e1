"""The examples, and scripted answers to their questions."""

import json
import re
from dataclasses import replace
from pathlib import Path

from harness.flow.loading import load_flow
from harness.model.scripted import say

EXAMPLES = Path(__file__).parents[2] / "examples"
ORDER_RISK = EXAMPLES / "order-risk/flow.yaml"
ASYNC = EXAMPLES / "order-risk/async.yaml"
CI_TRIAGE = EXAMPLES / "ci-triage/flow.yaml"
ORDER = json.loads((EXAMPLES / "order-risk/order.json").read_text())
BUILD = json.loads((EXAMPLES / "ci-triage/build.json").read_text())


def answer(**fields):
    return say(json.dumps(fields))


def scored(score, **changes):
    usual = {"risk_signals": ["billing_mismatch"], "recommended_action": "flag", "confidence": 0.9}
    return answer(risk_score=score, **usual | changes)


def triage(cause, action="none", confidence=0.9):
    return answer(cause=cause, next_action=action, confidence=confidence)


def patient(path, flags=None, timeout=120):
    """An example whose deadlines a busy machine cannot pass, or whose model calls time out."""
    flow = load_flow(path, flags)
    questions = {name: replace(q, timeout=timeout) for name, q in flow.questions.items()}
    states = {
        name: replace(node, deadline=max(node.deadline, 280)) if node.work else node
        for name, node in flow.states.items()
    }
    return replace(flow, questions=questions, states=states)


def patient_copy(path, folder):
    """The same as a file, for the command line."""
    text = re.sub(r"(timeout|deadline): \d+[sm]\b", r"\1: 4m", path.read_text())
    (folder / path.name).write_text(text)
    return folder / path.name


def route(shown):
    return " ".join(shown["path"])
