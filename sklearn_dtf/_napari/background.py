"""Work that runs beside the interface, and can be dropped between its steps."""

from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QProgressBar, QPushButton, QWidget

from .._app.file_labelling import describe_error
from .controls import form, row, text_label

END = object()
Steps = Generator[Any, None, None]


def one_step(function: Callable[..., Any], *arguments: Any) -> Steps:
    """Return work that consists of one call."""
    yield function(*arguments)


class Background(QWidget):
    """Takes a generator's steps on one thread, and gives each to ``on_step`` on the interface's.

    The interface asks for each step, so the work ends with the window. An error that ends the work
    is shown in ``label``. Work that makes notes gets a progress bar and a button that stops it.
    """

    changed = Signal()
    """The work has started or ended."""
    _noted = Signal(str, float)
    _done = Signal()

    def __init__(self, on_step: Callable[[Any], None]) -> None:
        super().__init__()
        self._on_step = on_step
        self._pool = ThreadPoolExecutor(1, "sklearn_dtf")
        self._wanted: Steps | None = None
        self._running: Steps | None = None
        self.label, self.activity = text_label(), text_label()
        # A bar that moves by itself redraws the window, which without a GPU slows updates fivefold.
        self.bar = QProgressBar(textVisible=False)
        self.button = QPushButton("Stop", clicked=self.stop)
        bar_and_button = row(self.bar, self.button, wide=self.bar)
        self.progress = form(QWidget(visible=False), self.activity, bar_and_button)
        form(self, self.label, self.progress)
        self.layout().setFormAlignment(Qt.AlignVCenter)
        self._noted.connect(self.show_progress)
        self._done.connect(self._report, Qt.QueuedConnection)

    @property
    def is_busy(self) -> bool:
        return self._wanted is not None

    def start(self, steps: Steps) -> None:
        """Take these steps in place of any earlier ones."""
        self.stop()
        self._wanted = steps
        self._ask()
        self.changed.emit()

    def stop(self) -> None:
        """Report no more. A step that has begun runs to its end or its next note, unheard."""
        if self._wanted is not None:
            self._step.cancel()
            self._pool.submit(self._wanted.close)  # It may hold a lock, or much memory.
            self._wanted = None
            self.progress.hide()
            self.changed.emit()

    def note(self, text: str, share: float) -> None:
        """Within a step, tell what it is doing; or end it, if it is no longer wanted."""
        if self._running is not self._wanted:
            raise CancelledError
        self._noted.emit(text, share)

    def show_progress(self, text: str, share: float) -> None:
        """A negative share leaves the bar as it is."""
        self.activity.setText(text)
        self.bar.setValue(round(100 * share))
        self.progress.setVisible(self.is_busy)

    def _ask(self) -> None:
        self._step: Future[Any] = self._pool.submit(self._take, self._wanted)
        self._step.add_done_callback(self._wake)

    def _take(self, steps: Any) -> Any:
        self._running = steps
        return next(steps, END)

    def _wake(self, _: Future[Any]) -> None:
        with suppress(RuntimeError):  # Qt has deleted this object, with its window.
            self._done.emit()

    def _report(self) -> None:
        if not (self.is_busy and self._step.done()):
            return
        if (error := self._step.exception()) is not None:
            self.label.setText(describe_error(error))
            self.stop()
        elif (step := self._step.result()) is END:
            self.stop()
        else:
            self._ask()
            self._on_step(step)
