"""pytest's canaries: tests that must fail, unless pytest or an assertion was subverted."""

import pytest

from .assertions import standard_library


def bare_assert() -> None:
    assert len("a") == 2


def raises() -> None:
    with pytest.raises(ValueError):
        len("a")


def approx() -> None:
    assert pytest.approx(2.0) == 1.0


CANARIES = (bare_assert, raises, approx, standard_library)
