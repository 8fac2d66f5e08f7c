"""The errors that users are meant to read."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class CartoCellError(Exception):
    """A problem that the user can solve. The message names the cause and the fix."""


class UsageError(CartoCellError):
    """The request itself is wrong, so nothing was run."""


class ImageMovedError(UsageError):
    """An image of a results folder is no longer where it was."""


class LabelsReplacedError(CartoCellError):
    """The saved labels have been replaced since they were opened for proofreading."""


def describe_validation_error(error: "ValidationError") -> str:
    """Format pydantic's validation errors as one line, each after the key that it is about."""
    findings = []
    for finding in error.errors():
        key = ".".join(str(part) for part in finding["loc"])
        text = "no such setting" if finding["type"] == "extra_forbidden" else finding["msg"]
        findings.append(f"{key}: {text}".removeprefix(": ").replace("Value error, ", ""))
    return "; ".join(findings)


def listed(items: Iterable[object], most: int = 20) -> str:
    """Join items with commas for a message. Those after the first `most` are only counted."""
    texts = [str(item) for item in items]
    shown = ", ".join(texts[:most])
    return f"{shown} and {len(texts) - most} more" if len(texts) > most else shown


def how_to_add(part: str) -> str:
    """Say how to install an optional part, such as `napari`, in words that suit any installer."""
    return (
        f"repeat your install command with {part} added to its optional parts, as in "
        f'pip install ".[{part}]"'
    )
