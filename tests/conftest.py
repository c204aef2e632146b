import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def test_data():
    """The folder of third-party reference data, which is not part of the project."""
    folder = os.environ.get("MLPEXPLORER_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set MLPEXPLORER_TEST_DATA to the folder of reference data")
    return Path(folder).resolve()
