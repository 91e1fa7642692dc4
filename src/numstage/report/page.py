"""A report as one HTML page. Text gets into it only through `_tag`, which escapes it."""

from __future__ import annotations

import html
import linecache
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from string import Template
from typing import TYPE_CHECKING

from ..errors import Source
from ..graph.printer import Line

if TYPE_CHECKING:
    from .record import Report, Table


class _Markup(str):
    """HTML of our own making."""


def _joined(parts: Iterable[str]) -> _Markup:
    return _Markup("".join(x if isinstance(x, _Markup) else html.escape(x) for x in parts))


def _tag(name: str, /, *parts: str, **attributes: str | None) -> _Markup:
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return _Markup(f"<{name}{written}>{_joined(parts)}</{name}>")


def page(report: Report) -> str:
    listings = report.listings
    nests = [
        _tag("div", _tag("h3", kernel.name), _listing(lines))
        for kernel, lines in zip(report.kernels, listings.nests)
    ]
    views = {name: _listing(lines) for name, lines in listings.graphs.items()}
    views |= {"loop nests": _joined(nests), "assembly": _tag("pre", listings.assembly())}
    tables = list(map(_table, report.tables()))
    first = 1 if report.kernels else 0
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        name=_joined([report.function]),
        summary=_joined([report.summary()]),
        kernels=_joined(tables[:first]),
        source=_joined(_source(report)),
        tabs=_joined(_tag("button", name) for name in views),
        views=_joined(_tag("div", view, hidden="") for view in views.values()),
        tables=_joined(tables[first:]),
    )


def _table(table: Table) -> _Markup:
    def row(cell: str, texts: Sequence[str]) -> _Markup:
        return _tag("tr", *(_tag(cell, text) for text in texts))

    head = [row("th", table.columns)] * (len(table.columns) > 1)
    body = (row("td", texts) for texts in table.rows)
    return _tag("section", _tag("h2", table.title), _tag("table", *head, *body))


def _listing(lines: Iterable[Line]) -> _Markup:
    rows = (_tag("div", text, data_at=at and f"{at.filename}:{at.line}") for text, at in lines)
    return _tag("pre", *rows)


def _source(report: Report) -> Iterator[_Markup]:
    """The functions that the graph comes from, with a bar on each line for its share of time."""
    shown: dict[str, set[int]] = defaultdict(set)
    for source in report.listings.sources:
        shown[source.filename].update(_function_around(source))
    total = sum(x.seconds for x in report.lines) or 1
    shares = {(x.at.file, x.at.line): x.seconds / total for x in report.lines}
    for file, numbers in shown.items():
        rows = [
            _tag(
                "div",
                _tag("span", f"{number:4} "),
                linecache.getline(file, number).rstrip(),
                data_at=f"{file}:{number}",
                class_=None if number - 1 in numbers else "first",
                style=f"--share: {shares.get((file, number), 0):.1%}",
            )
            for number in sorted(numbers)
        ]
        yield _tag("h3", file.rpartition("/")[2], title=file)
        yield _tag("pre", *rows)


def _function_around(source: Source) -> range:
    """Its lines, going by indentation. A lambda or a module has only the line itself."""
    lines = ["", *linecache.getlines(source.filename)]
    header = re.compile(rf"(\s*)def {re.escape(source.function)}\b")
    for first in reversed(range(min(source.line + 1, len(lines)))):
        if found := header.match(lines[first]):
            last, is_outside = source.line, re.compile(rf"\s{{,{len(found[1])}}}[^\s)#]").match
            while last + 1 < len(lines) and not is_outside(lines[last + 1]):
                last += 1
            while not lines[last].strip():
                last -= 1
            return range(first, last + 1)
    return range(source.line, source.line + 1)
