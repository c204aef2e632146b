"""Python for a reader to paste. Every value goes in through `repr`, so a name can never become code."""

from typing import Any

_WIDTH = 88  # characters, beyond which a call gets a line for each argument


class Code(str):
    """An argument that is written as it stands, without quotes. It must never come from a user."""

    def __repr__(self) -> str:
        return str(self)


def call(function: str, /, *arguments: Any, **keywords: Any) -> str:
    """The text of a function call. Keywords that are None are left out."""
    words = [*map(repr, arguments), *(f"{k}={v!r}" for k, v in keywords.items() if v is not None)]
    line = f"{function}({', '.join(words)})"
    return line if len(line) <= _WIDTH else "\n    ".join([f"{function}(", *(f"{w}," for w in words)]) + "\n)"


def as_comment(code: str) -> str:
    return "\n".join(f"# {line}" for line in code.splitlines())


def script(*parts: str) -> str:
    """Join pieces of code into a script, with each import once and at the top."""
    lines = "\n".join(["import mlpexplorer as mx", *filter(None, parts)]).split("\n")
    imports = sorted({line for line in lines if line.startswith(("import ", "from "))})
    imports.sort(key=lambda line: line.startswith("from "))
    return "\n".join([*imports, "", *(line for line in lines if line and line not in imports)])
