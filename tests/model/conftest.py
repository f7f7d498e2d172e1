import os

import pytest

_PROVIDERS = ("OPENAI_", "ANTHROPIC_", "OPENROUTER_", "GEMINI_", "OLLAMA_", "AWS_")


@pytest.fixture(autouse=True)
def no_ambient_settings(monkeypatch):
    """No test may find a real key, server or proxy."""
    for name in list(os.environ):
        provider = name.startswith(_PROVIDERS) or name.lower().endswith("_proxy")
        if provider or name in ("JEV_MODEL", "JEV_BASE_URL", "JEV_API_KEY"):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def short_back_off_and_patient_look_ups(monkeypatch):
    monkeypatch.setattr("harness.model.discovery._SECONDS", 60)
    monkeypatch.setattr("harness.model.retrying._FIRST_WAIT", 0.002)
