import sys

# These fork, and read Linux's accounts of memory.
collect_ignore_glob = [] if sys.platform == "linux" else ["*"]
