"""A row of buttons, with what there is to say about them just below it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import panel as pn

from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import column, html, reason, row


class Action(NamedTuple):
    """A button, the kind of job that it starts, and a function that raises why it cannot be pressed."""

    button: pn.widgets.Button
    starts: str | None
    check: Callable[[], Any] | None


class ActionBar(pn.viewable.Viewer):
    """Made by `JobPage._action_bar`. The page enables its buttons and writes its message."""

    def __init__(self, press: Callable[["ActionBar", Action, Callable[[], Any]], None]) -> None:
        super().__init__()
        self._press = press
        self.actions: list[Action] = []
        self.buttons, self.message = row(), html("", visible=False)
        self.layout = column(self.buttons, self.message)

    def __panel__(self) -> pn.viewable.Viewable:
        return self.layout

    def add(
        self,
        label: str,
        run: Callable[[], Any],
        *,
        starts: str | None = None,
        check: Callable[[], Any] | None = None,
        **params: Any,
    ) -> pn.widgets.Button:
        """Adds a button. An InputError from `run` shows under the row.

        Args:
            label: Its text.
            run: What it does.
            starts: A kind of job. The button is disabled while one runs, and while a number field in the
                same form or tab has a problem.
            check: Called at each redraw. If it raises an InputError, the button is disabled, and the message
                shows as the reason.
            **params: For the button.
        """
        button = controls.button(label, lambda: self._press(self, action, run), **params)
        action = Action(button, starts, check)
        self.actions.append(action)
        self.buttons.append(button)
        return button

    def sync(self, obstacle: Callable[[Action], str | None], failure: str) -> None:
        """Disables each button that has an obstacle. Under them is the HTML of a failure, or else why."""
        reasons: list[str] = []
        for action in self.actions:
            if action.starts or action.check:
                why = obstacle(action)
                action.button.disabled = why is not None
                reasons += [why] if why and action.button.visible and why not in reasons else []
        text = failure or "".join(map(reason, reasons))
        self.message.param.update(object=text, visible=bool(text))
