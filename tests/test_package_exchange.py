"""Our packages on their way to other programs and back, and descriptions that are too large."""

import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import tifffile
import yaml
from conftest import ROOT

import cartocell_bmz as cc
from cartocell_bmz.api import write_stack
from cartocell_bmz.grid import WORKING_VOXEL_SIZE
from cartocell_bmz.runtime.either import load_either
from cartocell_bmz.runtime.engine import Compute
from cartocell_bmz.runtime.package import open_any_package
from cartocell_bmz.runtime.rdf import MAX_RDF_BYTES, encode_rdf, package_id, read_rdf
from cartocell_bmz.runtime.verify import replay, replay_classifier

# bioimageio's libraries warn of one another's old ways.
pytestmark = pytest.mark.filterwarnings("ignore")


def description_in(path):
    with zipfile.ZipFile(path) as archive:
        return yaml.safe_load(archive.read("rdf.yaml"))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("My_Cysts-2", "cartocell-my_cysts-2"),
        ("cartocell-2023", "cartocell-2023"),
        ("Zysten (März)", "cartocell-zysten-m-rz"),
    ],
)
def test_any_name_gives_an_id_that_bioimageio_allows(name, expected):
    from bioimageio.spec.model.v0_5 import ModelId

    assert ModelId(package_id(name)) == expected


@pytest.mark.parametrize("name", ["cysts", "polarity"])
def test_the_zoo_misses_nothing_but_a_maintainer(tmp_path, name):
    from bioimageio.spec import load_description

    open_any_package(name).save(tmp_path / "package.zip")
    description = load_description(tmp_path / "package.zip")
    details = description.validation_summary.details
    (warning,) = (warning.msg for detail in details for warning in detail.warnings)
    assert "maintainers" in warning and not any(detail.errors for detail in details)
    assert description.id == f"cartocell-{name}"


@pytest.mark.parametrize("name", ["cysts", "polarity"])
def test_a_package_that_bioimageio_saved_again_runs_and_exports(tmp_path, cli, name):
    from bioimageio.spec import save_bioimageio_package

    ours, theirs, again = (tmp_path / f"{stem}.zip" for stem in ("ours", "theirs", "again"))
    open_any_package(name).save(ours)
    save_bioimageio_package(ours, output_path=theirs)
    assert description_in(theirs)["documentation"]["source"] == "README.md"
    loaded = load_either(theirs, Compute("cpu", precision="float32"))
    assert (replay if name == "cysts" else replay_classifier)(loaded) < 1e-3
    assert cli("models", "export", theirs, "-o", again).code == 0
    rdf = description_in(again)
    assert (rdf["documentation"], rdf["covers"]) == ("README.md", ["cover.png"])


def test_groups_named_yes_and_no_survive_bioimageio(tmp_path):
    from bioimageio.spec import save_bioimageio_package

    package, groups = open_any_package("polarity"), ["yes", "no", "On", "true"]
    rdf = read_rdf(package.contents, "polarity")
    rdf["outputs"][0]["axes"][1]["channel_names"] = groups
    package.contents["rdf.yaml"] = encode_rdf(rdf)
    package.save(tmp_path / "ours.zip")
    save_bioimageio_package(tmp_path / "ours.zip", output_path=tmp_path / "theirs.zip")
    assert open_any_package(tmp_path / "theirs.zip").description.groups == groups


def test_the_description_may_have_its_other_name(tmp_path, model):
    for name, content in model.package.contents.items():
        (tmp_path / name.replace("rdf.yaml", "bioimageio.yaml")).write_bytes(content)
    assert open_any_package(tmp_path).contents == model.package.contents


