from tests.runs import make_run, rows
from worldloom import pipeline

MAZES = {"kind": "maze", "size": 5, "scenes": {"procedural": 3}, "instances_per_scene": 6}


def test_groups_that_the_filter_drops_are_rolled_out_anew(tmp_path):
    def kept(refill):
        without_signal = {"kind": "top_p", "p": 1, "refill": refill}
        run = make_run(
            tmp_path,
            f"refill-{refill}",
            environments={"mazes": MAZES},
            splits={"train": 1},
            agent="random",
            curriculum={"episodes": 80, "group": 4, "horizon": 4, "filter": without_signal},
            datasets=["rl_groups"],
        )
        return run, len({row["group"] for row in rows(run, "trajectories")})

    (_, few), (run, refilled) = kept(0), kept(20)
    assert few < refilled == 20 < len({row["group"] for row in rows(run, "episodes")})
    reasons = [row["reason"] for row in rows(run, "decisions") if row["choice"] == "refill"]
    assert reasons[0] == f"the filter leaves {20 - few} of 20 groups missing"
    assert pipeline.verify(run.url).verified
