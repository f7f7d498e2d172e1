"""Recognising secrets: in a file, to hide it, and in text, to redact it."""

from sandbox.secrets.files import holds_secret

__all__ = ["holds_secret"]
