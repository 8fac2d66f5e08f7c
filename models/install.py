"""Make a package from `train` the bundled model: python models/install.py RUN/cysts.zip."""

import sys
from pathlib import Path

from cartocell_bmz.runtime.package import open_package

ROOT = Path(__file__).parents[1]


def install(path: str) -> None:
    """Spread a package over `rdf/` and `models/`. The card, which holds the scores, is kept."""
    package = open_package(path)
    for name, content in package.contents.items():
        part = "rdf" if name in ("rdf.yaml", "cover.png", "README.md") else "models"
        target = ROOT / part / package.description.name / name
        if name != "README.md" or not target.exists():
            target.write_bytes(content)


if __name__ == "__main__":
    install(sys.argv[1])
