"""Each command in the manual is one that the command line, the Makefile or pip would take."""

import re
import shlex
import tomllib
from contextlib import suppress

import pytest
import typer

from tests.docs.pages import PAGES, examples, prose, save_files
from tests.needs import ROOT
from worldloom.cli import app
from worldloom.pipeline import load_recipe
from worldloom.pipeline.recipe.bundled import bundled_recipes

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
TARGETS = re.findall(r"^([\w./-]+):", (ROOT / "Makefile").read_text(), re.M)
COMMANDS = typer.main.get_command(app)


def whole_commands(page):
    for example in examples("sh", page):
        for line in re.split(r"\n|&&", example.text.replace("\\\n", " ")):
            yield shlex.split(line, comments=True)


def mentioned_commands(page):
    """Those in running text, which may leave out what is required."""
    for span in re.findall(r"`((?:worldloom|make|pip|python)\s[^`]*)`", prose(page)):
        yield shlex.split(re.sub(r"\[(--[^\]]*|[A-Z]+)\]", r"\1", span))


def parse(command, words):
    """The values that the command would be called with. Nothing is run."""
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    return command.make_context("worldloom", [*words]).params


def check(words, is_whole):
    match words:
        case ["worldloom", *rest] if is_whole:
            check_recipe(parse(COMMANDS, rest))
        case ["worldloom", *rest]:
            # A placeholder such as N is a bad value. An unknown flag is another kind of error.
            with suppress(typer.BadParameter, typer.Exit):  # --version exits as it is parsed
                parse(COMMANDS, [word for word in rest if word != "--help"] or ["recipes"])
        case ["make", *rest]:
            assert all(word in TARGETS for word in rest if "=" not in word), words
        case ["pip", "install", *rest]:
            named = re.findall(r"\w+", " ".join(w for w in rest if w.startswith(".[")))
            assert set(named) <= set(EXTRAS) | {"NAME"}, words
        case ["python", "-m", module, *_] if module.startswith(("benchmarks", "studies")):
            path = ROOT / module.replace(".", "/")
            assert path.is_dir() or path.with_suffix(".py").exists(), words
        case ["python", script, *_] if script.endswith(".py"):
            assert (ROOT / script).exists(), words


def check_recipe(given):
    """One that the manual does not spell out is the reader's own, and is called recipe.yaml."""
    assert given.get("like", "quickstart") in bundled_recipes()
    if (recipe := given.get("recipe")) not in (None, "recipe.yaml"):
        recipe = ROOT / recipe if (ROOT / recipe).is_file() else recipe
        load_recipe(recipe, engine=given.get("engine"), overrides=given["overrides"] or ())


@pytest.mark.parametrize("page", PAGES)
def test_its_commands_are_understood(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_files(page, tmp_path)
    for words in whole_commands(page):
        if words[:2] == ["worldloom", "init"]:
            COMMANDS.main(words[1:], standalone_mode=False)
        check(words, is_whole=True)
    for words in mentioned_commands(page):
        check(words, is_whole=False)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("worldloom run quickstart --untill explore", "No such option"),
        ("worldloom jobs stop JOB", "stop"),
        ("worldloom run quickstart --set curriculum.round=2", "unknown key"),
        ("worldloom export runs/rooms", "(?i)missing"),
        ("make tests", "tests"),
        ("pip install '.[robot]'", "robot"),
    ],
)
def test_a_wrong_command_is_noticed(line, message):
    with pytest.raises(Exception, match=message):
        check(shlex.split(line), is_whole=True)


def test_every_command_is_in_the_table_of_commands():
    table = PAGES["docs/reference/runs.md"].partition("| Command | Does |")[2].partition("\n\n")[0]
    assert set(COMMANDS.commands) <= set(re.findall(r"`(\w+)", table))
