"""Running our command line beside the window, so that the window stays responsive."""

import sys
from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import QProcess, QProcessEnvironment, Qt
from qtpy.QtWidgets import QHBoxLayout, QLabel, QPushButton, QVBoxLayout, QWidget

from .. import PROGRAM


def text_label(text: str = "") -> QLabel:
    """Make a label that wraps, and that takes no file name for markup."""
    label = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=True)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setMinimumWidth(100)
    return label


class Command(QWidget):
    """A line of messages and, while a command runs, a button that cancels it."""

    def __init__(self) -> None:
        super().__init__()
        self.message = text_label()
        self.cancel = QPushButton("Cancel")
        self._running = QWidget(visible=False)
        self._process = QProcess(self)
        self._lines: list[str] = []
        self._then: Callable[[], None] | None = None
        row = QHBoxLayout(self._running)
        # Without a graphics card, an animated bar would take almost half a core from the command.
        row.addWidget(QLabel("Working…"), 1)
        row.addWidget(self.cancel)
        column = QVBoxLayout(self)
        column.addWidget(self._running)
        column.addWidget(self.message)
        for layout in (row, column):
            layout.setContentsMargins(0, 0, 0, 0)

        environment = QProcessEnvironment.systemEnvironment()
        environment.insert("PYTHONIOENCODING", "utf-8")
        environment.insert("PYTHONUNBUFFERED", "1")
        self._process.setProcessEnvironment(environment)
        self._process.setProcessChannelMode(QProcess.ProcessChannelMode.MergedChannels)
        self._process.readyRead.connect(self._read)
        self._process.finished.connect(self._finished)
        self.cancel.clicked.connect(self._process.kill)

    @property
    def is_running(self) -> bool:
        """Whether a command has been started and has not ended."""
        return not self._running.isHidden()

    def say(self, text: str, *, is_problem: bool = False) -> None:
        """Show a message."""
        self.message.setStyleSheet("color: #ff7f6b" if is_problem else "")
        self.message.setText(text)

    def start(self, *arguments: str | Path, then: Callable[[], None] | None = None) -> None:
        """Run `cartocell-bmz` with these arguments, and call `then` if it succeeds."""
        if self.is_running:
            self.say("Wait for the command that is running, or cancel it.", is_problem=True)
            return
        self._lines = []
        self._then = then
        self.say("Starting.")
        self._running.show()
        self._process.start(sys.executable, [*PROGRAM, *map(str, arguments)])

    def _read(self) -> None:
        while self._process.canReadLine():
            self._lines.append(bytes(self._process.readLine().data()).decode(errors="replace"))
            self.say(self._lines[-1].strip())

    def _finished(self, code: int, status: QProcess.ExitStatus) -> None:
        self._read()
        self._running.hide()
        if status == QProcess.ExitStatus.CrashExit:
            self.say("It was stopped. Start it again to go on.")
        elif code:
            _, is_named, cause = "".join(self._lines).rpartition("Error: ")
            self.say((cause if is_named else "".join(self._lines[-1:])).strip(), is_problem=True)
        else:
            self.say("".join(self._lines[-2:]).strip())
            if self._then:
                self._then()
