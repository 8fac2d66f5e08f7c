"""Finding, reading and zipping model packages. Nothing in a package is unpacked or executed."""

import hashlib
import io
import re
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from platformdirs import user_data_path
from pydantic import ValidationError

from cartocell_bmz.core.errors import UsageError, describe_validation_error
from cartocell_bmz.core.grid import Array
from cartocell_bmz.io.atomic import atomic_path
from cartocell_bmz.runtime.archive import read_files
from cartocell_bmz.runtime.description import (
    AXIS_ORDER,
    CONFIG_KEY,
    Description,
    File,
    Tensor,
    package_id,
)
from cartocell_bmz.runtime.rdf import RDF_NAME, RDF_NAMES, encode_rdf, read_rdf

BUNDLED = tuple(
    sorted(
        folder.name
        for folder in resources.files("cartocell_bmz.rdf").iterdir()
        if (folder / RDF_NAME).is_file()
    )
)
"""The names of the models that are installed with the program."""

Kind = TypeVar("Kind", bound=Description, covariant=True)
_OtherKind = TypeVar("_OtherKind", bound=Description)


@dataclass(frozen=True)
class Package(Generic[Kind]):
    """A model's description and files.

    Attributes
    ----------
    description
        The parsed `rdf.yaml`.
    contents
        Every file by its name, `rdf.yaml` included.
    origin
        How error messages name the package, such as by its path.
    """

    description: Kind
    contents: Mapping[str, bytes]
    origin: str = "The package"

    @staticmethod
    def from_files(contents: Mapping[str, bytes], origin: str) -> "Package[Description]":
        """Parse the description among these files, and verify every checksum in it."""
        rdf = read_rdf(contents, origin)
        weights = rdf.get("weights")
        if not is_ours(rdf) and isinstance(weights, dict) and "pytorch_state_dict" in weights:
            raise UsageError(
                f"{origin} is a PyTorch package. If it is a CartoCell model, convert it once with "
                f'`cartocell-bmz models import "{origin}"`, and give --model the name it prints.'
            )
        description = _validate(Description, rdf, origin)
        for file in description.files:
            check_checksum(contents, file, origin)
        if (names := [name for name in RDF_NAMES if name in contents]) != [RDF_NAME]:
            # deepImageJ knows the description by only one of its two names.
            others = {name: data for name, data in contents.items() if name not in names}
            contents = others | {RDF_NAME: contents[names[0]]}
        return Package(description, contents, origin)

    def with_files(self, files: Mapping[str, bytes]) -> "Package[Kind]":
        """Give a copy in which these files are added, or replace those of the same names."""
        return replace(self, contents={**self.contents, **files})

    def as_kind(self, kind: type[_OtherKind]) -> "Package[_OtherKind]":
        """Validate the description as that of one kind of model, or raise a `UsageError`."""
        fields = dict(self.description) | {"config": {CONFIG_KEY: self.description.config}}
        return Package(_validate(kind, fields, self.origin), self.contents, self.origin)

    def for_deepimagej(self) -> "Package[Kind]":
        """Give the same model with an `id`, and with its card and covers named by plain strings.

        bioimageio.spec saves those as mappings, which deepImageJ cannot read.
        """
        description = self.description
        rdf = read_rdf(self.contents, self.origin)
        plain = rdf | {"id": description.id or package_id(description.name)}
        names = description.model_dump(include={"documentation", "covers"})
        plain |= {key: value for key, value in names.items() if key in rdf}
        if plain == rdf:
            return self
        return self.with_files({RDF_NAME: encode_rdf(plain)})

    def read(self, file: File) -> bytes:
        """Give one file's bytes."""
        return self.contents[file.source]

    def load_test_tensor(self, tensor: Tensor) -> Array:
        """Load the first test sample of the input or the output.

        Returns
        -------
        Array
            float32, with the tensor's axes in the order channel, z, y, x, and no batch axis.
        """
        try:
            values = np.lib.format.read_array(io.BytesIO(self.read(tensor.test_tensor)))
            axes = [tensor.order.index(axis) for axis in AXIS_ORDER if axis in tensor.order]
            return np.asarray(values.transpose(axes)[0], np.float32)
        except (ValueError, TypeError, IndexError, MemoryError) as error:
            raise UsageError(
                f"{tensor.test_tensor.source} in '{self.description.name}' is not an array of "
                f"numbers with {len(tensor.axes)} axes. Get the package again."
            ) from error

    @cached_property
    def checksums(self) -> dict[str, str]:
        """SHA-256 by file name, which identifies the model in a result.

        It covers the whole package, since `rdf.yaml` holds the checksums of the other files.
        """
        names = [RDF_NAME, *(file.source for file in self.description.recorded_files)]
        return {name: hashlib.sha256(self.contents[name]).hexdigest() for name in names}

    def save(self, path: Path) -> None:
        """Write the BioImage.IO zip. Equal packages give equal bytes."""
        with atomic_path(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            for name, data in sorted(self.contents.items()):
                entry = zipfile.ZipInfo(name)
                entry.external_attr = 0o644 << 16
                # The default level takes seven times as long, for a file a tenth smaller.
                archive.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=1)


