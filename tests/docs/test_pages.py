"""Links lead somewhere, and the reference is that of today's schema."""

import os
import re

import pytest

from manual.references import references
from tests.docs.pages import EXAMPLES, PAGES, prose
from tests.needs import ROOT
from worldloom.pipeline.recipe.schema import recipe_schema

REFERENCE = PAGES["docs/reference/recipe.md"]


def links(page):
    """The file and the anchor of each link within the project."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            file = ((ROOT / page).parent / path) if path else ROOT / page
            yield os.path.relpath(file, ROOT), anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES)
def test_each_link_leads_to_a_file_and_to_one_heading(page):
    for file, anchor in links(page):
        assert (ROOT / file).exists(), file
        assert not anchor or anchors(file).count(anchor) == 1, f"{file}#{anchor}"


def test_the_readme_and_the_index_lead_to_every_page_which_the_site_has_too():
    linked = {file for page in ("README.md", "docs/index.md") for file, _ in links(page)}
    assert set(PAGES) - linked == {"README.md"}
    in_site = re.findall(r": (\S+\.md)$", (ROOT / "mkdocs.yml").read_text(), re.M)
    assert {f"docs/{page}" for page in in_site} == {p for p in PAGES if p.startswith("docs/")}


def test_the_gallery_has_every_dataset_kind():
    kinds = re.findall(r"^### `(\w+)` dataset", REFERENCE, re.M)
    assert sorted(re.findall(r"^## `(\w+)`", PAGES["docs/gallery.md"], re.M)) == sorted(kinds)


def test_no_example_is_in_a_language_that_is_not_checked():
    """`jsonl` and `sql` are run with the importer and the readers. One with none is output."""
    assert {example.language for example in EXAMPLES} <= {
        "",
        "jsonl",
        "python",
        "sh",
        "sql",
        "yaml",
    }


def test_the_references_are_current():
    outdated = [name for name, text in references().items() if PAGES[f"docs/{name}"] != text]
    assert not outdated, "run: make reference"


def test_the_reference_has_every_kind_and_key_with_a_meaning():
    schema = recipe_schema()
    for section in (schema, *schema["$defs"].values()):
        for key, found in section.get("properties", {}).items():
            if key == "kind":
                assert f"### `{found['const']}` " in REFERENCE
            else:
                mark = " †" if found.get("operational") else ""
                assert re.search(rf"[`.{{ ]{key}(`{mark}|[.,}}])", REFERENCE), key
    assert not re.findall(r"^\| (`.*?`).*\|  \|$", REFERENCE, re.M), "give these a docstring"
