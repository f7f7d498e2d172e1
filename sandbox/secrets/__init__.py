"""Recognising secrets: in a file, to hide it, and in text, to redact it."""

from sandbox.secrets.files import holds_secret
from sandbox.secrets.redactor import Redactor

__all__ = ["Redactor", "holds_secret"]
