"""The report in Chromium, used as a person would use it."""

import numpy as np

from tests.pipeline.importing.logs import SAMPLE, imported
from tests.report.kinds import MARKUP, colour_at
from tests.report.reading import go, open_tab, pixels, shows
from tests.runs import LAKES, make_run, rows

TABS = ("overview", "scenes", "episodes", "samples", "faults")


def assert_shows(image, run, scene, frame):
    """The report's copy is smaller, so it only has to be nearest to the right frame."""
    stored = {row["frame"]: row["bytes"] for row in rows(run, "frames") if row["scene"] == scene}
    shown = pixels(image.get_attribute("src"))
    errors = {name: np.abs(pixels(data) - shown).mean() for name, data in stored.items()}
    assert errors[frame] == min(errors.values())


def test_the_overview_has_the_runs_totals_and_curves(visit, rooms):
    page = visit(rooms)
    totals = dict(text.split()[::-1] for text in page.locator(".total").all_inner_texts())
    assert totals == {name: f"{rooms.table(name).count_rows():,}" for name in totals}
    horizons = page.locator("[aria-label='horizon by round'] title").all_text_contents()
    assert horizons == ["rooms: 5 at round 1", "rooms: 8 at round 2"]
    for metric in ("success", "coverage"):
        assert page.locator(f"[aria-label='{metric} by round'] circle").count() == 2


def test_a_click_on_a_node_shows_its_view_and_its_edges(visit, rooms):
    page = visit(rooms)
    open_tab(page, "scenes")
    assert page.locator(".map image").count() == 1
    page.locator(".nodes .node").last.click()  # the one that no other covers
    shows(page, ".node-id", page.locator(".nodes .node").last.get_attribute("data-node"))
    shown = page.locator(".nodes .node").evaluate_all("all => all.map(one => one.dataset.node)")
    sources = {edge["source"] for edge in rows(rooms, "edges")}.intersection(shown)
    node = next(n for n in rows(rooms, "nodes") if n["node"] in sources)
    page.locator(f".nodes [data-node='{node['node']}']").dispatch_event("click")
    shows(page, ".node-id", node["node"])
    assert_shows(page.locator(".view img"), rooms, node["scene"], node["frame"])
    edges = rooms.graph(node["scene"]).neighbours(node["node"])
    assert page.locator(".edge strong").all_inner_texts() == [edge.action for edge in edges]
    page.locator(".edge").first.click()
    shows(page, ".node-id", edges[0].target)

    whole = page.get_attribute(".map", "viewBox")
    page.get_by_label("Zoom in").click()
    assert page.get_attribute(".map", "viewBox") != whole
    page.get_by_label("Fit the map").click()
    assert page.get_attribute(".map", "viewBox") == whole


def test_the_player_steps_through_an_episode_and_plays_to_its_end(visit, rooms):
    episode = next(row for row in rows(rooms, "episodes") if row["turns"] == 5)
    steps = [step for step in rows(rooms, "steps") if step["episode"] == episode["episode"]]
    page = visit(rooms, episode=episode["episode"])
    assert page.locator(".stage img").count() == len(episode["frames"])
    for step in steps[:2]:
        assert page.inner_text(".reply pre") == step["reply"]
        page.get_by_label("Next turn").click()
        assert_shows(page.locator(".stage img"), rooms, episode["scene"], step["frames"][0])
    page.keyboard.press("ArrowLeft")
    assert page.inner_text(".counter") == "Turn 2 of 5"
    page.locator(".moment").nth(3).click()
    page.click(".play")
    shows(page, ".counter", "End")
    assert_shows(page.locator(".stage img"), rooms, episode["scene"], steps[-1]["frames"][0])


def test_pictures_on_one_line_each_get_their_own_caption(visit, tmp_path):
    run = imported(SAMPLE, tmp_path / "run")
    page = visit(run, episode=rows(run, "episodes")[0]["episode"])
    assert page.locator(".stage figcaption").all_text_contents() == ["Goal", "Start", "Map"]


def test_samples_show_their_pictures_and_answers(visit, rooms):
    stored = {row["id"]: row for row in rows(rooms, "samples")}
    page = visit(rooms)
    open_tab(page, "samples")
    for name in ("view_to_path", "path_to_view"):
        page.get_by_label("dataset").select_option(name)
        shows(page, ".sample h1", name)
        for item in page.locator(".item").all():
            sample, card = stored[item.locator("strong").inner_text()], page.locator(".sample")
            item.click()
            shows(page, ".sample .heading code", sample["id"])
            assert card.locator("img").count() == len(sample["images"])
            assert card.locator(".answer pre").inner_text() == sample["answer"]
    assert card.locator(".right").inner_text() == f"{sample['answer']}."


