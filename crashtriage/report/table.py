"""The rows of `list`. They need no record to be opened, so they stay quick in a large store."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from crashtriage.common.printable import one_line
from crashtriage.model.case import History
from crashtriage.store.records import Summary
from crashtriage.store.store import Group, Store, latest_sources

_HEADINGS = ("ID", "COUNT", "FIRST SEEN", "LAST SEEN", "COMPONENT")
_WIDTHS = (16, 6, 10, 16, 15)
_NARROWEST_TITLE = 30
_MOST_SOURCES = 20


class Row(NamedTuple):
    latest: Summary
    history: History
    versions: list[str]
    crashes: list[Summary]

    @property
    def key(self) -> str:
        return self.latest.key

    @property
    def status(self) -> str:
        if self.history.returned:
            return "RETURNED after its fix"
        return "fixed" if self.history.fixed else ""


def rows_of(store: Store, groups: Iterable[Group]) -> Iterator[Row]:
    """The latest first. They are made one at a time, as holding 100,000 costs more than printing them."""
    for group in sorted(groups, key=_last_seen, reverse=True):
        lists = {crash.versions for crash in group.crashes if crash.versions}
        versions = sorted({version for listed in lists for version in listed.split(", ")})
        yield Row(group.latest, store.history(group), versions, group.crashes)


def _last_seen(group: Group) -> str:
    return max([crash.time for crash in group.crashes])


def row_as_json(row: Row) -> dict[str, Any]:
    latest, history = row.latest, row.history
    return {
        "id": latest.id,
        "signature": {"id": latest.signature, "title": latest.title},
        "kind": latest.kind,
        "signal": latest.signal,
        "component": latest.component,
        "versions": row.versions,
        "sources": latest_sources(row.crashes, _MOST_SOURCES),
        **vars(history),
    }


def table_lines(rows: Iterable[Row], width: int) -> list[str]:
    """On a narrow terminal, a title goes under its row."""
    room = width - sum(_WIDTHS) - 2 * len(_WIDTHS)
    beside = not width or room >= _NARROWEST_TITLE
    layout = "  ".join(f"{{:<{size}}}" for size in _WIDTHS) + "  "
    lines = [layout.format(*_HEADINGS) + ("TITLE" if beside else "")]
    for row in rows:
        history = row.history
        start = layout.format(
            row.key,
            history.count,
            (history.first_seen or "")[:10],
            (history.last_seen or "")[:16].replace("T", " "),
            row.latest.component,
        )
        extras = "; ".join(filter(None, (row.status, ", ".join(row.versions[:4]), history.issue)))
        title = one_line(f"{row.latest.title}  [{extras}]" if extras else row.latest.title)
        if not width:
            lines.append(start + title)
        elif beside:
            lines += textwrap.wrap(title, width, initial_indent=start, subsequent_indent=" " * len(start))
        else:
            lines += textwrap.wrap(start, width) + textwrap.wrap(
                title, width, initial_indent="  ", subsequent_indent="  "
            )
    return [line.rstrip() for line in lines]
