"""A place to drop files. Panel's own inputs hold a whole file in memory, whatever its size."""

from base64 import b64decode
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import param
from panel.custom import JSComponent

from mlpexplorer.errors import InputError
from mlpexplorer.jobs.uploads import Transfer
from mlpexplorer.jobs.workspace import Workspace

# The input covers the whole zone, so that the browser itself handles clicks, keys and drops.
_STYLE = """
label {
  display: block; position: relative; padding: 6px 8px; background: var(--mx-paper); font-size: 12px;
  border: 1px dashed var(--mx-muted); border-radius: 4px;
}
label:hover, label:focus-within { border-color: var(--mx-accent); box-shadow: 0 0 0 2px var(--mx-pressed); }
span { display: block; color: var(--mx-muted); overflow-wrap: anywhere; }
input { position: absolute; inset: 0; width: 100%; opacity: 0; cursor: pointer; }
"""


class Upload(JSComponent):
    """A drop zone that stores files piece by piece.

    `receive` is called with the stored files, or with the InputError that refused them.
    """

    title = param.String()
    hint = param.String()
    chosen = param.String(doc="The name to show in place of the hint.")
    multiple = param.Boolean(False)
    reply = param.Dict({"number": 0}, doc="The last answer. Inside ipywidgets, a message would not arrive.")

    _bundle = Path(__file__).with_name("upload.js")
    _stylesheets: ClassVar[list[Any]] = [_STYLE]

    def __init__(
        self,
        workspace: Workspace,
        limit: int,
        receive: Callable[[list[Path] | InputError], None],
        **params: Any,
    ) -> None:
        hint = f"Drop or choose a file, up to {limit / 1e6:g} MB"
        super().__init__(**{"hint": hint, "sizing_mode": "stretch_width", "margin": (3, 10)} | params)
        self._workspace, self._limit, self._receive = workspace, limit, receive
        self._transfer: Transfer | None = None

    def _handle_msg(self, data: Any) -> None:
        outcome: list[Path] | InputError | None = None
        try:
            if "files" in data:
                self._transfer = Transfer(self._workspace, data["files"], self._limit)
            elif self._transfer and self._transfer.add(b64decode(data["data"])):
                outcome = self._transfer.files
        except InputError as error:
            outcome = error
        self.reply = {"number": self.reply["number"] + 1, "accepted": not isinstance(outcome, InputError)}
        if outcome:
            self._transfer = None
            self._receive(outcome)
