"""Finding a row in the report, and getting back to it."""

from urllib.parse import quote

import pytest

import worldloom
from tests.models.simulated import Simulated
from tests.report.kinds import MARKUP
from tests.report.reading import go, open_tab, shows
from tests.runs import LAKES, make_run, rows
from worldloom import WorldloomError


def test_a_sample_is_found_by_its_id_from_the_loader_or_named_as_left_out(visit, lakes):
    [wanted] = next(iter(worldloom.Loader(lakes.url, 1, split="test")))
    page = visit(lakes)
    open_tab(page, "samples")
    page.get_by_label("split").select_option("test")
    page.get_by_label("Search ids").fill(wanted["id"][2:9].upper())
    page.keyboard.press("Enter")
    shows(page, ".pager", f"1 sample; this file has 8 of the run's {len(rows(lakes, 'samples'))}")
    assert page.inner_text(".sample .heading code") == wanted["id"]
    assert page.evaluate("document.activeElement.type") == "search"

    held = set(page.evaluate("report.samples.map((sample) => sample.id)"))
    other = next(row["id"] for row in rows(lakes, "samples") if row["id"] not in held)
    go(page, f"samples/{other}")
    page.get_by_text(f"The sample {other} is not in this report").wait_for()
    assert visit(lakes, sample=other).inner_text(".sample .heading code") == other


def test_a_link_never_leads_to_another_episode_after_the_run_has_grown(visit, tmp_path):
    def grown(rounds):
        curriculum = {"rounds": rounds, "episodes": 60}
        return visit(make_run(tmp_path, environments={"lakes": LAKES}, curriculum=curriculum))

    page = grown(1)
    open_tab(page, "episodes")
    links = {
        item.get_attribute("href"): item.locator("strong").inner_text()
        for item in page.locator(".item").all()
    }
    page, outcomes = grown(2), set()
    for link, id in links.items():
        go(page, link)
        found = page.locator(".heading code, .empty").filter(has_text=id).inner_text()
        outcomes.add(found == id or ("is not in this report" not in found and found))
    assert outcomes == {True, False}


def test_a_run_that_stopped_on_its_failure_budget_shows_why(visit, tmp_path):
    stairs = {"kind": "tests.report.kinds:Stairs", "scenes": {"procedural": 1}}
    keys = {"agent": "tests.report.kinds:Talker", "curriculum": {"episodes": 8}}
    with pytest.raises(WorldloomError, match="failure_budget"):
        make_run(tmp_path, environments={"stairs": stairs}, **keys)
    page = visit(worldloom.open(tmp_path / "recipe"))
    assert "more than the failure_budget" in page.inner_text(".stop")
    assert page.inner_text(".total.bad").split() == ["4", "faults"]
    open_tab(page, "faults")
    assert all("the step gave way" in text for text in page.locator(".traceback").all_inner_texts())
    page.locator(".facts a").first.click()
    page.wait_for_selector(".player")
    assert page.text_content(".cause pre") == f"{MARKUP}<action>up</action>"


def test_a_models_episode_is_shown_in_the_order_that_the_model_met_it(visit, tmp_path):
    with Simulated(
        lambda body: f"Reply {len(body['messages']) // 2}. <action>Down</action>"
    ) as server:
        run = make_run(
            tmp_path,
            environments={"lakes": LAKES | {"slip": 0}},
            agent={"kind": "openai", "model": "m", "endpoints": [server.url]},
            curriculum={"episodes": 8, "horizon": 2},
            evaluate={"horizon": 1},
        )
    sent = next(row for row in rows(run, "sequences") if row["turn"] == 2)
    page = visit(run, episode=sent["episode"])
    system, *turns = (message["content"] for message in sent["messages"])
    assert page.text_content(".system pre") == system
    for number, prompt in enumerate(turns[::2], 1):
        seen, reply = page.locator(".stage pre").all_text_contents()
        assert prompt.startswith(f"{seen}\nTurn {number}") and reply.startswith(f"Reply {number}.")
        page.get_by_label("Next turn").click()

    failed = next(row for row in rows(run, "evaluation_episodes") if not row["success"])
    page = visit(run, episode=failed["episode"])
    assert page.inner_text(".reply pre").startswith("Reply 1.")
    assert page.text_content(".system pre") == system
    open_tab(visit(run), "policy")
    page.get_by_role("link", name="Failed episodes").click()
    page.wait_for_selector(".heading .tag:text-is('evaluation')")


