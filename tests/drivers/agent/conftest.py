from importlib.metadata import version

import pytest

from tests.rig import write


@pytest.fixture(autouse=True)
def _no_prices(jev_home):
    """Copying litellm's table into a new JEV_HOME takes seconds. The gateway's tests cover that."""
    write(jev_home, {f"prices/litellm-{version('litellm')}.json": "{}"})
