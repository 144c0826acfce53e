import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's model files and their reference values."""
    if "MADD_SHARED" not in os.environ:
        pytest.skip("MADD_SHARED is not set")
    return Path(os.environ["MADD_SHARED"])
