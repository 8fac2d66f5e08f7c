import gc
import os
import shutil
import sys
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import real_data
import yaml
from browsers import PROGRAMS, open_browser

import cartocell_bmz as cc
from cartocell_bmz.batch import launch
from cartocell_bmz.cli.main import main
from cartocell_bmz.core.grid import WORKING_VOXEL_SIZE
from cartocell_bmz.io.atomic import write_bytes
from cartocell_bmz.io.labels import encode_stack
from cartocell_bmz.io.tiff_writer import write_stack
from cartocell_bmz.polarity.roles import GROUPS
from cartocell_bmz.runtime import package
from cartocell_bmz.simulate.cutting import Tissue
from cartocell_bmz.simulate.microscope import record_stack
from cartocell_bmz.simulate.spheroid import grow_spheroid
from cartocell_bmz.simulate.spheroid_imaging import ImagingBatch, Scene, image_scene
from cartocell_bmz.simulate.wrong_stain import nuclear_stain
from cartocell_bmz.train.cysts.truth import Example, Truth

ROOT = Path(__file__).parents[1]
MOST_WORKERS = launch._MOST_WORKERS


def pytest_collection_modifyitems(items):
    """Leave to `make test-newest` the tests of what this Python does not support."""
    if sys.version_info < (3, 12):
        items[:] = [item for item in items if not item.get_closest_marker("from_python_3_12")]


def pytest_collection_finish():
    """Spare each garbage collection, which napari often asks for, the modules loaded so far."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a test that lacks its data or its programs fails, whatever makes it skip elsewhere."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"In CI no test may skip: {report.longrepr[2]}"
    return report


@dataclass
class Outcome:
    code: int
    text: str


@pytest.fixture
def cli(capsys):
    """Run a command in this process. Any exception but an exit fails the test."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, "".join(capsys.readouterr()))

    return run


@pytest.fixture(autouse=True)
def private_model_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(package, "user_data_path", lambda *_, **__: tmp_path / "user data")


@pytest.fixture(scope="session", autouse=True)
def one_worker():
    """Start no second worker unasked: it takes longer to start than most tests' images take."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "_MOST_WORKERS", 1)
        yield


@pytest.fixture
def default_workers(monkeypatch):
    """Undo `one_worker`. A command that runs in a process of its own has the default anyway."""
    monkeypatch.setattr(launch, "_MOST_WORKERS", MOST_WORKERS)


@pytest.fixture
def no_figures(monkeypatch):
    """Leave the figures, which take most of a small report's time, to the tests of figures."""
    monkeypatch.setattr("cartocell_bmz.report.plots.files.save_figures", lambda *_: [])


@pytest.fixture(scope="session")
def model():
    return cc.load_model("cysts", "cpu")


@pytest.fixture(scope="session")
def exact_model():
    """The package as it is published: in float32, on ONNX Runtime."""
    return cc.load_model("cysts", "cpu", "onnxruntime")


@pytest.fixture(scope="session")
def sample():
    """A small, clearly imaged cyst."""
    return cc.simulate_cyst(6)


@pytest.fixture(scope="session")
def nuclei(sample):
    """The same cyst with only its DNA stained."""
    rng, cells = np.random.default_rng(0), sample.cells.to_numpy()
    tissue = Tissue(cells, sample.lumens.to_numpy(), WORKING_VOXEL_SIZE)
    dye = nuclear_stain(rng, tissue, Truth.of(cells, tissue.lumens).depth / 255)
    return cc.as_image(record_stack(rng, dye, WORKING_VOXEL_SIZE), WORKING_VOXEL_SIZE)


@pytest.fixture
def exact_maps():
    """Give the maps of a perfect network for some labels."""
    import torch

    from cartocell_bmz.train.cysts.patches import Patches
    from cartocell_bmz.train.cysts.recipe import Recipe

    def maps(cells, lumens):
        example = Example(cells.astype(np.float16), Truth.of(cells, lumens), "labels")
        patches = Patches([example], Recipe.model_construct(patch=cells.shape), torch.device("cpu"))
        targets = patches.cut([(0, np.zeros(3))], None)[1].maps()
        return {name: values[0].float().numpy() for name, values in targets.items()}

    return maps


@pytest.fixture
def stack_file(tmp_path, sample):
    path = tmp_path / "raw" / "cyst.tif"
    write_stack(path, sample.image)
    return path


@pytest.fixture
def real():
    if not real_data.CYST.exists():
        pytest.skip("the real images are not in the repository; set CARTOCELL_DATA")
    return real_data


@pytest.fixture
def authors_wheel():
    path = ROOT / "build" / "biapy-3.1-py3-none-any.whl"
    if not path.exists():
        pytest.skip("`make test` downloads the wheel with the authors' weights")
    return path


@pytest.fixture
def edited_package(tmp_path, model):
    """Zip the bundled model after `edit(rdf, files)` has changed it."""

    def build(edit):
        files = dict(model.package.contents)
        rdf = yaml.safe_load(files["rdf.yaml"])
        edit(rdf, files)
        path = tmp_path / "edited.zip"
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in (files | {"rdf.yaml": yaml.safe_dump(rdf)}).items():
                archive.writestr(name, data)
        return path

    return build


def require(*programs):
    """Give the programs' paths. The test skips if one is missing."""
    paths = [shutil.which(program) for program in programs]
    if not all(paths):
        pytest.skip(f"it needs {' and '.join(map(str, programs))}; .ci/run installs them")
    return paths


@pytest.fixture
def browser(tmp_path):
    """Chromium."""
    with open_browser("chromium", require(*PROGRAMS["chromium"]), tmp_path) as driver:
        yield driver


@pytest.fixture(scope="module", params=PROGRAMS)
def each_browser(request, tmp_path_factory):
    """Chromium, and then Firefox. A module's tests share them, since they are slow to start."""
    programs = require(*PROGRAMS[request.param])
    with open_browser(request.param, programs, tmp_path_factory.mktemp("downloads")) as driver:
        yield driver


@pytest.fixture(scope="session")
def spheroid_stack():
    """Give a clearly imaged (role, z, y, x) slab of a group, on voxels of 1.5 x 0.4 x 0.4 µm."""

    @cache
    def draw(group, seed=0):
        rng = np.random.default_rng([seed, GROUPS.index(group), 9])
        while (dye := grow_spheroid(rng, group)).radius > 17:
            pass
        batch = ImagingBatch(0.3, 0.8, 0.3, 2.3, np.ones(4), np.eye(4), np.full(4, 0.05))
        scene = Scene([group], [dye], np.zeros((1, 3)), 52)
        return image_scene(rng, scene, batch, (1.5, 0.4, 0.4), "slab")

    return draw


@pytest.fixture(scope="session")
def write_spheroid():
    def write(path, stack):
        write_bytes(path, encode_stack(stack.swapaxes(0, 1), (1.5, 0.4, 0.4), "ZCYX"))

    return write
