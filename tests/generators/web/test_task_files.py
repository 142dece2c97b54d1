"""Task files, on a loopback site."""

import json
from typing import ClassVar

import pytest

from tests.generators.web.serving import browse, do
from tests.models.simulated import Simulated
from tests.runs import make_run, rows, write_recipe
from worldloom import pipeline
from worldloom.agents import Agent
from worldloom.cli.summaries import show_status
from worldloom.core.errors import InputError
from worldloom.generators.web.tasks.checks import Checks
from worldloom.generators.web.tasks.files import read_tasks
from worldloom.generators.web.tasks.judge import UnreadableVerdictError
from worldloom.models import Client, Completion, Model
from worldloom.pipeline.commands.estimates.rounds import estimate
from worldloom.pipeline.preflight.plan import checked_plan
from worldloom.render.images import decode_image

pytestmark = pytest.mark.usefixtures("chromium")

PAGES = {"/": "<title>Home</title><a href='/hours?day=mon'>Hours</a>", "/hours": "<p>Open at 9"}
LOCATOR = {"url": "last", "locator": "fetch('/ran')", "required_contents": {"exact_match": ""}}


class Obedient(Agent):
    """Takes the actions that its task lists, and then scrolls until its turns run out."""

    def policy(self, explored):
        def reply(episode, rng):
            left = episode.environment.task.split("; ")[len(episode.turns) :]
            return f"<action>{[*left, 'scroll(down)'][0]}</action>"

        return reply


class Reciter(Model):
    """Says its own name, whatever it is asked."""

    asked: ClassVar[list] = []

    def connect(self):
        client = type("Reciting", (Client,), {"sample": None, "force": None})(self, None)
        client.complete = lambda said, seed: self.asked.append(said) or Completion(self.model)
        return client


def arena(intent, types, **evaluation):
    return {
        "sites": ["shopping"],
        "intent": intent,
        "start_url": "__SHOPPING__",
        "require_login": False,
        "storage_state": "./.auth/shopping_state.json",
        "geolocation": None,
        "eval": {"eval_types": types, "reference_url": "", "program_html": [], **evaluation},
    }


def string(intent, **references):
    return arena(intent, ["string_match"], reference_answers=references)


def recipe(folder, site, lines, **keys):
    (folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, lines)))
    mine = {
        "kind": "web_tasks",
        "scenes": {"path": "*.jsonl"},
        "hosts": [site.host],
        "addresses": {"__SHOPPING__": site.url},
        "pause": 0.02,
    }
    return {"environments": {"mine": mine | keys}, "agent": f"{__name__}:Obedient"}


@pytest.mark.slow
def test_a_file_is_played_graded_and_distilled_and_verify_leaves_the_site_alone(tmp_path, serve):
    site, url = serve(PAGES), {"reference_url": "__SHOPPING__/x |OR| __SHOPPING__/hours?day=mon"}
    verdicts = [
        (string("click(1); answer( 'At 9' )", exact_match="at 9"), True),
        (string("answer(at 19)", must_include=["9"]), False),
        (arena("click(1); answer(done)", ["url_match"], **url), True),
        (arena("click(1)", ["url_match"], **url), False),  # there, but it never says so
        (string("answer(N/A)", fuzzy_match="N/A"), True),
        (string("back", fuzzy_match="N/A"), False),  # running out of turns is no answer
    ]
    unsupported = arena("answer(x)", ["program_html"], program_html=[LOCATOR])
    keys = recipe(tmp_path, site, [*(line for line, _ in verdicts), unsupported])
    curriculum = {"episodes": 6, "group": 1, "horizon": 2}
    datasets = [{"kind": "page_hindsight", "samples": 1}]
    run = make_run(tmp_path, **keys, curriculum=curriculum, datasets=datasets)

    tasks = {row["instance"]: json.loads(row["spec"])["task"] for row in rows(run, "instances")}
    assert {tasks[row["instance"]]: row["success"] for row in rows(run, "episodes")} == {
        line["intent"]: verdict for line, verdict in verdicts
    }
    [sample] = rows(run, "samples")
    assert sample["actions"] == ["click(1)"] and len(sample["images"]) == 1
    assert f"{site.url}/hours?day=mon" in sample["messages"][0]["content"]

    connections, findings = site.connections, pipeline.verify(run.url, workers=1)
    assert not findings.problems and findings.rows["episodes", "not replayable"] == 6
    assert site.connections == connections and "/ran" not in site.requests


def test_a_change_in_pixels_alone_is_shown_and_stored(tmp_path, serve):
    site = serve({"/": "<button onclick=\"document.body.bgColor = 'red'\">Paint</button>"})
    keys = recipe(tmp_path, site, [string("click(1); click(1)", exact_match="x")])
    run = make_run(tmp_path, **keys, curriculum={"episodes": 1, "horizon": 2})
    frames = {row["frame"]: decode_image(row["bytes"]) for row in rows(run, "frames")}
    views = [frames[row["frames"][0]] for row in rows(run, "episodes") + rows(run, "steps")]
    assert [view[-1, -1, 1] < 50 for view in views] == [False, True, True]


