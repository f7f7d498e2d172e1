import pytest

from sandbox.errors import EngineError
from sandbox.runtime import images


@pytest.fixture(autouse=True)
def pulls(image, monkeypatch):
    """The names that were asked of a registry, which has none of them."""
    asked = []

    def pull(name, progress=None):
        asked.append(name)
        raise EngineError("There is no registry.")

    monkeypatch.setattr(images, "pull", pull)
    return asked
