"""Messages that were written for Python and the command line, in the words of a form."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

_FLAG = r" \(--[^()]*\)"
_VALUE = r"""("[^"]*"|'[^']*'|\[[^\]]*\]|[\w+-]+(?:\.\d[\w+-]*)?)"""
_PLACEHOLDERS = {"", "UNIT", "KEY", "FILE"}


def _as_field(field: Any, found: re.Match[str]) -> str:
    label, value = getattr(field, "label", field), (found[1] or "").strip("\"'")
    options = getattr(field, "options", None)
    titles = {str(each): title for title, each in options.items()} if isinstance(options, dict) else {}
    if value in _PLACEHOLDERS or (value == "True" and not titles):
        return f"“{label}”"
    return f"“{label}”: {titles.get(value, value)}"


def in_form_words(message: str, fields: Mapping[str, Any]) -> str:
    """`fields` maps a Python keyword to its widget or its label, and a class's name to the words for it.

    `relax_ends=False (--no-relax-ends)` becomes `“End points”: Keep as they are`.
    """
    for name, field in fields.items():
        if name[0].isupper():
            message = re.sub(rf"\b{name}\b", field, message)
        else:  # with no value, flag or underscore, it may be a plain word, such as "charge"
            alone = r"\b" if "_" in name else f"(?={_FLAG})"
            message = re.sub(rf"(?<![\w'\"]){name}(?:={_VALUE}?|{alone})", partial(_as_field, field), message)
    message = re.sub(r"\b([Pp])ass(?= “)", lambda found: "Set" if found[1] == "P" else "set", message)
    message = re.sub(r"^\w+(Error|Exception): ", "It failed unexpectedly: ", message)
    return re.sub(rf"{_FLAG}|\b[A-Z]\w+(Error|Exception): ", "", message)