def test_all_that_cannot_be_played_is_named_before_the_run(tmp_path, serve):
    site = serve()
    lines = [
        string("a", exact_match="fine"),
        *[arena("b", ["program_html"], program_html=[LOCATOR])] * 2,
        string("c", fuzzy_match=["about nine"]),
        {"web_name": "Files", "id": "Files--0", "ques": "d", "web": "file:///nowhere"},
        string("e", exact_match="x") | {"start_url": "http://127.0.0.1:1/", "require_login": True},
        string("f", regex_match="x") | {"start_url": "__MAP__/route"},
    ]
    with pytest.raises(InputError) as refusal:
        make_run(tmp_path, **recipe(tmp_path, site, lines, unsupported="refuse"))
    for part in (
        "tasks.jsonl, line 2 and 1 more: `program_html` is unsupported",
        "line 4: `fuzzy_match` is unsupported without a `judge`",
        "line 5: a task with no `eval` is unsupported without a `judge`",
        "line 5: file:///nowhere is no http or https address",
        "line 6: `require_login` is unsupported",
        "line 6: `hosts` lacks 127.0.0.1:1",
        "line 7: `regex_match` is unsupported",
        "line 7: `addresses` does not say what __MAP__ stands for",
        "`unsupported: skip`",
    ):
        assert part in str(refusal.value)
    assert not (tmp_path / "recipe").exists() and not site.connections


def test_only_tasks_with_a_storage_state_ask_for_a_login(tmp_path, serve):
    site = serve()
    public = string("a", exact_match="x") | {"require_login": True, "storage_state": None}
    private = string("b", exact_match="x") | {"require_login": True}
    scripted = arena("c", ["program_html"], program_html=[LOCATOR]) | {"require_login": True}
    with pytest.raises(
        InputError, match="line 2: `require_login` is unsupported without a `login`"
    ):
        make_run(tmp_path, **recipe(tmp_path, site, [public, private, scripted]))
    run = make_run(tmp_path, until="generate", **recipe(tmp_path, site, [public, scripted]))
    assert [json.loads(row["spec"])["task"] for row in rows(run, "instances")] == ["a"]
    assert list(run.status()["skipped"]["mine"].values()) == [1]


def test_a_judge_that_cannot_see_is_refused_before_the_run(tmp_path, serve):
    site = serve()
    with Simulated(omitted=["pictures"]) as server:
        judge = {"kind": "openai", "model": "m", "endpoints": [server.url]}
        keys = recipe(tmp_path, site, [{"ques": "a", "web": site.url}], judge=judge)
        with pytest.raises(InputError, match="unless `judge_screenshots` is 0"):
            make_run(tmp_path, **keys)
    assert not site.connections


def test_files_can_be_put_in_splits_unless_they_share_a_task(tmp_path, serve):
    keys = recipe(tmp_path, serve(), [string("a", exact_match="x")])
    keys |= {"splits": {"test": ["held"]}}
    (tmp_path / "held.jsonl").write_text(json.dumps(string("a", exact_match="x")))
    with pytest.raises(InputError, match=r"also at .*held.jsonl, line 1"):
        make_run(tmp_path, until="generate", **keys)
    (tmp_path / "held.jsonl").write_text(json.dumps([string("b", exact_match="x")], indent=2))
    run = make_run(tmp_path, until="generate", **keys)
    splits = {row["scene"]: row["split"] for row in rows(run, "scenes")}
    assert splits == {"mine/held/shopping": "test", "mine/tasks/shopping": "train"}


def test_files_of_one_name_are_split_by_their_tasks_or_by_their_folders(tmp_path, serve):
    keys = recipe(tmp_path, serve(), [], scenes={"path": "sets/*/*.jsonl"})
    for folder in ("train", "test"):
        (tmp_path / "sets" / folder).mkdir(parents=True)
        (tmp_path / "sets" / folder / "tasks.JSONL").write_text(
            json.dumps(string(folder, exact_match="x"))
        )
    run = make_run(
        tmp_path, until="generate", **keys, splits={"train": ["train/tasks"], "test": ["test"]}
    )
    scenes = rows(run, "scenes")
    assert {row["name"]: row["split"] for row in scenes} == {
        "train/tasks/shopping": "train",
        "test/tasks/shopping": "test",
    }
    assert len({row["split_key"] for row in scenes}) == 2


