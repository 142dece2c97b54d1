import json

import jsonschema
import pytest

from worldloom import InputError
from worldloom.pipeline import load_recipe
from worldloom.pipeline.preflight.plan import checked_plan
from worldloom.pipeline.recipe.bundled import bundled_recipes
from worldloom.pipeline.recipe.schema import recipe_schema

BASE = "environments:\n  rooms:\n    kind: views\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, **flags):
        (tmp_path / "r.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_recipe("r.yaml", **flags)

    return load


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("curiculum: {}", "r.yaml:4: curiculum: unknown key; did you mean 'curriculum'?"),
        (
            "    image:\n      sise: 3",
            "r.yaml:5: environments.rooms.image.sise: unknown key; did you mean 'size'",
        ),
        (
            "    image: {size: 3}",
            "r.yaml:4: environments.rooms.image.size: should be greater than or equal to 16, not 3",
        ),
        ("    image: {format: gif}", "should be 'jpeg' or 'png', not 'gif'"),
        (
            "    agent: {kind: expert, nois: 1}",
            "r.yaml:4: environments.rooms.agent.nois: unknown key; did you mean 'noise'",
        ),
        (
            "    scenes: {procedural: 2, path: a}",
            "r.yaml:4: environments.rooms.scenes: give either",
        ),
        (
            "    scenes:\n      path: no/*.ply",
            "r.yaml:5: environments.rooms.scenes.path: nothing matches",
        ),
        ("    scenes: {path: r.yaml}", "found no scene at"),
        ("    turn: 7", "r.yaml:4: environments.rooms.turn: with snapping"),
        (
            "agent: {kind: frontir}",
            "r.yaml:4: agent.kind: unknown kind 'frontir'; did you mean 'frontier'",
        ),
        ("agent: {noise: 1}", "agent: needs a `kind`"),
        ("agent: no.such:Thing", "cannot load 'no.such:Thing'"),
        ("agent: 'json:loads'", "is not a subclass of Agent"),
        ("seed: 1\nseed: 2", "r.yaml:5: seed: is also set at r.yaml:4"),
        ("seed: 'one'", "r.yaml:4: seed: should be a valid integer"),
        ("seed: true", "should be a valid integer, not True"),
        ("version: 2", "r.yaml:4: version: should be 1"),
        *(
            (
                f"curriculum:\n  horizon: {{kind: fixed, turns: {turns}}}",
                "r.yaml:5: curriculum.horizon.turns: should be",
            )
            for turns in ("no", "010", "1:30", "0", "2.5")
        ),
        (
            "curriculum: {horizon: {kind: additive, min: 5, max: 4}}",
            "curriculum.horizon.max: is below min (5)",
        ),
        ("curriculum: {horizon: {kind: additive, min: 5}}", "curriculum.horizon.max: is required"),
        ("curriculum: {episodes: 10, group: 4}", "a multiple of `group` (4), such as 12"),
        ("curriculum: {episodes: 10, steps: 4}", "not both"),
        ("splits: {train: 0.8, test: 0.3}", "add up to 1.1"),
        ("splits: {train: 0, test: 1}", "leaves nothing for train"),
        ("splits: {train: [a], test: [b, a]}", "'a' is in both train and test"),
        (
            "datasets:\n  - locate\n  - locate",
            "r.yaml:6: datasets.1: another dataset is called 'locate'",
        ),
        ("datasets: [{kind: locate, environments: [room]}]", "did you mean 'rooms'"),
        ("datasets: [{kind: action_sequence, length: {max: 9}}]", "less than or equal to 8"),
        (
            "datasets: [{kind: action_sequence, templates: ['{start} {targt}']}]",
            "datasets.0.templates.0: has the unknown field {targt}; did you mean 'target'",
        ),
        ("datasets: [{kind: action_sequence, templates: ['{start}']}]", "lacks the field {target}"),
        (
            "  lakes: frozenlake\ndatasets: [{kind: view_distance, environments: [lakes]}]",
            "cannot be made from 'lakes': its actions have random outcomes",
        ),
        ("from: [nowhere]", "r.yaml:4: from.0: there is no run at"),
        ("output: r.yaml/run", "r.yaml is a file"),
        (
            "name: ${env:NO_SUCH_VARIABLE}",
            "r.yaml:4: name: the environment variable NO_SUCH_VARIABLE is not set",
        ),
        ("name: !!python/object/apply:os.getcwd []", "is not supported"),
        ("    snap: no", "rooms.snap: should be true or false, not 'no'"),
        ("\xa0\xa0\xa0\xa0snap: true", "r.yaml:4: the text has no-break"),
        ("seed:\xa01\nname: a", "the text has no-break"),
        ('output: "C:\\Users"', "put single quotes round a value with a backslash"),
        ("    scenes: {path: 'scans\\a.ply'}", "write / between folders"),
        ('output: "a\\0"', "r.yaml:4: holds '\\x00'"),
        ('name: "\\U99999999"', "is not valid YAML"),
        ("name: [unclosed", "is not valid YAML"),
        ("\tseed: 1", "r.yaml:4: is not valid YAML"),
        ("name: &a [*a]", "is nested more than"),
        ("name: " + "[" * 5000, "nested"),
    ],
    ids=lambda value: value[:32],
)
def test_bad_recipes_are_refused_with_place_and_cause_before_any_work(
    load, tmp_path, rest, message
):
    with pytest.raises(InputError) as refusal:
        checked_plan(load(BASE + rest))
    assert message in str(refusal.value)
    assert not (tmp_path / "runs").exists()


