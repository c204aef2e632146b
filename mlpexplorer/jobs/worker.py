"""The process of one job. It reports on its output, and listens on its input."""

import os
import pickle
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path

import psutil

from mlpexplorer.errors import CalculatorError, InputError

TASK, OUTCOME, RESULT = "task", "outcome", "result"


def kill_family(process: psutil.Process) -> None:
    """A DFT code or a study's fit is a process of its own, often in its own process group."""
    with suppress(psutil.Error):
        family = [process, *process.children(recursive=True)]
        # The head goes first, or it would record the others' deaths as failures.
        for member in sorted(family, key=lambda each: each.pid == os.getpid()):
            with suppress(psutil.Error):
                member.kill()


def main(folder: Path) -> None:
    # Calculators print, and start programs that read, so both pipes move out of their way.
    orders, reports = os.dup(0), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.nice(10)  # the page comes first
    finish = threading.Event()

    def listen() -> None:
        while os.read(orders, 1):
            finish.set()
        kill_family(psutil.Process())  # whoever started the job is gone

    def report(item: object) -> bool:
        pickle.dump(item, reports)
        reports.flush()
        return finish.is_set()

    threading.Thread(target=listen, daemon=True).start()
    try:
        function, arguments = pickle.loads((folder / TASK).read_bytes())
        (folder / RESULT).write_bytes(pickle.dumps(function(report, *arguments)))
        error = ""
    except (InputError, CalculatorError) as expected:
        error = str(expected)
    except Exception as unexpected:
        traceback.print_exc()
        error = f"{type(unexpected).__name__}: {unexpected}"
    (folder / OUTCOME).write_text(error, encoding="utf-8", errors="replace")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
