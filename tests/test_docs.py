"""The manual keeps up with the product: its links lead somewhere, and it names every option and JSON field."""

import dataclasses
import re
import typing
from pathlib import Path

import pytest
import typer

from crashtriage.cli.main import build_app
from crashtriage.model.record import Record

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "fixtures" / "README.md", *sorted(DOCS.glob("*.md"))]
COMMANDS = typer.main.get_command(build_app()).commands
PAGES_OF_COMMANDS = {
    "run": ["running"],
    "investigate": ["investigate"],
    "attach": ["hangs"],
    "analyze": ["cores"],
    "list": ["signatures"],
    "show": ["signatures"],
    "report": ["reports", "many-logs"],
    "mark": ["signatures"],
    "remove": ["signatures"],
    "check": ["reduction"],
    "reduce": ["reduction"],
    "debug": ["gdb"],
    "doctor": ["running"],
}
COMMON_OPTIONS = {"--verbose", "--help"}
NOT_IN_JSON = {"finding", "private_names"}


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text("utf-8"))


def links_of(page):
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", prose_of(page)) if "://" not in target]


def anchors_of(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def field_names(annotation):
    if not dataclasses.is_dataclass(annotation):
        return {name for argument in typing.get_args(annotation) for name in field_names(argument)}
    hints = {name: hint for name, hint in typing.get_type_hints(annotation).items() if name not in NOT_IN_JSON}
    return set(hints).union(*map(field_names, hints.values()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_resolve(page):
    assert [link for link in links_of(page) if not resolves(page, link)] == []


def test_the_index_leads_to_every_page():
    linked = {link.partition("#")[0] for link in links_of(DOCS / "README.md")}
    assert {page.name for page in DOCS.glob("*.md")} - linked == {"README.md"}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_an_example_and_all_its_options_are_described(name):
    text = "".join((DOCS / f"{page}.md").read_text("utf-8") for page in PAGES_OF_COMMANDS[name])
    spellings = [word for parameter in COMMANDS[name].params for word in parameter.opts + parameter.secondary_opts]
    options = {word for word in spellings if word.startswith("--")} - COMMON_OPTIONS
    assert options - set(re.findall(r"--[a-z-]+", text)) == set()
    assert f"$ crashtriage {name}" in text


def test_every_json_field_is_described():
    spans = re.findall(r"`([^`]+)`", prose_of(DOCS / "json.md"))
    described = {name for span in spans for name in span.split(".")}
    assert field_names(Record) - described == set()
