"""Every option, declared once with its help and its default. Lengths are in µm.

Those of the section `measuring` are in `measure/settings.py`. The validators import late, so that
a command's `--help` loads none of the science.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from cartocell_bmz.core.choices import AcquisitionSetting, Device, EngineName, Precision, Tests, Top
from cartocell_bmz.core.options import Section, option
from cartocell_bmz.settings.value_types import (
    ANY_LETTER_CASE,
    ANY_WORD_SEPARATOR,
    AS_TEXT,
    EMPTY_IS_NONE,
    NONE_IS_EMPTY,
    ONE_OR_SEVERAL,
    SEPARATED_BY_COMMAS,
    Channel,
    Channels,
    Length,
    Names,
    parsed_by,
)


class ReadingSettings(Section):
    """How files are read as stacks."""

    section: ClassVar[str] = "reading"

    voxel_size: tuple[Length, Length, Length] | None = option(
        None, "The voxel size in µm. Used only where a file gives none.", "Z Y X"
    )
    force_voxel_size: bool = option(False, "Use --voxel-size even where a file states its own.")
    axes: str | None = option(
        None,
        "The order of the axes, such as ZCYX, for files in which the order is unclear.",
        "ORDER",
    )
    force_axes: bool = option(False, "Use --axes even where a TIFF states its own.")
    planes: bool = option(
        False,
        "Read each folder of numbered single-plane TIFFs as stacks.",
        see="predict.md#numbered-planes",
    )
    channel_names: Annotated[tuple[str, ...], SEPARATED_BY_COMMAS] = option(
        (),
        "A name for each channel, in the file's order. Replaces the file's own names.",
        "A,B,C",
        see="predict.md#channels",
    )

    @field_validator("channel_names")
    @classmethod
    def _check_names_differ(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len({name.casefold() for name in names}) < len(names) or any(map(str.isdecimal, names)):
            raise ValueError("give names that differ, and that are not numbers")
        return names

    @field_validator("axes")
    @classmethod
    def _check_axes(cls, axes: str | None) -> str | None:
        from cartocell_bmz.io.images import parse_axes

        return None if axes is None else parsed_by(parse_axes, axes, "axes")

    @model_validator(mode="after")
    def _check_forced_values_are_given(self) -> Self:
        if self.force_voxel_size and not self.voxel_size:
            raise ValueError("`force_voxel_size` needs `voxel_size`")
        if self.force_axes and not self.axes:
            raise ValueError("`force_axes` needs `axes`")
        return self


class CellSettings(Section):
    """Where an image shows its cells, and how large they are."""

    section: ClassVar[str] = "segmenting"

    channel: Channels = option(
        (),
        "A channel that shows cell outlines, by name or by number from 1. Several are averaged, "
        "each with its own contrast.",
        "NAME",
        default_text="needed if there are several",
        is_repeatable=True,
    )
    nuclei: Channel = option(
        None, "The channel of a nuclear stain, such as DAPI.", "CHANNEL", see="nuclei.md"
    )
    nuclei_only: bool = option(
        False,
        "There is no outline stain: count and measure the nuclei.",
        see="nuclei.md#with-no-outline-stain",
    )
    apical: Channel = option(
        None,
        "The channel of an apical marker, which tells apical-in from apical-out cysts.",
        "CHANNEL",
        see="nuclei.md#phenotypes",
    )
    cell_size: Length | None = option(
        None,
        "The cell size: the diameter of a ball with a typical cell's volume.",
        "UM",
        default_text="found in each image",
        see="predict.md#the-cell-size",
    )
    measure_as: Annotated[Literal["auto", "cells", "whole"], ANY_LETTER_CASE] = option(
        "auto",
        "Measure each cell, or only whole cysts and their lumens. With auto, cysts are "
        "measured whole if a cell is under 4 pixels or 2 planes across.",
        see="coarse-images.md",
    )

    @property
    def has_nuclei(self) -> bool:
        """Whether some channel is said to show nuclei."""
        return self.nuclei is not None or self.nuclei_only

    @model_validator(mode="after")
    def _check_no_outlines_with_nuclei_only(self) -> Self:
        if self.nuclei_only and self.channel:
            raise ValueError("`nuclei_only` is for images with no outlines; leave out `channel`")
        return self


class SegmentingSettings(CellSettings):
    """How cells are found."""

    rois: Path | None = option(
        None,
        "ImageJ ROIs around the cysts, to replace automatic detection: a file, or a folder of "
        "files.",
        "PATH",
        see="predict.md#your-own-rois",
    )
    model: str | Path = option(
        "cysts", "The model's name, or the path of its package.", "NAME", see="models.md"
    )
    precision: Annotated[Precision, ANY_LETTER_CASE] = option(
        "auto",
        "The network's precision. With auto, 16 bits are used if they are faster and accurate "
        "enough.",
        see="predict.md#engines",
    )


class SpheroidSettings(Section):
    """How spheroids are measured."""

    section: ClassVar[str] = "polarity"

    channels: str | Mapping[str, str | int] = option(
        {},
        "Each stain's channel, as in basolateral=1,apical=2,actin=3,nuclei=4.",
        "ROLES",
        see="polarity.md",
    )
    middle_plane: bool = option(False, "Take the middle slice as the equator, as the paper does.")
    whole_frame: bool = option(
        False, "Threshold the actin at the brightest 6% of the whole image, as the paper does."
    )

    @field_validator("channels", mode="before")
    @classmethod
    def _parse_roles(cls, given: Any) -> Any:
        from cartocell_bmz.polarity.roles import parse_roles

        if isinstance(given, Mapping):
            given = [f"{role}={channel}" for role, channel in given.items()]
        parts = given if isinstance(given, list | tuple) else [given]
        return parsed_by(parse_roles, parts, "channels") if given else {}

    @property
    def roles(self) -> dict[str, str]:
        """Each stain's channel, in whichever form `channels` was given."""
        assert isinstance(self.channels, Mapping)
        return {role: str(channel) for role, channel in self.channels.items()}


