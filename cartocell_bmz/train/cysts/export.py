"""A trained U-Net as a BioImage.IO package, with its model card."""

import numpy as np
import torch
from torch import nn

from cartocell_bmz.core.cavities import label_cavities
from cartocell_bmz.core.grid import MDCK_CELL_SIZE, SATURATED_PERCENT, WORKING_VOXEL_SIZE, Array
from cartocell_bmz.io.labels import encode_stack
from cartocell_bmz.report.pictures.overlay import draw_overlay
from cartocell_bmz.runtime.description import Citation, Tensor, input_axes, output_axes
from cartocell_bmz.runtime.engine import REFERENCE
from cartocell_bmz.runtime.package import Package
from cartocell_bmz.runtime.processing import parse_steps
from cartocell_bmz.runtime.verify import check_test_output, official_test
from cartocell_bmz.segment.decode import decode_cells
from cartocell_bmz.segment.decoder_weights import DecoderWeights
from cartocell_bmz.segment.maps import NUCLEUS, OFFSET_SPAN, OFFSETS, SIZE_OCTAVES
from cartocell_bmz.segment.model import (
    DECODER_FILE,
    INPUT_CHANNELS,
    Model,
    ModelConfig,
    ModelDescription,
    read_decoder_weights,
)
from cartocell_bmz.segment.prepare import stretch_contrast
from cartocell_bmz.simulate.sample import simulate_cyst
from cartocell_bmz.simulate.stained import simulate_stained_cyst
from cartocell_bmz.train.cysts.networks import CompactUNet, for_inference, without_nuclei
from cartocell_bmz.train.cysts.recipe import Recipe
from cartocell_bmz.train.cysts.start_model import read_network_weights
from cartocell_bmz.train.export.package import (
    ONNX_FILE,
    TORCHSCRIPT_FILE,
    ModelCard,
    assemble_package,
    describe_tensor,
    file_bytes,
)
from cartocell_bmz.train.export.weights import to_onnx, to_torchscript

_TILE_SIDE = 80
_NUCLEAR_TILE_SIDE = 64
"""Test tensors have the size of the declared tile, so this halves them. We run larger tiles."""
_HALO = 16
_TEST_SEED = 6
# Rounding well within the test's tolerance lets the test output compress tenfold.
_TEST_OUTPUT_STEP = 2.0**-12

_PAPER = Citation(
    text="Andrés-San Román et al. 2023, Cell Reports Methods 3, 100597",
    doi="10.1016/j.crmeth.2023.100597",
)
_MEANINGS = {
    "contour": "the voxel lies beside a cell wall",
    "region": "the voxel belongs to some cell",
    "interior": "the voxel belongs to a cell and is not beside a wall",
    "lumen": "the voxel lies in a lumen",
    "distance": "distance to the cell's edge, as a share of that cell's largest",
    "size": f"the cell's diameter is {MDCK_CELL_SIZE} µm x 2^({SIZE_OCTAVES} x (value - 0.5))",
    "unfamiliar": "the image here shows something other than cell outlines",
    NUCLEUS: "the voxel lies in a nucleus; meaningless if the channel `nuclei` is all 0",
} | {
    name: f"the cell's centre lies {OFFSET_SPAN} x (value - 0.5) voxels further along {name[-1]}"
    for name in OFFSETS
}


def build_package(
    network: nn.Module,
    decoder_weights: DecoderWeights | None,
    recipe: Recipe,
    card: ModelCard,
    *,
    official: bool = True,
) -> Package[ModelDescription]:
    """Export a U-Net in both weight formats, and check that they give what torch does.

    Parameters
    ----------
    network
        One of our U-Nets, which gives logits.
    decoder_weights
        For the compact network. The decoder of the paper's network has none.
    recipe
        It says which network that is, and names its maps.
    card
        The name, and what the README says of training and scores.
    official
        Whether to run `bioimageio test` too, which takes minutes for the paper's network.
    """
    network = for_inference(network)
    raw = _test_stack(recipe)
    stretched = np.stack([stretch_contrast(channel) for channel in raw])
    with torch.no_grad():
        maps = network(torch.from_numpy(stretched)[None]).numpy()
    rounded = (maps / _TEST_OUTPUT_STEP).round() * _TEST_OUTPUT_STEP
    sample = (maps[0] * 255).round().astype(np.uint8).swapaxes(0, 1)
    example = torch.zeros(1, len(raw), 16, 16, 16)
    files = {
        ONNX_FILE: to_onnx(network, example, ("raw", "maps"), {0: "batch", 2: "z", 3: "y", 4: "x"}),
        TORCHSCRIPT_FILE: to_torchscript(network, example),
        "test_input.npy": file_bytes(np.save, raw[None]),
        "test_output.npy": file_bytes(np.save, rounded),
        "sample_input.tif": encode_stack(
            raw.astype(np.uint16).swapaxes(0, 1), WORKING_VOXEL_SIZE, "ZCYX"
        ),
        "sample_output.tif": encode_stack(sample, WORKING_VOXEL_SIZE, "ZCYX"),
        "README.md": _readme(card, recipe).encode(),
    }
    attachments = []
    if decoder_weights:
        files[DECODER_FILE] = decoder_weights.model_dump_json().encode()
        attachments.append(DECODER_FILE)
    subject = "Cells and nuclei" if recipe.nuclei else "Cells"
    package = assemble_package(
        card,
        _describe_tensors(recipe, raw.shape, files),
        _config(recipe),
        files,
        attachments,
        description=f"{subject} of epithelial cysts in 3D, by the {recipe.network} residual U-Net.",
        cite=[_PAPER],
        tags=["3d", "cysts", "epithelia", "fluorescence", "instance-segmentation", "unet"],
    ).as_kind(ModelDescription)
    model = Model(package, REFERENCE)
    check_test_output(model)
    package = package.with_files({"cover.png": _cover(model, raw, maps[0])})
    if official:
        official_test(package, "onnx")
        official_test(package, "torchscript")
    return package


