"""Finding, reading and zipping model packages. Nothing in a package is unpacked or executed."""

import hashlib
import zipfile
import zlib
from dataclasses import dataclass
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

import yaml
from platformdirs import user_data_path
from pydantic import ValidationError

from cartocell_bmz.errors import UsageError, explain
from cartocell_bmz.io.atomic import replacing
from cartocell_bmz.runtime.description import Description, File

BUNDLED = ("cysts",)
PAPER_MODEL = "cartocell-2023"
MAX_PACKAGE_BYTES = 2**30


@dataclass(frozen=True)
class Package:
    """A model's description and files, with every checksum verified."""

    description: Description
    contents: dict[str, bytes]

    @classmethod
    def of(cls, contents: dict[str, bytes], origin: str) -> "Package":
        """Check a package's files; `origin` names it in errors."""
        if "rdf.yaml" not in contents:
            raise UsageError(f"{origin} is no model package: it has no rdf.yaml at its top.")
        try:
            description = Description.model_validate(yaml.safe_load(contents["rdf.yaml"]))
        except (yaml.YAMLError, ValidationError) as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise UsageError(
                f"{origin} is not a model that cartocell-bmz can run ({cause}). "
                "Give a package from `train`, `models export` or `models import`."
            ) from error
        for file in description.files:
            if hashlib.sha256(contents.get(file.source, b"")).hexdigest() != file.sha256:
                raise UsageError(
                    f"{origin}: {file.source} is missing or differs from its checksum. "
                    "Get the package again."
                )
        return cls(description, contents)

    def read(self, file: File) -> bytes:
        """Give one file's bytes."""
        return self.contents[file.source]

    @property
    def checksums(self) -> dict[str, str]:
        """SHA-256 of the two files that decide what the model predicts."""
        names = ("rdf.yaml", self.description.weights.onnx.source)
        return {name: hashlib.sha256(self.contents[name]).hexdigest() for name in names}

    def save(self, path: Path) -> None:
        """Write the BioImage.IO zip. Equal packages give equal bytes."""
        with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            for name, data in sorted(self.contents.items()):
                entry = zipfile.ZipInfo(name)
                entry.external_attr = 0o644 << 16
                archive.writestr(entry, data, zipfile.ZIP_DEFLATED)


def user_model_folder() -> Path:
    """Give the folder that imported models are kept in."""
    return user_data_path("cartocell-bmz", appauthor=False) / "models"


def installed_models() -> list[str]:
    """Name the bundled models, then the imported ones."""
    return [*BUNDLED, *sorted(path.stem for path in user_model_folder().glob("[!.]*.zip"))]


def open_package(model: str | Path) -> Package:
    """Open a model by its name, or by the path of its zip or folder."""
    if model in BUNDLED:
        folders = [
            resources.files(f"cartocell_bmz.{part}") / str(model) for part in ("rdf", "models")
        ]
        return Package.of(_files_in(*folders), f"The bundled model '{model}'")
    path = user_model_folder() / f"{model}.zip" if model in installed_models() else Path(model)
    if path.is_dir():
        _check_size(path, sum(file.stat().st_size for file in path.iterdir()))
        return Package.of(_files_in(path), str(path))
    if path.is_file():
        return Package.of(_files_in_zip(path), str(path))
    advice = (
        "Import the authors' weights first: see `cartocell-bmz models import --help`."
        if model == PAPER_MODEL
        else f"Give a package's path or one of: {', '.join(installed_models())}."
    )
    raise UsageError(f"There is no model '{model}'. {advice}")


def _files_in(*folders: Traversable) -> dict[str, bytes]:
    files = (file for folder in folders for file in folder.iterdir())
    return {file.name: file.read_bytes() for file in files if file.is_file()}


def _files_in_zip(path: Path) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(entry.file_size for entry in archive.infolist()))
            return _files_in(zipfile.Path(archive))
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise UsageError(
            f"{path} is not a whole zip file ({error}). Give a model package."
        ) from error


def _check_size(path: Path, size: int) -> None:
    if size > MAX_PACKAGE_BYTES:
        raise UsageError(f"{path} holds over 1 GiB, the limit for a model package.")
