"""What the last release's docs show keeps working, unless the changelog gives an upgrade step."""

import pytest

from tests.surface.comparing import breaks, read_pin, unannounced_breaks
from tests.surface.describing import surfaces
from tests.surface.documented import documented


def test_every_break_has_an_upgrade_step():
    if unannounced := unannounced_breaks(surfaces()):
        advice = "Undo these breaks or, if users gain from one, add its step to CHANGELOG.md:"
        pytest.fail("\n  ".join([advice, *unannounced]), False)


@pytest.mark.parametrize(
    ("part", "subject", "changelog", "is_allowed"),
    [
        ("commands", "worldloom.run.--until", "### Upgrade steps\nReplace `--until`.", True),
        ("commands", "worldloom.run.--until", "### Upgrade steps\n### Added\n`--until`", False),
        ("commands", "worldloom.run.--until", "\n## 0.1\n### Upgrade steps\n`--until`", False),
        ("tables", "samples.answer", "### Upgrade steps\nDo without `answer`.", False),
    ],
)
def test_only_an_upgrade_step_allows_a_break_and_never_of_stored_data(
    part, subject, changelog, is_allowed
):
    today = read_pin(part)
    del today[subject]
    listed = unannounced_breaks({part: today}, f"# Changelog\n## Unreleased\n{changelog}")
    assert listed == ([] if is_allowed else [f"{subject} is gone"])


def test_only_what_the_docs_show_is_promised():
    shown = {
        "worldloom.Loader": ["class"],
        "worldloom.Loader.state_dict": ["function"],
        "worldloom.Loader.state_dict.parameter_on_no_page": ["default 0"],
    }
    hidden = {"worldloom.Loader.member_on_no_page": ["attribute"], "worldloom.OnNoPage": ["class"]}
    assert documented(shown | hidden) == shown


PINNED = {
    "f": ["function"],
    "f.a": ["position 1", "required"],
    "f.b": ["default 1"],
    "key": ["takes integer", "at least 1", "below 9"],
}


@pytest.mark.parametrize(
    ("change", "broken"),
    [
        ({"f": None, "f.a": None, "f.b": None}, ["f"]),
        ({"f.b": ["default 2"]}, ["f.b"]),
        ({"f.b": ["required"]}, ["f.b"]),
        ({"f.a": ["position 2", "required"]}, ["f.a"]),
        ({"f.c": ["required"]}, ["f.c"]),
        ({"key": ["takes integer", "above 1", "below 9"]}, ["key"]),
        ({"key": ["takes integer", "at least 1", "at most 7"]}, ["key"]),
        ({"f.c": ["default 0"]}, []),
        ({"g": ["function"], "g.a": ["required"]}, []),
        ({"f.a": ["position 1", "default 0"]}, []),
        ({"key": ["takes integer", "takes null", "at least 1", "below 9"]}, []),
        ({"key": ["takes integer", "at most 9"]}, []),
    ],
)
def test_an_addition_is_told_from_a_break(change, broken):
    today = {subject: facts for subject, facts in (PINNED | change).items() if facts}
    assert list(breaks(PINNED, today)) == broken
