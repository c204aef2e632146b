"""panel serve dashboards/app.py --address 127.0.0.1 [--args RUN_FOLDER]"""

import sys

from mlpexplorer.widgets.dashboard import TITLE, Dashboard

Dashboard(*sys.argv[1:2]).servable(title=TITLE)