def test_a_package_with_no_id_runs_and_gets_one_on_export(edited_package, cli, model):
    def as_released(rdf, _):
        del rdf["id"]
        rdf["name"] = "My-Cysts"

    released = edited_package(as_released)
    exported = released.with_name("exported.zip")
    assert replay(cc.load_model(released, "cpu", precision="float32")) < 1e-3
    assert cli("models", "export", released, "-o", exported).code == 0
    assert description_in(exported) == description_in(released) | {"id": "cartocell-my-cysts"}
    assert cli("models", "export", "cysts", "-o", exported, "--overwrite").code == 0
    assert open_any_package(exported).contents == model.package.contents


def test_the_documented_bioimageio_script_maps_a_whole_stack(
    tmp_path, monkeypatch, cli, sample, exact_model
):
    # Thinner than a tile, and no multiple of anything across.
    stack = sample.image.to_numpy()[17:62, 5:100, 25:72]
    monkeypatch.chdir(tmp_path)
    write_stack(tmp_path / "cyst.tif", cc.as_image(stack, WORKING_VOXEL_SIZE))
    cli("models", "export", "cysts", "-o", "cysts.zip")
    page = (ROOT / "docs" / "other-programs.md").read_text("utf-8")
    (script,) = re.findall(r"```python\n(.*?)```", page, re.S)
    exec(script, {})

    theirs = tifffile.imread("cyst_maps.tif").swapaxes(0, 1)
    ours = np.stack(list(exact_model.probabilities(stack).values()))
    assert theirs.shape == ours.shape == (9, 45, 95, 47)
    # The two pad and tile differently. One voxel off, walls overlap by 0.6 and tissue by 0.94.
    for channel, least_overlap in ((0, 0.8), (1, 0.97)):
        first, second = theirs[channel] > 0.5, ours[channel] > 0.5
        assert (first & second).sum() / (first | second).sum() > least_overlap
    assert "0.7 x 0.62 x 0.62 µm" in cli("info", "cyst_maps.tif").text


def nested_aliases(form):
    """Give 12 lines that stand for 10 ** 11 values."""
    lines = ["level0: &level0 {key: value}"]
    for level in range(1, 12):
        aliases = ", ".join([f"*level{level - 1}"] * 10)
        lines.append(f"level{level}: &level{level} {form % aliases}")
    return "\n".join(lines).encode()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_oversized_descriptions_are_refused_in_little_memory(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "long.zip", "w", zipfile.ZIP_DEFLATED, True, 1) as archive,
        archive.open("rdf.yaml", "w") as file,
    ):
        for _ in range(300):
            file.write(b"- 1\n" * 250_000)
    (tmp_path / "folder").mkdir()
    with (tmp_path / "folder" / "bioimageio.yaml").open("wb") as file:
        file.truncate(300 * 10**6)
    small = {
        "lists.zip": nested_aliases("[%s]"),
        "merges.zip": nested_aliases("{<<: [%s]}"),
        "loop.zip": b"inputs: &inputs [*inputs]",
        "text.zip": b"name: &name " + b"x" * 10_000 + b"\ntags: [" + b"*name," * 1000 + b"]",
    }
    for name, text in small.items():
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("rdf.yaml", text)
    script = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30, 2 * 2**30))
from cartocell_bmz.cli.main import main
for path in sys.argv[1:]:
    for command in (["test", path], ["export", path, "-o", "new.zip"], ["import", path]):
        try:
            main(["models", *command])
        except SystemExit as stop:
            assert stop.code == 2
"""
    names = ["long.zip", "folder", *small]
    command = [sys.executable, "-c", script, *names]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    refused = re.findall(r"Error: (\S+): .* is over 1 MiB, the limit", done.stderr)
    assert refused == [name for name in names for _ in range(3)]


def test_a_description_at_the_limit_may_use_aliases(tmp_path, model):
    for name, content in model.package.contents.items():
        (tmp_path / name).write_bytes(content)
    text = model.package.contents["rdf.yaml"].replace(b"- 0.62\n    - 0.62", b"- &y 0.62\n    - *y")
    assert b"*y" in text
    (tmp_path / "rdf.yaml").write_bytes(text.ljust(MAX_RDF_BYTES, b"#"))
    assert open_any_package(tmp_path).description == model.description
