from tests.needs import library
from tests.runs import rows
from worldloom import pipeline

WORLDS = ("sokoban", "lakes", "houses", "arm", "icons")


def test_the_world_model_recipe_plays_five_worlds_and_replays(tmp_path):
    library("mujoco"), library("resvg_py")
    smaller = [
        *(f"environments.{name}.scenes.procedural=2" for name in WORLDS),
        *(f"environments.{name}.weight=1" for name in WORLDS),
        *(f"datasets.{number}.samples=8" for number in range(5)),
        "curriculum.episodes=30",
    ]
    run = pipeline.run(pipeline.load_recipe("world-model", output=tmp_path, overrides=smaller))
    findings = pipeline.verify(run.url)
    assert findings.problems == [] and not findings.reasons
    assert {episode["environment"] for episode in rows(run, "episodes")} == set(WORLDS)
    made = {(sample["kind"], sample["environment"]) for sample in rows(run, "samples")}
    kinds = (
        "state_estimation",
        "transition_prediction",
        "inverse_dynamics",
        "world_model_dialogue",
    )
    assert made >= {(kind, world) for kind in kinds for world in WORLDS[:4]}
