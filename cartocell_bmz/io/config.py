"""Settings from a TOML file and from options."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from cartocell_bmz.errors import UsageError, explain

_Schema = TypeVar("_Schema", bound=BaseModel)


def load_config(schema: type[_Schema], file: Path | None, **options: Any) -> _Schema:
    """Check a file's settings, then lay the options that are not None over them."""
    stored: dict[str, Any] = {}
    if file:
        try:
            stored = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise UsageError(f"{file} cannot be read as a UTF-8 TOML file: {error}") from error
        # Keys may be typed as the options are spelled.
        stored = {key.lower().replace("-", "_"): value for key, value in stored.items()}
    given = {name: value for name, value in options.items() if value is not None and value != []}
    try:
        return schema.model_validate(stored | given)
    except ValidationError as error:
        where = f"Check {file} and the options" if file else "Check the options"
        raise UsageError(f"{where}. {explain(error)}.") from error
