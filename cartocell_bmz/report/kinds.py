"""All that differs between cysts, territories, whole cysts and monolayers in a report.

The tests, figures and page ask a `Kind` what there is and what to call it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Kind:
    """What an image's rows of `cysts.csv` are, and how they were measured."""

    name: str
    """Such rows in a sentence, in the plural."""
    noun: str = "cyst"
    """One such row."""
    cell_noun: str = "cell"
    """What a label outlines."""

    has_cells: bool = True
    has_faces: bool = True
    """Whether its cells have shapes, faces and neighbours."""
    has_layers: bool = True
    """Whether it is known to be one layer, or not to be."""
    has_phenotypes: bool = True
    """Whether a round one can be classed by its lumens."""
    is_round: bool = True
    """Whether it has a centre, a shape and a cell count of its own. A field has not."""

    layer: str = "one closed layer around one lumen"
    """What it must be for the features that need one layer."""
    tested: str
    """Sentences on which features are tested in it."""
    on_phenotypes: str = ""
    """Sentences on what limits its phenotypes."""
    on_patches: str = ""
    """A sentence on what maps outline, unless that is cells."""
    on_sections: str = "The lumen is blue."
    """A sentence on what the gallery shows."""

    @classmethod
    def of_all(cls, kinds: Iterable["Kind"]) -> "Kind":
        """Describe an experiment. It has whatever any of its kinds has, and all their sentences."""
        present = list(dict.fromkeys(kinds)) or [CYSTS]
        values: dict[str, Any] = {}
        for name in (field.name for field in fields(cls)):
            own = list(dict.fromkeys(getattr(kind, name) for kind in present))
            if isinstance(own[0], bool):
                values[name] = any(own)
            elif name in ("noun", "cell_noun", "layer"):
                values[name] = getattr(CYSTS, name) if own[1:] else own[0]
            else:
                values[name] = (" and " if name == "name" else " ").join(filter(None, own))
        return cls(**values)


CYSTS = Kind(
    name="cysts measured cell by cell",
    tested=(
        "Heights, faces, neighbours and the other features that need one closed layer use only the "
        "cysts that are one."
    ),
)
TERRITORIES = Kind(
    name="cysts measured by their nuclei",
    cell_noun="territory",
    has_faces=False,
    has_layers=False,
    has_phenotypes=False,
    tested="Only nuclei were stained, so each cell is counted by its nucleus and has no shape.",
    on_phenotypes="Nuclei alone do not show lumens reliably.",
    on_patches="Each patch is the territory of one nucleus.",
    on_sections="The lines part the territories of nuclei, and are no cell outlines.",
)
WHOLE_CYSTS = Kind(
    name="cysts measured whole",
    has_cells=False,
    has_faces=False,
    tested="A cyst that was measured whole has a size, a shape and intensities, but no cells.",
    on_phenotypes=(
        "A cyst measured whole is never called filled. One that is full of cells, or whose lumens "
        "are under about 20 µm across, is called solid."
    ),
)
WHOLE_CYSTS_OF_NUCLEI = replace(
    WHOLE_CYSTS,
    name="cysts measured whole by their nuclei",
    has_layers=False,
    tested=(
        f"{WHOLE_CYSTS.tested} From nuclei alone the lumen's size is not tested, because taller "
        "cells would read as a larger lumen."
    ),
)
MONOLAYERS = Kind(
    name="monolayers",
    noun="field",
    is_round=False,
    layer="one layer for the most part",
    tested=(
        "Each field of a monolayer counts once. Cells that its sides cut have no shape. If the "
        "stain does not outline both ends of the cells, a height is that of their stained sides."
    ),
    on_sections="Of a large field, only the middle is shown.",
)
MONOLAYERS_OF_NUCLEI = replace(
    TERRITORIES, name="monolayers measured by their nuclei", noun="field", is_round=False
)
