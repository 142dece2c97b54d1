"""`kind: python`, with the examples of docs/guides/own-tasks.md."""

import json
import re
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from ruamel.yaml import YAML

from tests.docs.pages import examples, save_files
from tests.models.simulated import Simulated
from tests.models.test_tool_calls import Calling
from tests.runs import make_run, rows
from worldloom import InputError, pipeline
from worldloom.generators.python.settings import load, tool_of

PAGE = "docs/guides/own-tasks.md"
GUESS, SHOP, _ = (YAML(typ="safe").load(example.text) for example in examples("yaml", PAGE))
ENGINE = "tests.runs:InProcess"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    save_files(PAGE, tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield tmp_path
    for name in ("guess", "shop"):
        sys.modules.pop(name, None)
    load.cache_clear()
    tool_of.cache_clear()


def save(path, tasks):
    path.write_text("".join(json.dumps(task) + "\n" for task in tasks))


def model(server, **keys):
    return {"kind": "openai", "model": "m", "endpoints": [server.url], **keys}


def bisect(body):
    """Halves the range, after reasoning that holds another number."""
    texts = [message["content"] for message in body["messages"][1:]]
    low, high = 1, int(re.search(r"and (\d+)", texts[0])[1])
    for hint in texts[2::2]:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if "Higher" in hint else (low, middle - 1)
    return f"<think>Not 0.</think>\n{(low + high) // 2}"


def test_the_manuals_class_is_split_cloned_evaluated_and_verified(folder):
    assert len(examples("python", PAGE)[0].text.splitlines()) <= 15
    save(folder / "numbers.jsonl", [{"number": n, "most": 63} for n in range(1, 64)])
    with Simulated(bisect) as server:
        horizon = {"kind": "list", "turns": [3, 6]}
        curriculum = GUESS["curriculum"] | {"rounds": 2, "horizon": horizon}
        run = make_run(folder, **GUESS | {"agent": model(server), "curriculum": curriculum})
        scores = pipeline.evaluate(pipeline.load_recipe(folder / "recipe.yaml"))
        assert server.chats[0][0]["messages"][0]["content"].startswith("Find my number.")
    numbers = {s["scene"]: json.loads(s["spec"])["task"]["number"] for s in rows(run, "scenes")}
    for episode in rows(run, "episodes"):  # halving finds a number by its trailing zero bits
        number = numbers[episode["scene"]]
        needed = 7 - (number & -number).bit_length()
        assert episode["success"] == (needed <= episode["horizon"])
        assert episode["turns"] == min(needed, episode["horizon"])
    splits = {scene["scene"]: scene["split"] for scene in rows(run, "scenes")}
    cloned = [s for s in rows(run, "samples") if s["dataset"] == "filtered_bc"]
    assert {s["split"] for s in cloned} == {"train", "validation"}
    assert all(s["split"] == splits[s["scene"]] for s in cloned)
    assert len(rows(run, "trajectories")) > 0
    assert {row["value"] for row in scores if row["name"].endswith("success")} == {1.0}
    assert pipeline.verify(run, engine=ENGINE).needs_trust
    assert pipeline.verify(run, trust=True, engine=ENGINE).verified


def test_the_manuals_tools_are_called_and_its_checker_gives_the_reward(folder):
    save(folder / "orders.jsonl", [{"count": n, "item": "tea"} for n in range(1, 5)] + [{}])

    def call(item):
        function = {"name": "price", "arguments": json.dumps({"item": item})}
        return {"content": None, "tool_calls": [{"id": "c", "function": function}]}

    with Calling(call("milk"), call("tea"), {"content": "$6"}) as server:
        keys = {"agent": model(server, rules=SHOP["agent"]["rules"]), "splits": {"train": 1}}
        run = make_run(folder, **SHOP | keys, curriculum={"episodes": 8, "horizon": 5})
    body = max((body for body, _ in server.chats), key=lambda body: len(body["messages"]))
    results = [m["content"] for m in body["messages"] if m["role"] == "tool"]
    assert [result.split("\n")[0] for result in results] == ["KeyError: 'milk'", "3"]
    price = body["tools"][0]["function"]
    assert price["description"] == "Looks up what one item costs."
    assert price["parameters"]["properties"]["item"]["type"] == "string"
    episodes = rows(run, "episodes")
    assert len(rows(run, "scenes")) == 4 and {e["success"] for e in episodes} == {True, False}
    assert all(e["success"] == ("2 times" in e["observation"]) for e in episodes)
    assert pipeline.verify(run, trust=True, engine=ENGINE).verified


def scenes_of(folder, path="tasks.jsonl", **keys):
    environments = {"own": {"kind": "python", "scenes": {"path": path}, **keys}}
    return make_run(folder, until="generate", environments=environments, agent={"kind": "client"})


def test_questions_need_no_code_and_a_file_named_test_is_held_out(folder):
    (folder / "data").mkdir()
    for name, numbers in {"train": range(30), "test": range(28, 34)}.items():
        tasks = [{"prompt": f"{n} + 0.5?", "answer": n + 0.5} for n in numbers]
        pq.write_table(pa.Table.from_pylist(tasks), folder / f"data/{name}-00000-of-00001.parquet")
    run = scenes_of(folder, "data")
    for scene in rows(run, "scenes"):  # also the copies of its questions in the train file
        assert scene["split"] == "test" or json.loads(scene["spec"])["task"]["answer"] < 28
    for written, reward in (("{}0", 1), (" {}.", 1), ("1{}", 0)):
        with run.environment(run.instances(split="train")[0], 3) as episode:
            turn = episode.respond(written.format(episode.scene.spec["task"]["answer"]))
        assert (turn.reward, episode.stop_reason) == (reward, "ended")


class Lamp:
    def __init__(self, result=None):
        self.result = result

    def reset(self, task, seed):
        return [f"Seed {seed}.", Image.new("RGB", (8, 8), task["colour"])], {}

    def step(self, reply):
        return tuple(self.result or ({"lit": True}, 0.25, False, True, {"success": True}))


def test_a_class_may_show_images_and_answer_as_gymnasium_does(folder):
    save(folder / "tasks.jsonl", [{"colour": "red", "n": n} for n in range(9)])
    run = scenes_of(folder, environment=f"{__name__}:Lamp")
    with run.environment(run.instances()[0], 3, seed=4, trust=True) as episode:
        text, image = episode.chat("transformers")[-1]["content"][:2]
        turn = episode.respond("on")
    assert "Seed 4." in text["text"] and image["image"].getpixel((0, 0)) == (255, 0, 0)
    assert (turn.reward, episode.stop_reason, episode.success) == (0.25, "cut_off", True)
    assert '{"lit": true}' in turn.observation.text


@pytest.mark.parametrize(
    ("result", "message"),
    [(["a", 1], r"must return \(observation, reward, done\)"), (["a", "1", True], "finite number")],
)
def test_a_wrong_result_of_step_is_named(folder, result, message):
    save(folder / "tasks.jsonl", [{"colour": "red", "n": n} for n in range(9)])
    run = scenes_of(folder, environment=f"{__name__}:Lamp", arguments={"result": result})
    with pytest.raises(InputError, match=message):
        run.environment(run.instances()[0], 3, trust=True).respond("on")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"environment": "guess"}, "my_module:name"),
        ({"environment": "guess:Gues"}, "cannot load 'guess:Gues'"),
        ({"environment": "guess:Guess", "arguments": {"level": 1}}, "level"),
        ({"environment": "guess:Guess", "tools": ["shop:price"]}, "not both"),
        ({"checker": "shop:price"}, r"take \(task, answer\)"),
        ({"tools": ["shop:price", "shop:price"]}, "same name"),
        ({"prompt": "{question}"}, "lacks the field 'question'"),
    ],
)
def test_a_mistake_in_the_recipe_is_named(folder, keys, message):
    save(folder / "tasks.jsonl", [{"prompt": f"{n}?", "answer": n} for n in range(9)])
    with pytest.raises(InputError, match=message):
        scenes_of(folder, **keys)