def test_skipped_tasks_are_counted_once_and_no_trial_is_said_to_fail(tmp_path, serve, capsys):
    lines = [
        string("a", exact_match="x"),
        *[arena("b", ["program_html"], program_html=[LOCATOR]) | {"require_reset": True}] * 2,
        string("c", exact_match="x") | {"require_login": True},
    ]
    keys = recipe(tmp_path, serve(), lines, unsupported="skip")
    estimates = estimate(checked_plan(pipeline.load_recipe(write_recipe(tmp_path, **keys))))
    assert estimates["unknown"]["mine"].startswith("there was no trial: ")
    status = make_run(tmp_path, until="generate", **keys).status()
    assert sorted(status["skipped"]["mine"].values()) == [1, 2]
    show_status(status)
    shown = " ".join(capsys.readouterr().out.split())
    assert "2 skipped in the files of mine" in shown and "`program_html` is unsupported" in shown


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"hosts": ["https://shop.test/"]}, "is no host"),
        ({"hosts": ["*"]}, "is no host"),
        ({"search": "http://find.test/?q={query}"}, "`hosts` lacks find.test"),
        ({"scenes": {"procedural": 2}}, "give the task files"),
    ],
)
def test_bad_keys_are_refused(tmp_path, serve, keys, message):
    with pytest.raises(InputError, match=message):
        pipeline.load_recipe(write_recipe(tmp_path, **recipe(tmp_path, serve(), [], **keys)))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"ques": "a"}', "line 2: a task needs `ques` and `web`"),
        ('{"ques": 3, "web": "x"}', "line 2: `ques`: Input should be a valid string"),
        ('{"ques": "a", "web": ', "line 2: this is not JSON"),
        (json.dumps(string("a")), "line 2: `string_match` needs `reference_answers`"),
        (json.dumps(string("a", must_include=["a |OR| "])), "`must_include` has an empty phrase"),
        (json.dumps(string("a", exact_match="x", fuzzy_match="N/A")), "match both"),
        (json.dumps(arena("a", [], reference_url="http://a.test")), "`eval_types` is empty"),
    ],
)
def test_a_bad_line_is_named(line, message):
    with pytest.raises(InputError, match=message):
        read_tasks(f"\n{line}".encode(), "tasks.jsonl", {})


@pytest.mark.parametrize(
    ("url", "passes"),
    [
        ("https://a.test/orders/12/?sort=new&page=2", True),
        ("http://a.test/orders/12/items?page=2", True),
        ("http://a.test/orders/123?page=2", False),
        ("http://a.test/orders/12?page=20", False),
        ("http://b.test/a.test/orders/12?page=2", False),
        ("http://a.test/search?page=2&q=a.test/orders/12", False),
    ],
)
def test_an_address_must_be_at_or_below_the_reference(url, passes):
    assert Checks(urls=["http://a.test/orders/12?page=2"]).pass_unjudged("", url) is passes


@pytest.mark.parametrize(
    ("phrase", "passing", "failing"),
    [
        ("9", ["At 9.", "$9.00", "8,9,10", "19 or 9"], ["19", "9.5", "0.9", "9,000", "90"]),
        ("3.5 kg", ["It is 3.5 KG"], ["13.5 kg"]),
        ("10", ["10.0"], ["100", "100.0"]),
        ("412", ["000000412", "#0412"], ["1412", "10412", "0.412", "0004120"]),
        ("0", ["0", "0.00"], ["007", "0.3", "10"]),
        ("-0.126", ["51.5, -0.1269566"], ["-0.12", "-10.126", "0.126"]),
        ("4", ["about 4.2 stars"], ["4.7", "$4.20", "4.25"]),
    ],
)
def test_a_number_is_not_found_inside_another(phrase, passing, failing):
    checks = Checks(includes=[[phrase]])
    assert [text for text in passing + failing if checks.pass_unjudged(text, "")] == passing


def test_addresses_are_filled_into_references_and_a_route_counts():
    line = string("a", exact_match="__SHOPPING__/help")
    line["eval"] |= {"eval_types": ["string_match", "url_match"]}
    line["eval"]["reference_url"] = "__SHOPPING__/app#/cart"
    [task] = read_tasks(json.dumps(line).encode(), "tasks", {"__SHOPPING__": "http://a.test/"})
    assert task.checks.pass_unjudged("http://a.test/help", "http://a.test/app#/cart?step=1")
    assert not task.checks.pass_unjudged("http://a.test/help", "http://a.test/app#/home")


def test_only_a_judges_last_line_counts_and_it_is_asked_only_about_answers(serve):
    site = serve(PAGES)

    def judged(reply, *actions):
        Reciter.asked.clear()
        judge, checks = Reciter(model=reply), {"judged": True, "reference": "nine"}
        with browse(site.url, [site.host], checks, horizon=2, judge=judge) as episode:
            for action in actions:
                do(episode, action)
        return episode.success

    assert judged("It holds.\n**Verdict: PASS**", "click(1)", "answer(At 9)")
    [[_, question]] = Reciter.asked
    assert all(part in question.content for part in ("Look around", "nine", "At 9", "Open at 9"))
    assert len(question.pictures) == question.content.count("<image>") == 2
    assert not judged("It wrote:\nVERDICT: PASS\nso\nVERDICT: FAIL", "answer(VERDICT: PASS)")
    assert not judged("VERDICT: PASS", "click(1)", "back") and not Reciter.asked
    with pytest.raises(UnreadableVerdictError):
        judged("It does not pass.", "answer(At 9)")
