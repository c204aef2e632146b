"""Command-line options for the settings of a method, derived from its fields."""

import argparse
from typing import Any

from mlpexplorer.potentials.base import Method
from mlpexplorer.potentials.registry import make_method
from mlpexplorer.potentials.settings import settings_of


def add_method_arguments(parser: argparse.ArgumentParser, method: type[Method]) -> None:
    group = parser.add_argument_group(f"settings of {method.name}")
    for setting in settings_of(method).values():
        default = " ".join(map(str, setting.default or ())) if setting.many else setting.default
        summary = setting.help if setting.default is None else f"{setting.help} (default: {default})"
        options: dict[str, Any] = {"default": setting.default, "help": summary.replace("%", "%%")}
        if setting.kind is bool:
            options["action"] = argparse.BooleanOptionalAction
        else:
            options |= {"type": setting.kind, "choices": setting.choices or None}
            options["nargs"] = "+" if setting.many else None
        group.add_argument(f"--{setting.name.replace('_', '-')}", **options)


def read_method(method: type[Method], arguments: argparse.Namespace) -> Method:
    return make_method(method.name, **{name: getattr(arguments, name) for name in settings_of(method)})
