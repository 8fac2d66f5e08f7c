"""What an earlier run left in a results folder: what still holds, and what would have to go."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from cartocell_bmz.batch.records import Record, Run
from cartocell_bmz.batch.results import Results
from cartocell_bmz.batch.task import Task
from cartocell_bmz.errors import UsageError, listed


@dataclass
class Earlier:
    """Image names, sorted by what is to become of their results."""

    done: set[str] = field(default_factory=set)
    outdated: dict[str, str] = field(default_factory=dict)
    """With the reason."""


def checksum(files: Sequence[Path]) -> str | None:
    """Give a file's SHA-256 or, for several, that of their checksums; None if one is unreadable."""
    try:
        sums = [
            _file_checksum(
                path, path.stat().st_size, path.stat().st_ctime_ns, path.stat().st_mtime_ns
            )
            for path in files
        ]
    except OSError:
        return None
    return sums[0] if len(sums) == 1 else hashlib.sha256("".join(sums).encode()).hexdigest()


@lru_cache(maxsize=64)
def _file_checksum(path: Path, *_state: int) -> str:
    """Read a file once for all its stacks, and again only if it changes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def survey(
    results: Results, before: Run | None, tasks: Sequence[Task], *, overwrite: bool
) -> Earlier:
    """Compare the folder with the tasks, and refuse to lose anything unasked."""
    ours = {planned.image for planned in before.images} if before else set()
    wanted = {task.record.image: task for task in tasks}
    in_the_way = [path for name in wanted.keys() - ours for path in results.files_of(name)]
    inputs = {path.resolve() for task in tasks for path in task.job.files}
    if clash := [
        p for name in ours | wanted.keys() for p in results.files_of(name) if p.resolve() in inputs
    ]:
        raise UsageError(
            f"The results would replace the input {clash[0]}. Give another folder with -o."
        )
    folded = {name.casefold() for name in ours}
    foreign = [
        p
        for p in in_the_way + ([] if before else results.rebuilt_files())
        if p.exists() and p.stem.casefold() not in folded
    ]
    if foreign:
        raise UsageError(
            f"{foreign[0]} is in the way, and no run of ours wrote it. Give another folder with -o."
        )

    earlier = Earlier()
    for name in sorted(ours):
        record = results.read_record(name)
        if not record or record.status == "failed":
            continue
        change = (
            _change(results, record, wanted[name]) if name in wanted else "not among the inputs"
        )
        if change:
            earlier.outdated[name] = change
        elif all(path.exists() for path in results.files_of(name)):
            earlier.done.add(name)
    if earlier.outdated and not overwrite:
        causes = listed((f"{name} ({cause})" for name, cause in earlier.outdated.items()), 5)
        raise UsageError(
            f"{results.folder} holds results that do not belong to this run: {causes}. Give another "
            f"folder with -o, or --overwrite to delete the results of these {len(earlier.outdated)}."
        )
    return earlier


def _change(results: Results, old: Record, task: Task) -> str | None:
    new, labels = task.record, results.image_file("labels", old.image)
    if differing := [name for name, value in new.settings if getattr(old.settings, name) != value]:
        return f"another {differing[0]}"
    if (old.model and old.model.sha256) != (new.model and new.model.sha256):
        return "another model"
    if old.product_version != new.product_version:
        return f"version {old.product_version}"
    if (old.source_sha256, old.position, old.time) != (
        checksum(task.job.files),
        new.position,
        new.time,
    ):
        return "the input changed"
    if labels.exists() and old.labels_sha256 != checksum([labels]):
        return "its labels were edited"
    return None
