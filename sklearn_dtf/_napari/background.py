"""Work that runs beside the interface, and can be dropped between its steps."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from qtpy.QtCore import QObject, Qt, Signal

END = object()


class Background(QObject):
    """Takes an iterator's steps on one thread, and reports them on the interface's.

    The interface asks for each step. So the thread only ever sends one signal, and the work ends
    with the window. ``on_end`` gets the exception that ended the steps, or ``None``.
    """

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
        self._step: Future[Any] | None = None
        self._done.connect(self._report, Qt.QueuedConnection)

    @property
    def is_busy(self) -> bool:
        return self._step is not None

    def start(self, steps: Iterator[Any]) -> None:
        """Take these steps in place of any earlier ones."""
        self.stop()
        self._steps, self._step = steps, self._pool.submit(next, steps, END)
        self._step.add_done_callback(self._wake)

    def finish(self) -> None:
        """Make the running step the last, and still report it."""
        self._steps = iter(())

    def stop(self) -> None:
        """Report no more. A step that has begun runs to its end, unheard."""
        if self._step is not None:
            self._step.cancel()
        self._steps, self._step = iter(()), None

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
            self.start(self._steps)
            self._on_step(step.result())