class ClassifyingSettings(SpheroidSettings):
    """How spheroids are measured and classified."""

    model: str | Path = option(
        "polarity",
        "The classifier's name, or the path of its package.",
        "NAME",
        see="polarity-training.md",
    )


class ComparingSettings(Section):
    """What is compared with what. `report` changes these without measuring again."""

    section: ClassVar[str] = "comparing"

    samples: Annotated[Path | None, EMPTY_IS_NONE] = option(
        None,
        "The sample sheet, with the columns file, condition and replicate.",
        "SHEET",
        default_text="one condition, all",
        see="sample-sheets.md",
    )
    pattern: str | None = option(
        None,
        'Conditions from paths, in place of a sheet, as in "{condition}/{replicate}_*".',
        "PATTERN",
        see="sample-sheets.md#conditions-from-paths",
    )
    plate_map: Annotated[Path | None, EMPTY_IS_NONE] = option(
        None,
        "Conditions by well, instead of a sample sheet: grids like the plate, or a table of wells.",
        "FILE",
        see="plate-maps.md",
    )
    dose: str | None = option(
        None,
        "The column of the sheet or plate map that holds the doses, or none.",
        "COLUMN",
        default_text="a plate map's dose or concentration",
        see="doses.md",
    )
    control: str | None = option(
        None,
        "Compare each condition with this one only.",
        "CONDITION",
        default_text="all pairs; of over 24 conditions, each with the first",
    )
    factor: str | None = option(
        None,
        "A second factor: a column of the sheet, time for movies, or none.",
        "COLUMN",
        default_text="a column such as age, day or Time (h)",
        see="comparing-fairly.md#movies",
    )
    unpaired: bool = option(
        False,
        "Paired: the same replicate name in two conditions is one culture. Unpaired: it is two.",
        default_text="paired",
        opposite="--paired",
    )
    tests: Annotated[Tests, ANY_LETTER_CASE, BeforeValidator(lambda given: given or "nested")] = (
        option(
            "nested",
            "Which tests to use. paper gives the CartoCell paper's tests, which ignore the "
            "cultures.",
            see="statistics.md#the-papers-tests",
        )
    )
    ignore_difference: Annotated[
        tuple[Annotated[AcquisitionSetting, ANY_WORD_SEPARATOR], ...], ONE_OR_SEVERAL
    ] = option(
        (),
        "Give p-values even if this microscope setting differs between groups, such as voxel_size.",
        "SETTING",
        is_repeatable=True,
        see="comparing-fairly.md#settings-of-the-microscope",
    )

    @property
    def grouping_columns(self) -> list[str]:
        """The columns of the sample sheet that the options name."""
        return [self.factor] if self.factor else []


class CystComparingSettings(ComparingSettings):
    """Which cysts and features are tested and mapped."""

    primary: Names = option(
        (),
        "Your main outcome: a column of cells or cysts. Its p-value is adjusted separately "
        "from the other features.",
        "FEATURE",
        is_repeatable=True,
        see="columns.md",
    )
    positive: Annotated[tuple[Annotated[str, AS_TEXT], ...], ONE_OR_SEVERAL] = option(
        (),
        "Classify each cell as positive or negative in this channel, as in Ki67 or Ki67=350.",
        "CHANNEL[=THRESHOLD]",
        default_text="a threshold for each culture, from its cells",
        is_repeatable=True,
        see="nuclei.md#positive-cells",
    )
    keep: Names = option(
        (),
        "Include cysts with this flag in the tests, as for tubes or solid tissue. Or give all.",
        "FLAG",
        is_repeatable=True,
        see="columns.md#flags",
    )
    top: Annotated[Top | None, EMPTY_IS_NONE, ANY_LETTER_CASE] = option(
        None,
        "Which slice is the top. The sample sheet's column top overrides this.",
        default_text="the file's z direction, else last",
    )
    feature: Names = option(
        (),
        "Also map and test this cell feature. Give paper for the CartoCell paper's seven features.",
        "FEATURE",
        default_text="height, scutoids, and up to two that differ",
        is_repeatable=True,
    )
    quartiles: bool = option(
        False,
        "Whether the four bands of the polar plots are each cyst's quartiles, or quarters of its "
        "range.",
        default_text="quarters",
        opposite="--quarters",
    )
    split_by: Annotated[tuple[str, ...], ONE_OR_SEVERAL, NONE_IS_EMPTY] = option(
        (),
        "Group the maps by a column of the sheet, by time, by phenotype or by shape_class.",
        "COLUMN",
        default_text="condition",
        is_repeatable=True,
    )

    @field_validator("keep")
    @classmethod
    def _check_flags(cls, flags: tuple[str, ...]) -> tuple[str, ...]:
        from cartocell_bmz.measure.flags import KEEP_ALL, KEEPABLE

        if not set(flags) <= {*KEEPABLE, KEEP_ALL}:
            raise ValueError(f"give {KEEP_ALL}, or any of {', '.join(KEEPABLE)}")
        return flags

    @property
    def grouping_columns(self) -> list[str]:
        """The columns of the sample sheet that the options name."""
        return [name for name in (self.factor, *self.split_by) if name]


