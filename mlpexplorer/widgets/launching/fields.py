"""The fields that choose the true calculator, and a request in the words of a form."""

from collections.abc import Iterable, Mapping
from typing import Any

from mlpexplorer.calculators.named import CALCULATORS
from mlpexplorer.jobs.requests import RunRequest
from mlpexplorer.jobs.searching import offered_calculators
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import html, muted

MOST_BYTES = 50 * 10**6  # in an upload of structures: ample for a band, and quick to check


class CalculatorFields:
    """The calculator, the charge and the spin. `own` names the user's own calculators."""

    def __init__(self, own: Iterable[str]) -> None:
        self._own, named = list(own), offered_calculators()
        offered = {name: name for name in self._own}
        offered |= {title: name for title, name in named.items() if not {title, name} & {*self._own}}
        self.calculator = controls.select("Calculator", offered | {"Choose one…": None}, value="emt")
        self.charge = controls.integer("Charge", value=None, placeholder="as in file", start=-20, end=20)
        self.multiplicity = controls.integer(
            "Multiplicity", value=None, placeholder="as in file", start=1, end=20
        )
        self._suits, self._state = html(""), controls.field_row(self.charge, self.multiplicity)
        self.items = [self.calculator, self._suits, self._state]

    @property
    def for_own_structures(self) -> str | None:
        """No calculator suits every system, and the wrong one would give a result all the same."""
        return self._own[0] if len(self._own) == 1 else None

    @property
    def values(self) -> dict[str, Any]:
        """The fields of a `RunRequest`."""
        name = self.calculator.value or ""
        return {
            "calculator": name,
            "shadows": name in {*self._own} & {*CALCULATORS},
            "charge": self.charge.value if self._takes_state else None,
            "multiplicity": self.multiplicity.value if self._takes_state else None,
        }

    @property
    def _takes_state(self) -> bool:
        return self.calculator.value not in ("emt", None)

    def sync(self) -> None:
        request, self._state.visible = RunRequest(**self.values), self._takes_state
        entry = CALCULATORS[request.calculator] if request.is_named else None
        self._suits.param.update(visible=bool(entry and entry.weights), object=entry and muted(entry.suits))


def fill_fields(fields: Mapping[str, Any], values: Mapping[str, Any]) -> None:
    """A menu that lacks its value, as after a restart with other calculators, is left unchosen."""
    for name, value in values.items():
        fields[name].value = value if controls.offers(fields[name], value) else None


def in_words(fields: Mapping[str, Any], request: RunRequest) -> dict[str, Any]:
    """The request's value of each field as the form shows it, by the field's label."""
    words = {}
    for name, field in fields.items():
        titles = {value: title for title, value in getattr(field, "options", {}).items()}
        words[field.label] = titles.get(value := getattr(request, name), value)
    return {label: value for label, value in words.items() if value not in ("", None)}
