"""Compile the plugin, with Debian's JDK 17 and libij-java: python adapters/fiji/build.py."""

import subprocess
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).parent
JAR = HERE / "CartoCell_BMZ.jar"
IMAGEJ = Path("/usr/share/java/ij.jar")


def compiled() -> dict[str, bytes]:
    """Give the files that the jar is to hold. Fiji may still run on Java 8."""
    options = [
        "--release",
        "8",
        "-g:none",
        "-Xlint:all,-options,-path",
        "-Werror",
        "-cp",
        str(IMAGEJ),
    ]
    with tempfile.TemporaryDirectory() as folder:
        sources = map(str, sorted((HERE / "src").rglob("*.java")))
        subprocess.run(["javac", *options, "-d", folder, *sources], check=True)
        classes = sorted(Path(folder).rglob("*.class"))
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in classes}
    return files | {"plugins.config": (HERE / "src" / "plugins.config").read_bytes()}


if __name__ == "__main__":
    files = compiled()
    with zipfile.ZipFile(JAR, "w") as jar:
        for name, content in files.items():
            jar.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