def test_an_explorer_is_refused_before_any_work(folder):
    save(folder / "numbers.jsonl", [{"number": 1, "most": 2}])
    with pytest.raises(InputError, match="random action"):
        make_run(folder, environments=GUESS["environments"])
    assert not (folder / "recipe").exists()


class Bid:
    def reset(self, task):
        return "Bid."

    def step(self, reply):
        return "Taken.", int(reply) / 10, True


@pytest.mark.parametrize(
    "selection",
    [{"min_reward": 0.5}, {"best_of_group": True}, {"best_of_group": True, "min_reward": 0.7}],
)
def test_cloning_selects_by_reward_though_nothing_succeeds(folder, selection):
    save(folder / "tasks.jsonl", [{"n": n} for n in range(6)])
    bids = {"kind": "python", "environment": f"{__name__}:Bid", "scenes": {"path": "tasks.jsonl"}}
    with Simulated(lambda body: str(body["seed"] % 9)) as server:
        run = make_run(
            folder,
            environments={"bids": bids},
            splits={"train": 1},
            agent=model(server),
            curriculum={"episodes": 36, "group": 3, "horizon": 1},
            datasets=[{"kind": "filtered_bc", **selection}],
        )
    episodes, groups = rows(run, "episodes"), {}
    for episode in episodes:
        groups.setdefault(episode["group"], []).append(episode["reward"])
    expected = [episode["reward"] for episode in episodes]
    if "best_of_group" in selection:
        expected = [max(g) for g in groups.values() if "min_reward" in selection or max(g) > min(g)]
    expected = [reward for reward in expected if reward >= selection.get("min_reward", 0)]
    assert sorted(int(s["answer"]) / 10 for s in rows(run, "samples")) == sorted(expected)
    assert 0 < len(expected) < len(episodes) and not any(e["success"] for e in episodes)
    assert pipeline.verify(run, trust=True, engine=ENGINE).verified
