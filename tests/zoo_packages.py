"""Packages built to the description that BioImage.IO publishes for the CartoCell models."""

import hashlib
import io
import zipfile

import numpy as np
import torch
import yaml

ARCHITECTURE = """
from pathlib import Path

import torch
from torch import nn

Path({witness!r}).touch()


class U_Net(nn.Module):
    def __init__(self, image_shape, feature_maps, output_channels, z_down, drop_values):
        super().__init__()
        width, step = feature_maps[0], (z_down[0], 2, 2)
        self.first = nn.Sequential(
            nn.Conv3d(image_shape[-1], width, 3, padding="same"),
            nn.BatchNorm3d(width),
            nn.ELU(),
            nn.Dropout(drop_values[0]),
        )
        self.deep = nn.Sequential(nn.MaxPool3d(step), nn.ConvTranspose3d(width, width, step, step))
        self.last = nn.Conv3d(2 * width, output_channels[0], 1)

    def forward(self, x):
        x = self.first(x)
        return self.last(torch.cat([x, self.deep(x)], 1))
"""
KWARGS = {
    "image_shape": [80, 80, 80, 1],
    "feature_maps": [2],
    "output_channels": [3],
    "z_down": [1],
    "drop_values": [0.1],
}


def saved(save, content):
    file = io.BytesIO()
    save(*((file, content) if save is np.save else (content, file)))
    return file.getvalue()


def network_and_files(witness):
    """The architecture file creates `witness` whenever it runs."""
    code, names = ARCHITECTURE.format(witness=str(witness)), {}
    exec(code, names)
    witness.unlink()
    torch.manual_seed(0)
    network = names["U_Net"](**KWARGS).eval()
    network.first[1].running_mean += 0.3
    raw = np.random.default_rng(0).integers(0, 255, (1, 1, 80, 80, 80)).astype(np.float32)
    return network, {
        "unet.py": code.encode(),
        "checkpoint.pth": saved(torch.save, network.state_dict()),
        "test-input.npy": saved(np.save, raw),
        "test-output.npy": saved(np.save, probabilities(network, raw)),
        "documentation.md": b"# A cyst model\n\n## Validation\n",
    }


def probabilities(network, raw):
    with torch.no_grad():
        return network(torch.from_numpy((raw - raw.mean()) / raw.std())).sigmoid().numpy()


def describe(files):
    def file(name):
        return {"source": name, "sha256": hashlib.sha256(files[name]).hexdigest()}

    def tensor(role, channels):
        names = [f"channel{number}" for number in range(channels)]
        axes = [{"type": "batch", "size": 1}, {"type": "channel", "channel_names": names}]
        return {
            "id": f"{role}0",
            "axes": axes + [{"type": "space", "id": axis, "size": 80} for axis in "zyx"],
            "data": {"type": "float32"},
            "test_tensor": file(f"test-{role}.npy"),
        }

    as_float = {"id": "ensure_dtype", "kwargs": {"dtype": "float32"}}
    standardise = {"id": "zero_mean_unit_variance", "kwargs": {"axes": ["channel", "z", "y", "x"]}}
    architecture = file("unet.py") | {"callable": "U_Net", "kwargs": dict(KWARGS)}
    return {
        "type": "model",
        "format_version": "0.5.3",
        "id": "happy-honeybee",
        "name": "3D U-Net for cysts",
        "description": "A stand-in for a CartoCell model.",
        "license": "CC-BY-4.0",
        "authors": [{"name": "An Author", "github_user": "an-author"}],
        "cite": [{"text": "data", "doi": "10.1016/j.crmeth.2023.100597"}],
        "documentation": "documentation.md",
        "tags": ["fluorescence", "cyst", "3d", "pytorch", "biapy", "instance-segmentation"],
        "inputs": [tensor("input", 1) | {"preprocessing": [as_float, standardise, as_float]}],
        "outputs": [tensor("output", 3) | {"postprocessing": [{"id": "sigmoid"}, as_float]}],
        "weights": {
            "pytorch_state_dict": file("checkpoint.pth")
            | {"architecture": architecture, "pytorch_version": "2.4.0+cu118"}
        },
    }


def write_zip(path, files, edit=None, rdf_name="rdf.yaml", folder=""):
    rdf = describe(files)
    if edit:
        edit(rdf)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (files | {rdf_name: yaml.safe_dump(rdf)}).items():
            archive.writestr(folder + name, data)
    return path
