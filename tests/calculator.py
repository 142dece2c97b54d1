"""An environment that declares its tools, whose results are text and an image."""

import io

from PIL import Image

from worldloom.generators import (
    Drawing,
    Environment,
    Generator,
    Observation,
    Outcome,
    Picture,
    Scene,
    SceneDraft,
    Tool,
)

NUMBER = {"type": "number"}
ADD = Tool(
    "add",
    "Adds two numbers.",
    {
        "type": "object",
        "properties": {"a": NUMBER, "b": NUMBER, "unit": {"type": "string"}, "places": NUMBER},
        "required": ["a", "b"],
    },
)
PLOT = Tool("plot", "Shows a grey.", {"properties": {"shade": {"type": "integer"}}})
ANSWER = Tool("answer", "Gives the sum.", {"properties": {"sum": NUMBER}, "required": ["sum"]})


class Working(Environment):
    def __init__(self, scene, instance, seed):
        super().__init__(scene, instance, seed)
        self.shown = Observation(f"What is {instance['a']} + 2?")

    def observe(self):
        return self.shown

    def step(self, action):
        if (given := ADD.arguments(action)) is not None:
            self.shown = Observation(f"{given['a'] + given['b']}{given.get('unit', '')}")
        elif (given := PLOT.arguments(action)) is not None:
            shade = given.get("shade", 0)
            self.shown = Observation("Plot: <image>", (Picture(str(shade), lambda: grey(shade)),))
        else:
            is_right = ANSWER.arguments(action) == {"sum": self.instance["a"] + 2}
            self.shown = Observation("Thanks.")
            return Outcome(float(is_right), ended=True, success=is_right)
        return Outcome()


class Desk(Scene):
    environment_class = Working
    task, rules, tools = "Add.", "You have a calculator.", (ADD, PLOT, ANSWER)

    def draw_instances(self, rng, count):
        return [{"a": number} for number in range(count)]


class Calculator(Generator):
    scene_class = Desk

    def draw_scene(self, rng):
        return SceneDraft({}, split_key="desk")


def grey(shade):
    Image.new("RGB", (56, 56), (shade,) * 3).save(file := io.BytesIO(), "PNG")
    return Drawing(file.getvalue())


def called(name, arguments="{}"):
    """An entry of `tool_calls`, as a server sends it."""
    return {"id": "theirs", "type": "function", "function": {"name": name, "arguments": arguments}}


CALCULATOR = {
    "kind": "tests.calculator:Calculator",
    "scenes": {"procedural": 1},
    "instances_per_scene": 2,
}
