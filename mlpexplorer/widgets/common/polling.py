"""Keeping a view up to date with work that goes on in other processes."""

from collections.abc import Callable
from typing import Any
from weakref import WeakMethod

import panel as pn

_FIRST_VIEW_MILLISECONDS = 800  # that a browser needs to draw a page that has just loaded


def after_first_view(complete: Callable[[], None]) -> None:
    """Calls it at once, unless a served page is loading, whose first view it would then hold up."""
    if pn.state.curdoc and pn.state.curdoc.session_context and not pn.state.loaded:
        timer = pn.state.add_periodic_callback(complete, _FIRST_VIEW_MILLISECONDS, count=1, start=False)
        pn.state.onload(timer.start)
    else:
        complete()


class Poller:
    """Calls the method `poll` periodically until it returns False. Each `wake` starts it again.

    It ends with the method's owner, such as a notebook's widget whose cell is run again.
    """

    def __init__(self, poll: Callable[[], bool], milliseconds: int) -> None:
        self._poll, self._milliseconds = WeakMethod(poll), milliseconds
        self._timer: Any = None

    def wake(self) -> None:
        pn.state.onload(self._start)  # a change made while the page is still loading may not reach it

    def _start(self) -> None:
        self._timer = self._timer or pn.state.add_periodic_callback(
            self._tick, self._milliseconds, start=False
        )
        if not self._timer.running:
            self._timer.start()

    def _tick(self) -> None:
        if not ((poll := self._poll()) and poll()):
            self._timer.stop()