def package_without_nuclei(
    package: Package[ModelDescription], card: ModelCard
) -> Package[ModelDescription]:
    """Make a one-channel package that gives what a two-channel one does from outlines alone."""
    network = CompactUNet()
    network.load_state_dict(without_nuclei(read_network_weights(package).state))
    return build_package(network, read_decoder_weights(package), Recipe(), card)


def _test_stack(recipe: Recipe) -> Array:
    """Cut one (channel, z, y, x) tile from the middle of a simulated cyst."""
    if recipe.nuclei:
        image = simulate_stained_cyst(_TEST_SEED).image.sel(channel=list(INPUT_CHANNELS)).to_numpy()
        side = _NUCLEAR_TILE_SIDE
    else:
        image = simulate_cyst(_TEST_SEED).image.to_numpy()[None]
        side = _TILE_SIDE
    padded = np.pad(image, [(0, 0)] + [(side // 2, side // 2)] * 3, mode="symmetric")
    middle = [slice(size // 2, size // 2 + side) for size in image.shape[1:]]
    return padded[:, *middle].astype(np.float32)


def _cover(model: Model, raw: Array, maps: Array) -> bytes:
    """Draw the cells that a model finds in a stack, from its (channel, z, y, x) maps."""
    description = model.description
    named = dict(zip(description.maps, maps, strict=True))
    cells = decode_cells(
        description.config.decoder, named, WORKING_VOXEL_SIZE, model.decoder_weights
    )
    return draw_overlay(raw, cells, label_cavities(cells > 0), WORKING_VOXEL_SIZE)


def _config(recipe: Recipe) -> ModelConfig:
    is_compact = recipe.network == "compact"
    return ModelConfig(
        voxel_size_um=WORKING_VOXEL_SIZE,
        cell_size_um=MDCK_CELL_SIZE,
        decoder="distance" if is_compact else "paper",
        size_step=(16, 16, 16) if is_compact else (1, 4, 4),
        largest_tile=(128, 128, 128) if is_compact else None,
    )


def _describe_tensors(
    recipe: Recipe, shape: tuple[int, ...], files: dict[str, bytes]
) -> tuple[Tensor, Tensor]:
    channels, *sides = shape
    stretch = {
        "axes": ["z", "y", "x"],
        "min_percentile": SATURATED_PERCENT,
        "max_percentile": 100 - SATURATED_PERCENT,
    }
    raw = describe_tensor(
        "raw",
        input_axes(INPUT_CHANNELS[:channels], dict(zip("zyx", sides, strict=True))),
        files,
        test="test_input.npy",
        sample="sample_input.tif",
        preprocessing=parse_steps(
            {"id": "scale_range", "kwargs": stretch},
            {"id": "clip", "kwargs": {"min": 0.0, "max": 1.0}},
        ),
    )
    axes = output_axes(list(recipe.map_weights), like=raw, halo=_HALO)
    maps = describe_tensor("maps", axes, files, test="test_output.npy", sample="sample_output.tif")
    return raw, maps


def _readme(card: ModelCard, recipe: Recipe) -> str:
    maps = "\n".join(f"| `{name}` | {_MEANINGS[name]} |" for name in recipe.map_weights)
    grid = " x ".join(map(str, WORKING_VOXEL_SIZE))
    command = "cartocell-bmz predict IMAGES -o RESULTS"
    stains = "cell outlines"
    needs = "one channel"
    if recipe.nuclei:
        command += " --channel CHANNEL --nuclei CHANNEL"
        stains = "cell outlines, nuclei or both"
        needs = "two channels, outlines and then nuclei, with all 0 for one that is missing,"
    return f"""# {card.name}

The {recipe.network} residual U-Net of cartocell-bmz. It finds the cells of epithelial cysts in 3D
fluorescence stacks that show {stains}.

## Use

`{command} --model {card.name}.zip` rescales each image, runs the
network and turns its maps into labelled cells. Other programs give the maps only, and need
{needs} at {grid} µm (z, y, x), for cells of about {MDCK_CELL_SIZE} µm.
For larger or smaller cells, scale the voxel size in proportion.

| Output channel | Meaning, from 0 to 1 |
|---|---|
{maps}

## Training

{card.training}

## Validation

The package reproduces its test tensors, a simulated cyst, in both weight formats. That says
nothing of its accuracy.

{card.scores}

## Citation

The method is CartoCell: {_PAPER.text}, doi:{_PAPER.doi}.
"""
