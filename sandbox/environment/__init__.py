"""Set-up: building an image with what a project's tests need, before any model acts."""

from sandbox.environment.cache import collect
from sandbox.environment.detection import detect
from sandbox.environment.preparation import prepare
from sandbox.environment.project import Additions, Environment
from sandbox.environment.trees import FolderTree

__all__ = ["Additions", "Environment", "FolderTree", "collect", "detect", "prepare"]
