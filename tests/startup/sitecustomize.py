"""Every Python of the tests starts with this, as `tests/conftest.py` puts it on their path.

The tests start hundreds of processes. Each would spend a quarter of its start and exit on looking for garbage
among the objects of torch, SciPy and Panel.
"""

import atexit
import gc
import os
import sys

gc.set_threshold(*gc.get_threshold()[:2], 200)  # only the full collections become rarer
atexit.register(gc.freeze)

if os.environ.get("MLPEXPLORER_TEST_PREFIX") == sys.prefix:
    import fork_server

    fork_server.install()
