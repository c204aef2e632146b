"""Answers that take a page too long to wait for."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

_thread = ThreadPoolExecutor(1, "advice")  # asking a method anything loads torch, which takes seconds


class Background[Answer]:
    """Works out an answer in a thread, and keeps that to the latest question alone."""

    def __init__(self) -> None:
        self.question: Any = None
        self._future: Future[Answer] | None = None

    def ask(self, question: Any, work: Callable[[], Answer]) -> None:
        """Starts on the work, unless the question is unchanged."""
        if question != self.question:
            self.forget()
            self.question, self._future = question, _thread.submit(work)

    def forget(self) -> None:
        if self._future:
            self._future.cancel()
        self.question = self._future = None

    @property
    def working(self) -> bool:
        return self._future is not None and not self._future.done()

    def answer(self, wait: bool = False) -> Answer | None:
        """None while there is none yet, unless told to wait. It raises whatever the work has raised."""
        return self._future.result() if self._future and (wait or self._future.done()) else None