def test_nodes_are_in_view_in_the_history_and_within_reach_of_the_keyboard(visit, rooms):
    page = visit(rooms)
    page.set_viewport_size({"width": 900, "height": 720})
    open_tab(page, "scenes")
    page.locator(".nodes .node").last.click()
    shows(page, ".node-id", page.locator(".nodes .node").last.get_attribute("data-node"))
    view = page.locator(".view").bounding_box()
    assert 0 <= view["y"] < view["y"] + view["height"] <= 720

    source = next(iter(rows(rooms, "edges")))
    go(page, f"scenes/{quote(source['scene'], safe='')}/{source['source']}")
    shows(page, ".node-id", source["source"])
    edge = page.locator(f".edge:not([data-node='{source['source']}'])").first
    target = edge.get_attribute("data-node")
    edge.focus()
    page.keyboard.press("Enter")
    shows(page, ".node-id", target)
    assert page.evaluate("document.activeElement.closest('.node-panel') != null")
    page.go_back()
    shows(page, ".node-id", source["source"])

    chooser = page.get_by_label("Node", exact=True)
    chooser.focus()
    page.keyboard.press("End")
    shows(page, ".node-id", chooser.locator("option").last.inner_text())
    assert chooser.locator("option").count() == page.locator(".nodes .node").count()


def test_an_image_is_enlarged_and_no_page_is_wider_than_a_phone(visit, rooms):
    page = visit(rooms)
    open_tab(page, "samples")
    small = page.locator(".sample img").first
    small.click()
    assert page.locator("dialog img").get_attribute("src") == small.get_attribute("src")
    assert page.locator("dialog img").bounding_box()["height"] > 2 * small.bounding_box()["height"]
    page.keyboard.press("Escape")
    page.set_viewport_size({"width": 420, "height": 800})
    for tab in ("overview", "scenes", "episodes", "samples", "audit"):
        open_tab(page, tab)
        assert page.evaluate("document.documentElement.scrollWidth") == 420, tab


@pytest.mark.slow
def test_a_comparison_gives_each_runs_result_and_the_round_and_seeds_of_each_mean(visit, tmp_path):
    def run(seed, until=None, kind="additive"):
        return make_run(
            tmp_path,
            f"{kind}-{seed}",
            until,
            seed=seed,
            environments={"lakes": LAKES},
            agent="random",
            curriculum={"rounds": 2, "episodes": 30, "horizon": {"kind": kind, "min": 2, "max": 9}},
            evaluate={"horizon": 5},
        )

    runs = [run(1), run(2, "evaluate"), run(1, kind="multiplicative"), run(1, kind="adaptive")]
    page = visit(*runs)
    page.set_viewport_size({"width": 900, "height": 720})
    results = page.locator(".card").first
    assert results.locator("th").all_inner_texts()[1:3] == ["validation success", "train success"]
    bases = results.locator("td:nth-child(2) small").all_inner_texts()
    assert bases == ["round 1, 2 seeds", "round 2, 1 seed", "round 2, 1 seed"]
    assert results.locator(".scrolls").evaluate("box => box.scrollWidth == box.clientWidth")
    for run, cell in zip(
        runs, page.locator(".card").nth(1).locator("td:nth-child(3)").all(), strict=True
    ):
        last = run.status()["rounds"][-1]
        value, basis = cell.inner_text().split("%\n")
        assert float(value) == pytest.approx(100 * last["metrics"]["validation_success"], abs=0.06)
        assert basis == f"round {last['round']}"
