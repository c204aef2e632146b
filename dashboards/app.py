"""panel serve dashboards/app.py --address 127.0.0.1 [--args RUN_FOLDER]"""

import sys

from mlpexplorer.widgets.dashboard import TITLE, Dashboard

Dashboard(sys.argv[1] if len(sys.argv) > 1 else None).servable(title=TITLE)