class _BundledFiles(Mapping[str, bytes]):
    """The files of a bundled model, each read when it is asked for.

    A run needs a quarter of their bytes, and every worker would hold them all.
    """

    def __init__(self, model: str) -> None:
        folders = (resources.files(f"cartocell_bmz.{part}") / model for part in ("rdf", "models"))
        self._files = {
            file.name: file for folder in folders for file in folder.iterdir() if file.is_file()
        }

    def __getitem__(self, name: str) -> bytes:
        return self._files[name].read_bytes()

    def __contains__(self, name: object) -> bool:
        return name in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


def _validate(kind: type[_OtherKind], rdf: dict[str, Any], origin: str) -> _OtherKind:
    try:
        return kind.model_validate(rdf)
    except ValidationError as error:
        raise UsageError(
            f"{origin} is not a model that cartocell-bmz can run "
            f"({describe_validation_error(error)}). "
            "Give a package from `train`, `models export` or `models import`."
        ) from error


def is_ours(rdf: dict[str, Any]) -> bool:
    """Say whether a description was written by `train` or `models import`."""
    return isinstance(rdf.get("config"), dict) and CONFIG_KEY in rdf["config"]


def is_bundled_as(package: Package[Description], name: str) -> bool:
    """Say whether a package is the bundled model of that name, or an unchanged copy of it."""
    bundled = resources.files("cartocell_bmz.rdf") / name / RDF_NAME
    return package.contents[RDF_NAME] == bundled.read_bytes()


def declared_task(package: Package[Description]) -> object:
    """Give the `task` in the config of a package of unknown kind, or None if it has none."""
    config = package.description.config
    return config.get("task") if isinstance(config, dict) else None


def check_checksum(contents: Mapping[str, bytes], file: File, origin: str) -> None:
    """Require that a file is among `contents`, and has its checksum if one is given."""
    data = contents.get(file.source)
    if data is None or file.sha256 not in (None, hashlib.sha256(data).hexdigest()):
        raise UsageError(
            f"{origin}: {file.source} is missing or differs from its checksum. "
            "Get the package again."
        )


def user_model_folder() -> Path:
    """Give the folder that imported models are kept in."""
    return user_data_path("cartocell-bmz", appauthor=False) / "models"


def imported_model_path(name: str) -> Path:
    """Give the file that an imported model of this name is kept in."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name) or name.lower() in BUNDLED:
        raise UsageError(
            f"'{name}' cannot name an imported model. Give --name with up to 64 letters, digits, "
            f"'-' or '_', other than {', '.join(BUNDLED)}."
        )
    return user_model_folder() / f"{name}.zip"


def installed_models() -> list[str]:
    """Name the bundled models, then the imported ones."""
    return [*BUNDLED, *sorted(path.stem for path in user_model_folder().glob("[!.]*.zip"))]


def open_any_package(model: str | Path) -> Package[Description]:
    """Open a package of any kind of model.

    Parameters
    ----------
    model
        A name from `installed_models`, or the path of a package's zip or folder.

    Returns
    -------
    Package
        With every checksum verified. `Package.as_kind` checks the rest.
    """
    if model in BUNDLED:
        return Package.from_files(_BundledFiles(str(model)), f"The bundled model '{model}'")
    path = user_model_folder() / f"{model}.zip" if model in installed_models() else Path(model)
    if not path.exists():
        raise UsageError(
            f"There is no model '{model}'. Give a package's path or one of: "
            f"{', '.join(installed_models())}. A model of the CartoCell authors must be imported "
            "first: see `cartocell-bmz models import --help`."
        )
    return Package.from_files(read_files(path), str(path))
