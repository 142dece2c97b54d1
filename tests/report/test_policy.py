import pytest

from tests.models.simulated import Simulated
from tests.pipeline.stages.evaluate.test_evaluate import KINDS, ROADS
from tests.runs import LAKES, make_run
from tests.supervision.collapse.test_diagnose import ECHO, reasoning


@pytest.fixture(scope="module")
def walked(tmp_path_factory):
    return make_run(
        tmp_path_factory.mktemp("walked"),
        environments={"roads": ROADS | {"kind": f"{KINDS}:LitRoads"}},
        agent=f"{KINDS}:Walker",
        curriculum={"rounds": 3, "horizon": {"kind": "adaptive", "min": 3, "max": 12}},
        evaluate={"horizon": 5, "horizons": [2, 11], "answers": [2]},
    )


def test_it_plots_success_against_horizon_and_check_again(visit, walked):
    page = visit(walked)
    page.get_by_role("link", name="policy").click()

    def points(title):
        labels = page.locator(".card", has_text=title).locator("circle title")
        labels.first.wait_for(state="attached")
        return [text.split()[1] for text in labels.all_text_contents()]

    assert points("Success against horizon") == ["10%", "40%", "100%"]
    assert points("Success against check-again") == ["40%", "30%"]
    assert "20%" in page.locator("tr", has_text="roads: map").inner_text()


def test_it_gives_each_decision_with_its_reason(visit, walked):
    page = visit(walked)
    page.get_by_role("link", name="curriculum").click()
    text = page.locator(".card", has_text="Decisions").inner_text()
    reasons = walked.table("decisions").to_table()["reason"].to_pylist()
    assert reasons and all(reason in text for reason in reasons)


def test_it_warns_of_a_collapse_and_plots_each_field(visit, tmp_path):
    page = visit(make_run(tmp_path, **reasoning(["prediction"], diagnostics={"scorer": ECHO})))
    assert "The prediction of lakes" in page.locator(".warning").inner_text()
    page.get_by_role("link", name="policy").click()
    legend = page.locator(".card", has_text="retrieval accuracy").locator(".legend").inner_text()
    assert set(legend.splitlines()) == {"reasoning", "observation", "prediction", "chance level"}


@pytest.mark.slow
def test_scores_on_a_dataset_show_slices_baselines_and_replies(visit, tmp_path):
    with Simulated(lambda body: ("B", "<b>No idea.</b>")[len(server.chats) % 2]) as server:
        agent = {"kind": "openai", "model": "m", "endpoints": [server.url], "concurrency": 1}
        run = make_run(
            tmp_path,
            environments={"lakes": LAKES | {"slip": 0}},
            splits={"train": 0.5, "validation": 0.5},
            held_out={"share": 1},
            curriculum={"rounds": 2, "episodes": 30},
            datasets=[{"kind": "view_to_path", "samples": 10}],
            evaluate={"agent": agent, "datasets": ["view_to_path"], "instances": 0},
        )
    page = visit(run)
    page.get_by_role("link", name="policy").click()
    page.get_by_text("m on the validation samples of view_to_path, after round 2").wait_for()
    shown = page.text_content("main")
    for text in ("at round 1", "length 1", "50% of the replies", "chance", "<b>No idea.</b>"):
        assert text in shown
