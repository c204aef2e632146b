"""The errors that callers are meant to catch."""


class InputError(ValueError):
    """A mistake in the user's input. The message names the cause and, where there is one, the fix."""


class CalculatorError(RuntimeError):
    """The true calculator failed. Every call that finished before it is kept."""
