"""A report as data, and as text for a terminal."""

from __future__ import annotations

import dataclasses
import fnmatch
import html
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..errors import Source
from ..graph.printer import Line


@dataclass(frozen=True, order=True)
class Place:
    file: str
    line: int

    @staticmethod
    def of(source: Source | None) -> Place | None:
        return source and Place(source.filename, source.line)

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


@dataclass
class Kernel:
    name: str
    lines: list[Place]
    uses: int
    lanes: int
    is_threaded: bool
    notes: list[str]  # why it is not vectorised or not threaded
    seconds: float | None = None  # in a profile
    runs: int | None = None
    device: str = "cpu"


@dataclass
class Transfer:
    """A copy between the host and the GPU. It is skipped if the other side is still up to date."""

    array: str
    to: str  # "cuda" or "cpu"
    at: Place | None
    in_loop: bool
    bytes: int | None


@dataclass
class Call:
    """Work outside our own loops."""

    name: str
    at: Place | None
    is_in_loop: bool
    seconds: float | None = None


@dataclass
class Copy:
    at: Place | None
    bytes: int | None  # on each trip, if the call's sizes decide that


@dataclass
class LineTime:
    at: Place
    seconds: float


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self) -> Iterator[str]:
        """Every column but the last is padded, and a line break in the last indents its rest."""
        rows = [self.columns] * (len(self.columns) > 1) + list(self.rows)
        widths = [max(len(row[k]) for row in rows) for k in range(len(self.columns) - 1)]
        yield self.title
        for *cells, last in rows:
            start = "".join(f"  {cell:{width}}" for cell, width in zip(cells, widths)) + "  "
            yield (start + last.replace("\n", "\n" + " " * len(start))).rstrip()


@dataclass
class Listings:
    """What only the page shows."""

    sources: list[Source]
    graphs: dict[str, list[Line]]  # after each stage
    nests: list[list[Line]]  # of each kernel
    assembly: Callable[[], str]


@dataclass(repr=False)
class Report:
    function: str
    kernels: list[Kernel]
    routines: list[Call]  # matrix products and NumPy's inner loops, called natively
    interpreted: list[Call]
    copies: list[Copy]  # inside loops
    transfers: list[Transfer]
    guards: list[str]
    restagings: list[str]
    rules: dict[str, int]  # how often each fired
    stages: dict[str, float]  # seconds
    peak_bytes: int
    is_peak_complete: bool  # or else data decides the size of some temporaries, which are left out
    lines: list[LineTime]  # in a profile
    seconds: float | None  # of the whole call, in a profile
    listings: Listings = field(compare=False)

    def count(self, glob: str) -> int:
        """How many kernels have a name that matches, each once however often it is used."""
        return sum(fnmatch.fnmatchcase(kernel.name, glob) for kernel in self.kernels)

    def to_json(self) -> str:
        fields = {name: x for name, x in vars(self).items() if x is not self.listings}
        return json.dumps(fields, indent=1, default=dataclasses.asdict)

    def to_html(self) -> str:
        from .page import page

        return page(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page that needs no other file."""
        Path(path).write_text(self.to_html(), encoding="utf-8", errors="backslashreplace")

    def _repr_html_(self) -> str:
        # A frame keeps the page's style and script apart from the notebook's.
        return (
            f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(self.to_html())}" '
            'style="width: 100%; height: 44em; border: 0"></iframe>'
        )

    def __repr__(self) -> str:
        tables = ("\n".join(table.text()) for table in self.tables())
        return "\n\n".join([f"{self.function}: {self.summary()}", *tables])

    def summary(self) -> str:
        memory = ("about " if self.is_peak_complete else "at least ") + _bytes(self.peak_bytes)
        parts = [
            f"{len(self.kernels)} kernel{'s' * (len(self.kernels) != 1)}",
            f"{memory} of temporaries",
            f"compiled in {_time(sum(self.stages.values()))}",
        ]
        return ", ".join(parts + [f"ran in {_time(self.seconds)}"] * (self.seconds is not None))

    def tables(self) -> list[Table]:
        """Those that have any rows. Times and counts of runs appear only in a profile."""

        def measured(*cells: str) -> tuple[str, ...]:
            return cells * (self.seconds is not None)

        def calls(title: str, found: list[Call]) -> Table:
            rows = [
                (x.name, *measured(_time(x.seconds)), _place(x.at) + " in a loop" * x.is_in_loop)
                for x in found
            ]
            return Table(title, ("function", *measured("time"), "where"), rows)

        kernels = [
            (
                *(x.name, _lines(x.lines), str(x.uses), str(x.lanes)),
                x.device if x.device != "cpu" else "yes" if x.is_threaded else "no",
                *measured(_time(x.seconds), str(x.runs)),
                "\n".join(x.notes),
            )
            for x in self.kernels
        ]
        columns = ("name", "lines", "uses", "lanes", "threads", *measured("time", "runs"), "notes")
        lines = [(str(x.at), _time(x.seconds)) for x in self.lines]
        copies = [(_place(x.at), _bytes(x.bytes)) for x in self.copies]
        transfers = [
            (x.array, x.to, _bytes(x.bytes), _place(x.at) + " in a loop" * x.in_loop)
            for x in self.transfers
        ]
        rules = [(name, str(count)) for name, count in self.rules.items()]
        stages = [(name, _time(seconds)) for name, seconds in self.stages.items()]
        tables = [
            Table("Kernels", columns, kernels),
            Table("Time by line", ("line", "time"), lines),
            calls("Native routines", self.routines),
            calls("Interpreted calls", self.interpreted),
            Table("Copies inside loops", ("where", "each trip"), copies),
            Table("Transfers", ("array", "to", "size", "where"), transfers),
            Table("Guards", ("",), [(guard,) for guard in self.guards]),
            Table("Why it was staged again", ("",), [(reason,) for reason in self.restagings]),
            Table("Rules that fired", ("rule", "times"), rules),
            Table("Compile time", ("stage", "time"), stages),
        ]
        return [table for table in tables if table.rows]


def _place(at: Place | None) -> str:
    return str(at or "?")


def _lines(places: Iterable[Place]) -> str:
    """Like `model.py:3-5,9`."""
    runs: dict[str, list[list[int]]] = {}
    for place in sorted(places):
        spans = runs.setdefault(os.path.basename(place.file), [])
        if spans and spans[-1][-1] == place.line - 1:
            spans[-1][1:] = [place.line]
        else:
            spans.append([place.line])
    return " ".join(
        f"{file}:{','.join('-'.join(map(str, span)) for span in spans)}"
        for file, spans in runs.items()
    )


def _scaled(number: float, units: Sequence[str]) -> str:
    while number >= 999.5 and units[1:]:
        number, units = number / 1000, units[1:]
    return f"{number:.3g} {units[0]}"


def _time(seconds: float | None) -> str:
    return "?" if seconds is None else _scaled(seconds * 1e6, ("us", "ms", "s"))


def _bytes(count: int | None) -> str:
    return "depends on data" if count is None else _scaled(count, ("bytes", "kB", "MB", "GB", "TB"))
