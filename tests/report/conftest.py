import pytest

from tests.needs import library, program
from tests.report.kinds import MARKUP
from tests.runs import LAKES, ROOMS, make_run, write_recipe
from worldloom import pipeline
from worldloom.report import write_report


@pytest.fixture(scope="session")
def rooms(tmp_path_factory):
    return make_run(
        tmp_path_factory.mktemp("rooms"),
        environments={"rooms": ROOMS | {"scenes": {"procedural": 1, "rooms": {"max": 1}}}},
        curriculum={"rounds": 2, "episodes": 6, "horizon": {"kind": "list", "turns": [5, 8]}},
        datasets=[{"kind": "path_to_view", "samples": 3}, {"kind": "view_to_path", "samples": 3}],
    )


@pytest.fixture(scope="session")
def lakes(tmp_path_factory):
    return make_run(
        tmp_path_factory.mktemp("lakes"),
        environments={"lakes": LAKES | {"scenes": {"procedural": 40}}},
        curriculum={"rounds": 2, "episodes": 200},
        datasets=[{"kind": "path_to_view", "samples": 10}],
    )


@pytest.fixture(scope="session")
def stairs(tmp_path_factory):
    """Markup in every text, and a fault in the episodes of one of its two instances."""
    recipe = write_recipe(
        tmp_path_factory.mktemp("stairs"),
        engine="tests.runs:InProcess",
        environments={"stairs": {"kind": "tests.report.kinds:Stairs", "scenes": {"procedural": 1}}},
        agent="tests.report.kinds:Talker",
        curriculum={"rounds": 2, "episodes": 8, "horizon": {"kind": "fixed", "turns": 6}},
        datasets=[{"kind": "filtered_bc", "min_reward": 0, "episodes": 1}],
        failure_budget=1.0,
    )
    return pipeline.run(pipeline.load_recipe(recipe, overrides=[f"name='{MARKUP}'"]))


@pytest.fixture(scope="module")
def browser():
    with library("playwright.sync_api").sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=program("chromium"), args=["--disable-gpu", "--disable-quic"]
        )
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens the report of some runs. Any console message or request fails the test."""
    page, trouble = browser.new_page(viewport={"width": 1440, "height": 900}), []
    file = tmp_path / "report.html"
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error.stack))
    page.on("request", lambda request: trouble.append(request.url))

    def visit(*runs, **focus):
        write_report([run.url for run in runs], file, **focus)
        page.goto("about:blank")
        page.goto(file.as_uri())
        return page

    yield visit
    page.close()
    assert [
        problem for problem in trouble if not problem.startswith(("data:", file.as_uri()))
    ] == []
