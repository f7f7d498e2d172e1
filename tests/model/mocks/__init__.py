"""A mock of each provider: an HTTP server that streams its format and enforces its rules.

    with Anthropic([call("finish", summary="done")]) as mock:
        harness.run({"goal": "...", "model": mock.model})
    assert not mock.violations and mock.breaks() == []

A script is a list of turns from `harness.model.scripted`, or a function from a request to a turn.
Each reply comes with signed thinking. No variable needs setting.
"""

from tests.model.mocks.anthropic import Anthropic
from tests.model.mocks.bedrock import Bedrock
from tests.model.mocks.gemini import Gemini
from tests.model.mocks.ollama import Ollama
from tests.model.mocks.openai import OpenAIChat, OpenAIResponses
from tests.model.mocks.openrouter import OpenRouter
from tests.model.mocks.server import ended_early, held, paced, refuse

PROVIDERS = (Anthropic, Bedrock, Gemini, Ollama, OpenAIChat, OpenAIResponses, OpenRouter)

__all__ = [
    "PROVIDERS",
    "Anthropic",
    "Bedrock",
    "Gemini",
    "Ollama",
    "OpenAIChat",
    "OpenAIResponses",
    "OpenRouter",
    "ended_early",
    "held",
    "paced",
    "refuse",
]
