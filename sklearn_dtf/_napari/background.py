"""Work that runs beside the interface, and can be dropped between its steps."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from qtpy.QtCore import QObject, Qt, Signal

END = object()


def one_step(function: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    """Return work that consists of one call."""
    yield function(*arguments)


class Background(QObject):
    """Takes an iterator's steps on one thread, and reports them on the interface's.

    The interface asks for each step. So the thread only ever sends one signal, and the work ends
    with the window. ``on_end`` gets the exception that ended the steps, or ``None``.
    """

    noted = Signal(str, float)
    _done = Signal()

    def __init__(
        self,
        parent: QObject,
        on_step: Callable[[Any], None],
        on_end: Callable[[BaseException | None], None],
    ) -> None:
        super().__init__(parent)
        self._on_step, self._on_end = on_step, on_end
        self._pool = ThreadPoolExecutor(1, "sklearn_dtf")
        self._steps: Iterator[Any] = iter(())
        self._running = self._steps
        self._step: Future[Any] | None = None
        self._done.connect(self._report, Qt.QueuedConnection)

    @property
    def is_busy(self) -> bool:
        return self._step is not None

    def start(self, steps: Iterator[Any]) -> None:
        """Take these steps in place of any earlier ones."""
        self.stop()
        self._steps = steps
        self._ask()

    def finish(self) -> None:
        """Make the running step the last, and still report it, unless a note ends it."""
        if isinstance(self._steps, Generator):  # It may hold a lock, or much memory.
            self._pool.submit(self._steps.close)
        self._steps = iter(())

    def stop(self) -> None:
        """Report no more. A step that has begun runs to its end or its next note, unheard."""
        if self._step is not None:
            self._step.cancel()
        self.finish()
        self._step = None

    def note(self, text: str, share: float) -> None:
        """Within a step, tell what it is doing; or end it, if it is no longer wanted."""
        if self._running is not self._steps:
            raise CancelledError
        self.noted.emit(text, share)

    def _ask(self) -> None:
        self._step = self._pool.submit(self._take, self._steps)
        self._step.add_done_callback(self._wake)

    def _take(self, steps: Iterator[Any]) -> Any:
        self._running = steps
        return next(steps, END)

    def _wake(self, _: Future[Any]) -> None:
        with suppress(RuntimeError):  # Qt has deleted this object, with its window.
            self._done.emit()

    def _report(self) -> None:
        step = self._step
        if step is None or not step.done():
            return
        if step.exception() is not None or step.result() is END:
            self.stop()
            self._on_end(step.exception())
        else:
            self._ask()
            self._on_step(step.result())
