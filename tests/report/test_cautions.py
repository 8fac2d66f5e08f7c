import pandas as pd

from cartocell_bmz.core.notes import Note, NoteCode
from cartocell_bmz.report.cautions import find_cautions, unequal_layers
from cartocell_bmz.report.kinds import CYSTS
from cartocell_bmz.stats.design import Design


def cautions(notes=None, confounded_by=()):
    images = pd.DataFrame({"image": list("abc"), "condition": "all", "status": "ok"})
    tests = pd.DataFrame({"confounded_by": confounded_by})
    cysts, stains = images.assign(reason=""), images.assign(stain="actin")
    return find_cautions(images, cysts, "cysts", tests, stains, Design([]), {}, notes or {})


def test_a_note_counts_by_its_code_and_not_by_its_words():
    notes = {
        "a": [Note(NoteCode.TOO_COARSE_FOR_SCUTOIDS, "Any words.")],
        "b": [Note(NoteCode.GAPS_CLOSED, "Any words.")],
    }
    assert cautions(notes) == ["Any words. This is so in 1 of 3 images."]


def test_a_loss_for_one_reason_is_not_said_to_be_mainly_for_it():
    images = pd.DataFrame({"condition": list("aabb"), "status": ["failed", "ok", "ok", "ok"]})
    cysts, stains = images.assign(reason=""), images.assign(stain="actin")
    tests = pd.DataFrame({"confounded_by": [""]})
    (caution,) = find_cautions(images, cysts, "cysts", tests, stains, Design([]), {}, {})
    assert "left out, for a failed analysis: 1 of 2 (50%) in a" in caution


def test_each_confounding_setting_is_named_once():
    (caution,) = cautions(confounded_by=["", "gain;light_power", "light_power"])
    assert caution.count("gain") == 2 and caution.count("light power") == 1
    assert "no p for 2 of the tests" in caution and caution.endswith("--ignore-difference gain.")


def test_conditions_with_few_closed_layers_share_one_warning():
    closed = {"wt": 10, "a": 4, "b": 1, "c": 10}
    rows = [(name, n < count) for name, count in closed.items() for n in range(10)]
    cysts = pd.DataFrame(rows, columns=["condition", "is_one_layer"]).astype({"is_one_layer": int})
    (caution,) = unequal_layers(cysts.assign(status="ok"), Design([], control="wt"), CYSTS)
    assert "9 of 10 (90%) in b, and 0 of 10 (0%) in wt." in caution
    assert "also more common in a." in caution
