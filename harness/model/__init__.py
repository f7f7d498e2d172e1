"""The one model client, and the two protocols that turn a reply into calls.

This package knows nothing of runs or of what a tool does. Importing it does not import litellm.
"""

from harness.model.client import Model
from harness.model.errors import (
    ContextOverflow,
    ModelCancelled,
    ModelError,
    ModelTimeout,
    ToolsUnsupported,
)
from harness.model.jsontext import json_in
from harness.model.loading import warm_up
from harness.model.reply import Message, Parsed, Reply, ToolCall, ToolSpec
from harness.model.settings import ModelSettings
from harness.model.throttle import Throttle

__all__ = [
    "ContextOverflow",
    "Message",
    "Model",
    "ModelCancelled",
    "ModelError",
    "ModelSettings",
    "ModelTimeout",
    "Parsed",
    "Reply",
    "Throttle",
    "ToolCall",
    "ToolSpec",
    "ToolsUnsupported",
    "json_in",
    "warm_up",
]