def test_a_run_without_pictures_shows_boards_on_a_grid(visit, lakes):
    page = visit(lakes)
    open_tab(page, "scenes")
    page.locator(".item").nth(1).click()
    page.wait_for_selector(".item:nth-child(2)[aria-current]")
    marker = page.locator(".nodes .node").last
    marker.click()
    shows(page, ".node-id", marker.get_attribute("data-node"))
    [player] = [
        i
        for i, mark in enumerate(page.inner_text(".view").split("\n")[0:4])
        if set(mark) & set("PX√")
    ]
    tile, spot = (
        page.locator(".map .tile rect").nth(4 * player).bounding_box(),
        marker.bounding_box(),
    )
    assert tile["y"] < spot["y"] < tile["y"] + tile["height"]
    for tab in TABS:
        open_tab(page, tab)


def test_markup_in_a_runs_text_stays_text_on_every_page(visit, stairs):
    page = visit(stairs)
    assert page.title().startswith(MARKUP)
    assert page.inner_text("header h1") == MARKUP
    for tab in TABS:
        open_tab(page, tab)
        if tab == "episodes":
            assert page.inner_text(".reply pre") == f"{MARKUP}<action>up</action>"
            page.get_by_label("Next turn").click()
            shown = pixels(page.get_attribute(".stage img", "src"))
            assert tuple(shown[0, 0]) == colour_at(1)
        assert MARKUP in page.text_content("main")
        assert page.locator("#planted").count() == 0
    assert page.evaluate("window.ran") is None


def test_a_fault_leads_to_its_episode_and_traceback(visit, stairs):
    page = visit(stairs, round=2)
    open_tab(page, "faults")
    faults = {row["episode"]: row for row in rows(stairs, "faults") if row["round"] == 2}
    assert page.locator(".fault").count() == len(faults)
    link = page.locator(".facts a").first
    fault = faults[link.inner_text()]
    link.click()
    page.wait_for_selector(".player")
    assert page.text_content(".traceback") == fault["traceback"]
    assert page.text_content(".cause pre") == fault["reply"] == f"{MARKUP}<action>up</action>"


def test_several_runs_are_plotted_with_intervals(visit, tmp_path):
    runs = [
        make_run(
            tmp_path,
            f"{agent}{seed}",
            environments={"lakes": LAKES},
            agent=agent,
            seed=seed,
            curriculum={"rounds": 2, "episodes": 20},
        )
        for agent, seed in [("random", 1), ("random", 2), ("expert", 1)]
    ]
    page = visit(*runs)
    chart = page.locator("[aria-label='success by cumulative steps']")
    assert [group.locator(".interval").count() for group in chart.locator(".series").all()] == [
        2,
        0,
    ]
    legend = page.locator(".legend").first.locator("span").all_inner_texts()
    assert legend == ["agent.kind=random", "agent.kind=expert"]


def test_a_run_that_has_only_scenes_opens_on_every_page(visit, tmp_path):
    page = visit(make_run(tmp_path, until="generate", environments={"lakes": LAKES}))
    assert "unfinished" in page.inner_text("header")
    for tab in TABS[1:]:
        open_tab(page, tab)
        assert page.locator(".empty").count() == 1


def test_tool_calls_show_their_results_and_noise_is_marked_as_context(visit, tmp_path):
    run = make_run(
        tmp_path,
        environments={"lakes": LAKES | {"scenes": {"procedural": 1}, "observation": "both"}},
        splits={"train": 1.0},
        agent={"kind": "expert", "noise": 0.4, "rules": {"replies": "tool_calls"}},
        curriculum={"episodes": 6, "horizon": 30},
        datasets=[{"kind": "filtered_bc", "per": "episode"}],
    )
    step = next(step for step in rows(run, "steps") if step["noise"])
    page = visit(run, episode=step["episode"])
    go(page, f"episodes/{step['episode']}/{step['turn']}")
    page.wait_for_selector(f".counter:has-text('Turn {step['turn']} of')")
    assert page.inner_text(".call strong") == step["actions"][0]
    assert page.inner_text(".call .result") == step["results"][0].replace("<image>", "(image)")
    assert page.locator(".reply .tag", has_text="noise").count() == 1
    page.goto("about:blank")
    sample = next(sample for sample in rows(run, "samples") if sample["loss_mask"])
    marks = visit(run, sample=sample["id"]).locator(".message .tag", has_text="context only")
    assert marks.count() == sample["loss_mask"].count(False) > 0
