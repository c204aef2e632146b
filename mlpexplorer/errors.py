"""The errors that callers are meant to catch."""


class InputError(ValueError):
    """A mistake in the user's input, such as a damaged file or a setting that is out of range.

    It is a `ValueError`. The message names the cause and, where there is one, the fix. The command line
    prints the message and exits with status 2.
    """


class CalculatorError(RuntimeError):
    """The true calculator failed at a geometry that the run cannot do without, or an executor lost a call.

    It is a `RuntimeError`. A search keeps every finished call in its run folder, and resumes from there.
    """


class OutOfRangeError(CalculatorError):
    """A trained model's calculator was asked for a structure unlike those that the model was trained on.

    It is a `CalculatorError`, so a search steps back from such a structure. The message says what is new
    about it. `model.calculator(extrapolate=True)` raises none.
    """
