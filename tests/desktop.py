"""A virtual screen, and real ImageJ to run on it."""

import os
import subprocess
from pathlib import Path

import numpy as np
from PIL import ImageGrab

IMAGEJ = Path("/usr/share/java/ij.jar")
SECONDS = "150"
# With both installed, qtpy would take PyQt6. The napari extra brings PySide6.
QT_BINDING = os.environ.setdefault("QT_API", "pyside6")


def virtual_screen():
    """Start one, and give its DISPLAY. Qt cannot outlive it, so it ends itself once it is idle."""
    server = "Xvfb -displayfd 1 -nolisten tcp -screen 0 1400x900x24 -terminate 60 2>/dev/null &"
    with subprocess.Popen(server, shell=True, stdout=subprocess.PIPE, text=True) as shell:
        display = f":{shell.stdout.readline().strip()}"
    # It counts as idle only once a first program has left.
    ImageGrab.grab((0, 0, 1, 1), xdisplay=display)
    return display


def run_macro(home, display, code, *, with_windows=False):
    """Give what ImageJ prints. An error in a macro opens a dialog, hence the time limit."""
    macro = home / "macro.ijm"
    macro.write_text(code, "latin-1")
    java = ["java", f"-Duser.home={home}", f"-Dplugins.dir={home}", "-cp", IMAGEJ, "ij.ImageJ"]
    # With port 0 it listens for no other ImageJ.
    done = subprocess.run(
        [
            "timeout",
            "--signal=KILL",
            SECONDS,
            *java,
            "-port0",
            "-macro" if with_windows else "-batch",
            macro,
        ],
        env=os.environ | {"DISPLAY": display, "LC_ALL": "C.UTF-8"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


class User:
    """A hand on napari's real window: its events go through Qt as a person's would."""

    def __init__(self, viewer):
        from qtpy.QtTest import QTest

        self.viewer, self._qt = viewer, QTest
        self._window = viewer.window._qt_window
        self._window.setGeometry(0, 0, 1400, 900)
        self._window.activateWindow()
        assert QTest.qWaitForWindowActive(self._window)

    def open(self, name):
        widget = self.viewer.window.add_plugin_dock_widget("cartocell-bmz", name, True)[1]
        self._qt.qWait(50)
        return widget

    def settle(self):
        self._qt.qWait(1000)

    def wait_for(self, command):
        """Wait for a command's end. Give how often the window answered meanwhile."""
        from qtpy.QtCore import QEventLoop, QTimer

        # qWait would keep a core busy.
        pause = QEventLoop()
        for turns in range(6000):
            if not command.is_running:
                return turns
            QTimer.singleShot(50, pause.quit)
            pause.exec()
        raise TimeoutError(command.message.text())

    def point(self, widget, place):
        place = widget.mapTo(self._window, place.toPoint())
        self._qt.mouseMove(self._window.windowHandle(), place)
        self._qt.qWait(20)
        return place

    def click(self, widget, place):
        from qtpy.QtCore import Qt

        place = self.point(widget, place)
        self._qt.mouseClick(self._window.windowHandle(), Qt.MouseButton.LeftButton, pos=place)
        self._qt.qWait(20)

    def press(self, keys):
        from qtpy.QtGui import QKeySequence

        self._qt.keySequence(self._window.windowHandle(), QKeySequence(keys))
        self._qt.qWait(20)

    def on_canvas(self, layer, voxel):
        """Turn to a voxel's slice, and give napari's canvas and the voxel's place on it."""
        from qtpy.QtCore import QPointF

        world, camera = np.array(layer.data_to_world(voxel)), self.viewer.scene.camera
        self.viewer.dims.set_point(0, world[0])
        self._qt.qWait(20)
        canvas = self._window._qt_viewer.canvas.native
        y, x = (world[1:] - camera.center[1:]) * camera.zoom
        return canvas, QPointF(x + canvas.width() / 2, y + canvas.height() / 2)
