"""Our packages on their way to other programs and back, and descriptions that are too large."""

import json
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
from cartocell_bmz.cli.options import has_train_extra
from cartocell_bmz.core.grid import WORKING_VOXEL_SIZE
from cartocell_bmz.io.tiff_writer import write_stack
from cartocell_bmz.runtime.description import package_id
from cartocell_bmz.runtime.package import open_any_package
from cartocell_bmz.runtime.rdf import MAX_RDF_BYTES, encode_rdf, read_rdf
from cartocell_bmz.runtime.verify import check_test_output

# bioimageio's libraries warn of one another's old ways.
pytestmark = pytest.mark.filterwarnings("ignore")


def unpack(package, folder):
    """Give the path of its description. A folder is far quicker to write than a zip."""
    folder.mkdir(exist_ok=True)
    for name, content in package.contents.items():
        (folder / name).write_bytes(content)
    return folder / "rdf.yaml"


def description_of(package):
    return yaml.safe_load(package.contents["rdf.yaml"])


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


@pytest.mark.parametrize("name", ["cysts", "cysts-nuclei", "polarity"])
def test_the_zoo_misses_nothing_but_a_maintainer(tmp_path, name):
    from bioimageio.spec import load_description

    description = load_description(unpack(open_any_package(name), tmp_path))
    details = description.validation_summary.details
    (warning,) = (warning.msg for detail in details for warning in detail.warnings)
    assert "maintainers" in warning and not any(detail.errors for detail in details)
    assert description.id == f"cartocell-{name}"


@pytest.mark.parametrize("name", ["cysts", "cysts-nuclei", "polarity"])
def test_a_package_that_bioimageio_saved_again_runs_and_exports(tmp_path, name):
    from bioimageio.spec import save_bioimageio_package_as_folder

    ours, theirs = unpack(open_any_package(name), tmp_path / "ours"), tmp_path / "theirs"
    save_bioimageio_package_as_folder(ours, output_path=theirs)
    loaded = (cc.load_classifier if name == "polarity" else cc.load_model)(
        theirs, "cpu", "onnxruntime"
    )
    assert description_of(loaded.package)["documentation"]["source"] == "README.md"
    assert check_test_output(loaded) < 1e-3
    rdf = description_of(loaded.package.for_deepimagej())
    assert (rdf["documentation"], rdf["covers"]) == ("README.md", ["cover.png"])


def test_groups_named_yes_and_no_survive_bioimageio(tmp_path):
    from bioimageio.spec import save_bioimageio_package

    package, groups = open_any_package("polarity"), ["yes", "no", "On", "true"]
    rdf = read_rdf(package.contents, "polarity")
    rdf["outputs"][0]["axes"][1]["channel_names"] = groups
    package = package.with_files({"rdf.yaml": encode_rdf(rdf)})
    ours = unpack(package, tmp_path / "ours")
    save_bioimageio_package(ours, output_path=tmp_path / "theirs.zip")
    assert open_any_package(tmp_path / "theirs.zip").description.output.channels == groups


def test_the_description_may_have_its_other_name(tmp_path, model):
    unpack(model.package, tmp_path).rename(tmp_path / "bioimageio.yaml")
    assert open_any_package(tmp_path).contents == model.package.contents


def test_a_package_with_no_id_runs_and_gets_one_on_export(tmp_path, cli):
    package, released = open_any_package("polarity"), tmp_path / "released"
    assert package.for_deepimagej().contents == package.contents
    rdf = description_of(package) | {"name": "My-Groups"}
    del rdf["id"]
    unpack(package, released).write_bytes(encode_rdf(rdf))
    assert check_test_output(cc.load_classifier(released, "cpu")) < 1e-3
    assert cli("models", "export", released, "-o", tmp_path / "new.zip").code == 0
    exported = open_any_package(tmp_path / "new.zip")
    assert description_of(exported) == rdf | {"id": "cartocell-my-groups"}


def test_the_documented_bioimageio_script_maps_a_whole_stack(
    tmp_path, monkeypatch, cli, sample, exact_model, edited_package
):
    # Thinner than a tile, and no multiple of anything across.
    stack = sample.image.to_numpy()[17:62, 5:100, 25:72]
    monkeypatch.chdir(tmp_path)
    write_stack(tmp_path / "cyst.tif", cc.as_image(stack, WORKING_VOXEL_SIZE))
    edited_package(lambda rdf, files: None).rename("cysts.zip")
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
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30, 2 * 2**30))
from cartocell_bmz.cli.main import main
for arguments in json.loads(sys.argv[1]):
    try:
        main(arguments)
    except SystemExit as stop:
        assert stop.code == 2
"""
    verbs = ["test", "import"] if has_train_extra() else ["test"]
    runs = [["models", verb, name] for name in ("long.zip", "folder", *small) for verb in verbs]
    command = [sys.executable, "-c", script, json.dumps(runs)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    refused = re.findall(r"Error: (\S+): .* is over 1 MiB, the limit", done.stderr)
    assert refused == [name for *_, name in runs]


def test_a_description_at_the_limit_may_use_aliases(tmp_path, model):
    text = model.package.contents["rdf.yaml"].replace(b"- 0.62\n    - 0.62", b"- &y 0.62\n    - *y")
    assert b"*y" in text
    unpack(model.package, tmp_path).write_bytes(text.ljust(MAX_RDF_BYTES, b"#"))
    assert cc.load_model(tmp_path).description == model.description