class PolarityComparingSettings(ComparingSettings):
    """Which groups spheroids are counted in."""

    groups: Annotated[tuple[str, ...], SEPARATED_BY_COMMAS] = option(
        (),
        "Your own polarity groups, for the rating page. Only rated spheroids count until you "
        "train a model on these groups.",
        "A,B,C",
    )

    @field_validator("groups")
    @classmethod
    def _check_groups_differ(cls, groups: tuple[str, ...]) -> tuple[str, ...]:
        keys = {re.sub(r"[\W_]+", "", group.casefold()) for group in groups} - {"", "reject"}
        if len(keys) != len(groups) or len(groups) not in (0, *range(2, 10)):
            raise ValueError("give 2 to 9 different names, other than 'reject'")
        return groups


class RunningSettings(Section):
    """Where the work is done."""

    section: ClassVar[str] = "running"

    device: Annotated[Device, ANY_LETTER_CASE] = option(
        "auto",
        "Where the network runs. auto takes CUDA if it works, unless the run is too short to gain.",
        see="predict.md#engines",
    )
    engine: Annotated[EngineName, ANY_LETTER_CASE] = option(
        "auto",
        "The library that runs the network. With auto, the fastest is used.",
        see="predict.md#engines",
    )
    workers: int | None = option(
        None,
        "How many images are analysed at once, by local processes or Slurm jobs.",
        "N",
        default_text="one for each core; one job",
        see="batches.md#on-one-computer",
        ge=1,
        le=1024,
    )
    shard: str | None = option(
        None,
        "Analyse only every Nth image, starting with image I. Afterwards, run report to merge "
        "the results.",
        "I/N",
        see="batches.md#as-a-job-array",
    )
    scheduler: str | None = option(
        None,
        "The address of a running Dask scheduler, or its .json file.",
        "ADDRESS",
        see="batches.md#on-a-running-dask-scheduler",
    )
    slurm: bool = option(False, "Run the workers as Slurm jobs.", see="batches.md#through-slurm")
    slurm_cores: int = option(2, "The cores of each job.", "N", ge=1)
    slurm_memory: str = option(
        "8GB",
        "The memory of each job. As for sbatch, a bare 16000 is megabytes.",
        "SIZE",
        pattern=r"^[\d.]+ ?[A-Za-z]*$",
    )
    slurm_time: str = option(
        "04:00:00", "The time limit of each job.", "H:M:S", pattern=r"^[\d:-]+$"
    )
    slurm_partition: str | None = option(
        None,
        "The partition in which the jobs wait.",
        "NAME",
        default_text="Slurm's own",
        pattern=r"^[\w.,-]+$",
    )
    slurm_option: Annotated[
        tuple[Annotated[str, Field(pattern=r"^-[^\r\n]+$")], ...], ONE_OR_SEVERAL
    ] = option(
        (),
        "Any other option of sbatch, as in --slurm-option=--account=lab.",
        "OPTION",
        is_repeatable=True,
    )
    interface: str | None = option(
        None,
        "The network interface over which Slurm jobs reach this command.",
        "NAME",
        default_text="loopback, which serves only jobs on this computer",
        see="batches.md#through-slurm",
        pattern=r"^[\w.:-]+$",
    )

    @model_validator(mode="after")
    def _check_one_place_to_run(self) -> Self:
        if self.slurm and self.scheduler:
            raise ValueError("give `slurm` or `scheduler`, not both")
        if self.shard is not None and not self.shard_numbers:
            raise ValueError("`shard` takes I/N with I from 1 to N, such as 3/10")
        return self

    @property
    def is_on_cluster(self) -> bool:
        """Whether the workers may be on other computers."""
        return bool(self.slurm or self.scheduler)

    @property
    def shard_numbers(self) -> tuple[int, int] | None:
        """Which shard this is, counted from 1, and of how many."""
        found = re.fullmatch(r"(\d+)/(\d+)", self.shard or "")
        if not found:
            return None
        index, count = map(int, found.groups())
        return (index, count) if 1 <= index <= count else None
