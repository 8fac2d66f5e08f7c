"""The settings of a whole run, and those of one image, put together from the sections.

They inherit their sections, so that an option is `settings.cell_size` whatever its section.
"""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

from pydantic import model_validator

from cartocell_bmz.core.options import Section, section_of
from cartocell_bmz.measure.settings import MeasureSettings
from cartocell_bmz.settings.sections import (
    CellSettings,
    ClassifyingSettings,
    ComparingSettings,
    CystComparingSettings,
    PolarityComparingSettings,
    ReadingSettings,
    RunningSettings,
    SegmentingSettings,
    SpheroidSettings,
)

SECTIONS = ("reading", "segmenting", "measuring", "polarity", "comparing", "running")
"""Every `Section.section`, in the order of the help and the docs."""


class ImageSettings(ReadingSettings):
    """All that decides one image's results, beside the model. Its record keeps them."""

    sheet_options: ClassVar[dict[str, str]] = {"channel_names": "channel_names"}
    """By a sample sheet's column, the option that it sets for a row's images."""


class CystImageSettings(MeasureSettings, CellSettings, ImageSettings):
    """All that decides one image's labels and measurements, beside the model."""

    sheet_options: ClassVar[dict[str, str]] = ImageSettings.sheet_options | {
        name: name for name in ("channel", "nuclei", "apical", "monolayer")
    }

    def for_saved_labels(self) -> Self:
        """Drop the lumen's label: it is cleared in saved labels, and a new cell may have its id."""
        return self.model_copy(update={"lumen_label": None})


class PolarityImageSettings(SpheroidSettings, ImageSettings):
    """All that decides one image's spheroids, beside the model."""

    sheet_options: ClassVar[dict[str, str]] = ImageSettings.sheet_options | {"channel": "channels"}

    @property
    def role_texts(self) -> tuple[str, ...]:
        """Texts such as `nuclei=4`."""
        return tuple(f"{role}={channel}" for role, channel in self.roles.items())


class RunSettings(RunningSettings, ComparingSettings, ReadingSettings):
    """The options that every analysis has."""

    image_settings_type: ClassVar[type[ImageSettings]]

    @model_validator(mode="before")
    @classmethod
    def _flatten(cls, given: Any) -> Any:
        return cls.flattened(given) if isinstance(given, Mapping) else given

    @classmethod
    def flattened(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Bring the options that stand under a section's name up beside the others."""
        sections = {key: given[key] for key in SECTIONS if isinstance(given.get(key), Mapping)}
        flat = {key: value for key, value in given.items() if key not in sections}
        for key, value in flat.items():
            if isinstance(value, Mapping) and key not in cls.model_fields:
                raise ValueError(f"{key} is no section; give one of {', '.join(SECTIONS)}")
        for section, options in sections.items():
            for name, value in options.items():
                if name in cls.model_fields and (own := section_of(cls, name)) != section:
                    raise ValueError(f"{name} belongs in the section {own}, not in {section}")
                if name in flat:
                    raise ValueError(f"{name} is set twice; keep one")
                flat[name] = value
        return flat

    @classmethod
    def report_options(cls) -> set[str]:
        """Name the options that `report` can change."""
        return {name for name in cls.model_fields if section_of(cls, name) == "comparing"}

    def for_image(self, **from_sheet: Any) -> ImageSettings:
        """Give one image's settings, with what its row of the sample sheet sets."""
        kind = self.image_settings_type
        values = {name: getattr(self, name) for name in kind.model_fields}
        for column, value in from_sheet.items():
            if column in kind.sheet_options or column in ReadingSettings.model_fields:
                values[kind.sheet_options.get(column, column)] = value
        return kind.model_validate(values)


class Settings(CystComparingSettings, RunSettings, SegmentingSettings, CystImageSettings):
    """The options of `predict` and `measure`, with `_` for `-`.

    The manual's page "Options" lists them all. The most used are `channel`, `nuclei`, `apical`,
    `voxel_size`, `samples`, `control`, `primary` and `positive`.

    Give them as keywords, or by section: `Settings(cell_size=9)` equals
    `Settings(segmenting={"cell_size": 9})`.

    Raises
    ------
    pydantic.ValidationError
        For a bad value, or an option that these commands do not have.
    """

    image_settings_type: ClassVar[type[ImageSettings]] = CystImageSettings


class PolaritySettings(
    PolarityComparingSettings, RunSettings, ClassifyingSettings, PolarityImageSettings
):
    """The options of `polarity`, given as those of `Settings` are.

    `channels` is a text such as `"basolateral=1,apical=2,nuclei=4"`, or a mapping from each role
    to its channel.
    """

    image_settings_type: ClassVar[type[ImageSettings]] = PolarityImageSettings


def differing_options(first: Section, second: Section, names: Iterable[str]) -> list[str]:
    """List those of these options in which two settings differ."""

    def comparable(value: object) -> object:
        # A channel's number is text if it came from the command line or from a sheet.
        return list(map(str, value)) if isinstance(value, tuple) else value

    return [n for n in names if comparable(getattr(first, n)) != comparable(getattr(second, n))]
