"""A field for a number. Bokeh's own goes on showing a value that it has refused, and sends the last one."""

import math
import re
from collections.abc import Mapping
from typing import Any, ClassVar

import panel as pn
import param
from bokeh.models.widgets.inputs import TextInput

from mlpexplorer.errors import InputError

_GROUPED = r"[+-]?[1-9]\d{0,2}(%s\d{3})+"  # thousands, with this mark between them
_STYLE = """
:host(.invalid) .bk-input { border-color: var(--mx-failure) !important; }
:host(.invalid)::after { content: var(--problem); display: block; color: var(--mx-failure); font-size: 12px; }
"""


def read_number(text: str, whole: bool = False) -> float | int:
    """Reads a number as people type it. The error says what is needed, and holds none of the text."""
    text = text.strip().replace("−", "-")
    if re.fullmatch(_GROUPED % ("[, ]" if whole else " "), text):
        text = re.sub("[, ]", "", text)
    elif re.fullmatch(_GROUPED % (r"\." if whole else ","), text):  # 1,500 is 1.5 in much of the world
        raise InputError("needs a whole number" if whole else "needs a decimal point, or no comma")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or (whole and not value.is_integer()):
        raise InputError("needs a whole number" if whole else "needs a number")
    return int(value) if whole else value


def _written(value: float | None) -> str:
    return "" if value is None else f"{value:.15g}"


class NumberField(pn.widgets.Widget):
    """Its `value` is what it shows. If that is no number within its range, it has a `problem` instead.

    A field with a `placeholder` may be left empty, and its value is then None.
    """

    value: Any = param.Parameter(doc="While there is a problem, the last value that had none.")
    problem = param.String(doc='Such as "needs a number".')
    whole = param.Boolean(False)
    start = param.Number(None)
    end = param.Number(None)
    placeholder = param.String()
    text = param.String()
    keyed = param.String(doc="The text after each key, before it is entered.")

    _widget_type = TextInput
    _rename: ClassVar[Mapping[str, str | None]] = {
        **dict.fromkeys(["value", "problem", "whole", "start", "end"]),
        **{"text": "value", "keyed": "value_input"},
    }
    _stylesheets: ClassVar[list[Any]] = [_STYLE]

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self.param.watch(lambda _: self._write(), "value", onlychanged=False)
        self.param.watch(lambda *_: self._enter(), ["text", "start", "end"])
        self.param.watch(lambda _: self._mend(), "keyed")
        self.param.watch(lambda _: self._mark(), "problem")
        self._write()

    def _process_property_change(self, props: dict[str, Any]) -> dict[str, Any]:
        return {{"value": "text", "value_input": "keyed"}.get(name, name): new for name, new in props.items()}

    def _read(self, text: str) -> tuple[Any, str]:
        """The value and the problem that this text gives."""
        if self.placeholder and not text.strip():
            return None, ""
        try:
            value = read_number(text, self.whole)
        except InputError as error:
            return self.value, str(error)
        if self.start is not None and value < self.start:
            return self.value, f"must be at least {self.start:,.15g}"
        if self.end is not None and value > self.end:
            return self.value, f"must be at most {self.end:,.15g}"
        return value, ""

    def _write(self) -> None:
        if self._read(self.text) != (self.value, ""):
            self.text = _written(self.value)
            self.problem = self._read(self.text)[1]

    def _enter(self) -> None:
        value, problem = self._read(self.text)
        self.param.update({"problem": problem} | ({"value": value} if value != self.value else {}))

    def _mend(self) -> None:
        """Lifts a problem as it is typed away, since a click on a button that it disables would be lost."""
        if self._read(self.text)[1]:
            self.problem = self._read(self.keyed)[1]

    def _mark(self) -> None:
        others = [name for name in self.css_classes if name != "invalid"]
        self.styles = self.styles | {"--problem": f'"{self.problem}"'}
        self.css_classes = others + ["invalid"] * bool(self.problem)


def check_numbers(*items: Any) -> None:
    """Raises the problem of the first number field, in these widgets and layouts, that has one."""
    for item in items:
        if isinstance(item, NumberField) and item.visible and item.problem:
            raise InputError(f"“{item.label}” {item.problem}.")
        if isinstance(item, pn.layout.ListPanel) and (item.visible or "folded" in item.css_classes):
            check_numbers(*item.objects)