def test_recipes_are_read_as_people_write_and_save_them(load):
    text = (
        "environments:\n  a: &a {kind: Views, shaping: 1e-5, image: {format: PNG}}\n"
        "  b: {<<: *a, shaping: 2}\ncurriculum: {episodes: 10_000}\nname: 2026-01-02 é\n"
    )
    recipe = load(text).recipe
    a, b = recipe.environments.values()
    assert (a.shaping, b.shaping, b.image.format) == (1e-5, 2, "png")
    assert (recipe.curriculum.episodes, recipe.name) == (10_000, "2026-01-02 é")
    for encoding in ("utf-8-sig", "utf-16"):
        assert load(text.replace("\n", "\r\n").encode(encoding)).recipe == recipe


def test_flags_override_keys_and_are_blamed_for_their_own_mistakes(load, tmp_path):
    text = BASE + "    image: {size: 64, format: png}\ndatasets: [{kind: locate}]\n"
    overrides = ["environments.rooms.image={size: 32}", "datasets.0.views=2", "curriculum.rounds=4"]
    recipe = load(text, output="out", workers=3, overrides=overrides).recipe
    image = recipe.environments["rooms"].image
    assert (image.size, image.format, recipe.datasets[0].views) == (32, "jpeg", 2)
    assert (recipe.curriculum.rounds, recipe.engine.workers) == (4, 3)
    assert recipe.output == str(tmp_path / "out")
    for override, message in (
        ("curriculum.round=2", "--set curriculum.round: curriculum.round: unknown key"),
        ("seed", "write it as KEY=VALUE"),
        ("datasets.3.views=2", "datasets has no part '3'"),
    ):
        with pytest.raises(InputError, match=message):
            load(text, overrides=[override])
    with pytest.raises(InputError, match=r"--engine: engine\.kind: unknown kind 'lokal'"):
        load(text, engine="lokal")


def test_input_paths_are_relative_to_the_recipe(tmp_path):
    (tmp_path / "r.yaml").write_text(BASE + "    scenes: {path: ../scans/*.ply}")
    recipe = load_recipe(tmp_path / "r.yaml").recipe
    assert recipe.environments["rooms"].scenes.path == f"{tmp_path.parent}/scans/*.ply"


def test_text_from_the_environment_is_stored_only_as_a_reference(load, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    monkeypatch.setenv("SIZE", "48")
    loaded = load(BASE + "    image:\n      size: ${env:SIZE}\nname: a-${env:TOKEN}\noutput: out")
    assert loaded.recipe.name == "a-hunter2"
    assert loaded.stored["name"] == "a-${env:TOKEN}" and "hunter2" not in json.dumps(loaded.stored)
    assert loaded.stored["environments"]["rooms"]["image"]["size"] == 48


@pytest.mark.parametrize("name", bundled_recipes())
@pytest.mark.slow
def test_bundled_recipes_fit_the_schema_as_written_and_as_stored(name):
    loaded, schema = load_recipe(name), recipe_schema()
    jsonschema.validate(loaded.document.tree, schema)
    jsonschema.validate(loaded.stored, schema)


def test_a_bare_number_stands_for_a_range_of_that_number_alone(load):
    loaded = load(BASE + "    scenes: {procedural: 1, rooms: 2}\n")
    assert loaded.stored["environments"]["rooms"]["scenes"]["rooms"] == {"min": 2, "max": 2}
    jsonschema.validate(loaded.document.tree, recipe_schema())
    with pytest.raises(InputError, match=r"scenes.rooms: max \(1\) is below min \(2\)"):
        load(BASE + "    scenes: {procedural: 1, rooms: {min: 2, max: 1}}\n")


def test_the_schema_refuses_what_the_loader_does_and_marks_operational_keys():
    schema = recipe_schema()
    for environment in ({"kind": "views", "slip": 0.5}, {"kind": "views", "agent": "frontir"}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"environments": {"a": environment}}, schema)
    assert schema["properties"]["engine"]["operational"]
    assert "operational" not in schema["properties"]["seed"]


def test_quoted_numbers_are_numbers_where_a_key_takes_no_text(load):
    written = """
name: "2024"
seed: ~-3~
environments:
  rooms: {kind: views, weight: ~0.5~, horizon: ~4~, scenes: {procedural: ~2~, rooms: ~3~}}
splits: {train: ~0.75~, validation: ~.25~, test: ["7"]}
agent: {kind: openai, model: "7", endpoints: ["http://127.0.0.1:1"], temperature: ~1e-1~}
curriculum: {rounds: ~2~, episodes: ~1e3~, horizon: {kind: multiplicative, min: ~2~, max: ~8~}}
datasets: [{kind: action_sequence, samples: ~1_000~, length: {min: ~1~, max: ~2~}}]
train: {kind: command, run: "true {output}", rounds: ~2~}
"""
    quoted, plain = (load(written.replace("~", quote)).stored for quote in ('"', ""))
    assert quoted == plain
    assert (quoted["name"], quoted["seed"], quoted["agent"]["model"]) == ("2024", -3, "7")


def test_a_variable_of_digits_is_text_where_a_key_takes_text(load, monkeypatch):
    monkeypatch.setenv("PIN", "12345678")
    agent = "{kind: openai, model: m, endpoints: ['http://127.0.0.1:1'], api_key: '${env:PIN}'}"
    loaded = load(f"{BASE}agent: {agent}")
    assert loaded.recipe.agent.api_key.get_secret_value() == "12345678"
    assert "12345678" not in json.dumps(loaded.stored)
