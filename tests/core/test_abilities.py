import pyarrow as pa
import pytest

from worldloom.generators import Dynamics, HasFacts, Observation


class Counting:
    actions = ("up",)

    def draw_instances(self, rng, count):
        return ()

    def show(self, state):
        return Observation(state)

    def facts(self, state):
        return ()

    def outcomes(self, state, action):
        return [(str(int(state) + 1), 1.0)]

    def adopt_state(self, logged):
        return str(logged["count"])

    def overview(self):
        return Observation("a number line")


@pytest.mark.parametrize("abilities", [(Dynamics, HasFacts), (HasFacts, Dynamics)])
def test_the_default_hooks_use_a_scenes_overrides_in_any_order_of_bases(abilities):
    scene = type("Counter", (Counting, *abilities), {})(None, "counter", {})
    assert scene.map().text == "a number line"
    assert scene.agrees("2", {"count": 2}) and not scene.agrees("2", {"count": 3})
    assert scene.shortest("0", "2", 5) == ["up", "up"]
    assert scene.distribution("0", ["up", "up"]) == {"2": 1.0}
    assert scene.links(pa.array(["1", "0", "5"])).tolist() == [[1, 0, 0]]
    assert scene.actions_at("0") == ("up",) and scene.separation("0", "1") > 1
