import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def corpora():
    """The folder of public corpora that docs/development.md describes."""
    folder = os.environ.get("STRUCTATTACK_CORPORA")
    if not folder:
        pytest.skip("STRUCTATTACK_CORPORA is not set")
    return Path(folder)
