"""A form for the settings of a method, derived from its fields."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import panel as pn

from mlpexplorer.errors import InputError
from mlpexplorer.potentials.registry import method_class
from mlpexplorer.settings import Setting, settings_of
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import column, html, muted
from mlpexplorer.widgets.common.number_field import read_number

_IN_FIT_FORM = ("forces", "baseline")


def _as_text(setting: Setting, value: Any) -> str:
    return "" if value is None else " ".join(map(str, value)) if setting.many else str(value)


def _widget(setting: Setting) -> Any:
    if setting.choices or setting.kind is bool:
        choices = [None] * setting.optional + list(setting.choices or (True, False))
        named = {"default" if each is None else str(each): each for each in choices}
        return controls.select(setting.name, named, value=setting.default)
    # As text, since a number field can hold neither 1e-10 nor a list.
    hint = _as_text(setting, setting.default) or "default"
    return controls.text(setting.name, placeholder=hint)


def _value(setting: Setting, widget: Any) -> Any:
    if isinstance(widget, pn.widgets.Select):
        return widget.value
    if not (text := widget.value.strip()):
        return setting.default
    if setting.kind is str and not setting.many:
        return setting.check(text)
    try:
        values = tuple(_item(setting, word) for word in (_words(setting, text) if setting.many else [text]))
    except InputError as error:
        raise InputError(f"The setting {setting.name} {error}, not {text!r}.") from None
    return setting.check(values if setting.many else values[0])


def _words(setting: Setting, text: str) -> list[str]:
    """A comma parts the items of a list, unless it can be a decimal one."""
    decimal_comma = setting.kind is float and "." not in text
    return re.sub(r";|,(?!\d)" if decimal_comma else "[;,]", " ", text).split()


def _item(setting: Setting, word: str) -> Any:
    return word if setting.kind is str else read_number(word, whole=setting.kind is int)


class SettingsForm:
    def __init__(
        self, method: type, changed: Callable[[], Any], entries: dict[str, Any] | None = None
    ) -> None:
        self._settings = {
            name: each for name, each in settings_of(method).items() if name not in _IN_FIT_FORM
        }
        self._widgets = {name: _widget(each) for name, each in self._settings.items()}
        for name, entry in (entries or {}).items():
            if name in self._widgets and controls.offers(self._widgets[name], entry):
                with suppress(ValueError):  # another version's field of this name
                    self._widgets[name].value = entry
        helps = (html(muted(each.help), margin=(0, 10, 4, 10)) for each in self._settings.values())
        self.layout = column(
            *(item for both in zip(self._widgets.values(), helps, strict=True) for item in both)
        )
        controls.on_change(changed, *self._widgets.values())

    def values(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        given = {name: _value(each, self._widgets[name]) for name, each in self._settings.items()}
        return {name: value for name, value in given.items() if value != self._settings[name].default}

    def fill(self, values: dict[str, Any]) -> None:
        """Shows these settings, and the defaults of all others."""
        for name, widget in self._widgets.items():
            setting = self._settings[name]
            if isinstance(widget, pn.widgets.Select):
                widget.value = values.get(name, setting.default)
            else:
                widget.value = _as_text(setting, values.get(name))

    @property
    def entries(self) -> dict[str, Any]:
        """What the fields hold, whether that is valid or not."""
        return {name: widget.value for name, widget in self._widgets.items()}


class MethodSettings:
    """The fold "Settings". A method's form is made when it is first needed, as that loads the method."""

    def __init__(self, changed: Callable[[], Any]) -> None:
        self._changed, self._forms = changed, dict[str, SettingsForm]()
        self._recalled: dict[str, dict[str, Any]] = {}
        self.fold = controls.Fold("Settings")
        self.fold.layout.visible = False

    @property
    def value(self) -> dict[str, dict[str, Any]]:
        """Each method's entries, for a page to remember."""
        return self._recalled | {name: form.entries for name, form in self._forms.items()}

    @value.setter
    def value(self, entries: dict[str, dict[str, Any]]) -> None:
        self._recalled = dict(entries)

    def has_form(self, method: str) -> bool:
        return method in self._forms

    def of(self, method: str) -> SettingsForm:
        if method not in self._forms:
            self._forms[method] = SettingsForm(
                method_class(method), self._changed, self._recalled.get(method)
            )
        return self._forms[method]

    def show(self, method: str) -> None:
        """Hides the fold if there is no method."""
        self.fold.layout.visible = bool(method)
        if method and self.fold.body.objects != [self.of(method).layout]:
            self.fold.body.objects = [self.of(method).layout]
