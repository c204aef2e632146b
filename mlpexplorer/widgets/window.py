"""The dashboard's link to the browser's window."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import param
from panel.custom import JSComponent


class Window(JSComponent):
    """Keeps `place` in the address and the history, and calls `go` with the place that Back leads to.

    It also covers a page whose server does not answer, and loads it again when the server is back.
    """

    place = param.Dict(doc="The address's query.")

    _bundle = Path(__file__).with_name("window.js")

    def __init__(self, go: Callable[[Any], None]) -> None:
        super().__init__(margin=0)
        self._go = go

    def _handle_msg(self, data: Any) -> None:
        self._go(data)
