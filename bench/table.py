"""The benchmark's results, and their printed forms."""

import dataclasses
import enum
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

JSON_VERSION = 1
VERDICTS = {True: "yes", False: "no", None: "-"}


class Source(enum.StrEnum):
    """Where a figure comes from."""

    ESTIMATE = "estimate"
    COUNT = "count"
    SOFTWARE_DRIVER = "software driver"
    CPU = "CPU"
    HARDWARE = "hardware"


@dataclass(frozen=True)
class Row:
    measure: str
    against: str
    goal: str
    figure: str
    # None where the goal is for other conditions.
    met: bool | None
    source: Source
    # Markdown: the profile behind the figure.
    details: str = ""
    # What a reader must know of the figure. Each is printed once, under the table.
    notes: tuple[str, ...] = ()


def grid(header: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    """A Markdown table, padded so that it also reads well in a terminal."""
    cells = [list(header), *([str(cell).replace("|", "\\|") for cell in line] for line in lines)]
    # Prose would make every line as long as the longest.
    widths = [min(max(map(len, column)), 32) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    padded = ([cell.ljust(w) for cell, w in zip(line, widths, strict=True)] for line in cells)
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)


def as_markdown(rows: Sequence[Row], details: bool) -> str:
    summary = grid(
        ["Measure", "Against", "Goal", "Figure", "Met", "Source"],
        ([r.measure, r.against, r.goal, r.figure, VERDICTS[r.met], r.source] for r in rows),
    )
    profiles = [f"### {row.measure}\n\n{row.details}" for row in rows if details and row.details]
    notes = "\n".join(dict.fromkeys(f"- {note}" for row in rows for note in row.notes))
    return "\n\n".join(part for part in [summary, notes, *profiles] if part)


def as_json(rows: Sequence[Row]) -> str:
    document = {"version": JSON_VERSION, "rows": [dataclasses.asdict(row) for row in rows]}
    return json.dumps(document, indent=2, ensure_ascii=False)
