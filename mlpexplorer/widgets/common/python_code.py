"""The Python that reproduces a view."""

from collections.abc import Callable
from html import escape

import panel as pn
import param

from mlpexplorer.errors import InputError
from mlpexplorer.widgets.common.controls import Fold, on_change
from mlpexplorer.widgets.common.layout import html


def _code_block(code: str) -> str:
    return f'<pre class="python" tabindex="0" title="A click selects it all">{escape(code)}</pre>'


def folded_code(code: str) -> str:
    """Code under "Show the Python" in plain HTML, for a saved page."""
    return f"<details><summary>Show the Python</summary>{_code_block(code)}</details>"


class PythonCode(Fold):
    """The fold "Show the Python". It asks for the code only while it is open."""

    def __init__(self, code: Callable[[], str]) -> None:
        self._code, self._pane = code, html("")
        super().__init__("Show the Python", self._pane)
        on_change(self.update, self.link)

    def update(self) -> None:
        if self.link.value:
            try:
                self._pane.object = _code_block(self._code())
            except InputError:  # the view says why
                self._pane.object = _code_block("# There is nothing to reproduce yet.")

    def following(self, owner: param.Parameterized, *names: str) -> pn.viewable.Viewable:
        """Returns the fold, which then updates whenever one of the owner's named parameters changes."""
        owner.param.watch(lambda *_: self.update(), list(names), precedence=1)
        return self.layout
