"""Three environments under OpenEnv's own server. It runs in OpenEnv's environment.

python servers.py PORT
"""

import sys

import uvicorn
from fastapi import FastAPI
from fastmcp import FastMCP
from openenv.core.env_server import Action, Environment, Observation, State, create_app
from openenv.core.env_server.mcp_environment import MCPEnvironment
from openenv.core.env_server.mcp_types import CallToolAction, CallToolObservation


class Say(Action):
    message: str


class Said(Observation):
    text: str


class Echo(Environment):
    """Pays for repeating a number that the seed decides."""

    def reset(self, seed=None, **keys):
        self.number = seed % 7
        return Said(text=f"Say {self.number}.", metadata={"hidden": "classified"})

    def step(self, action):
        if action.message == "crash":
            raise RuntimeError("the simulator died")
        is_right = action.message == str(self.number)
        return Said(text="Yes." if is_right else "No.", reward=float(is_right), done=is_right)

    @property
    def state(self):
        return State()


class Move(Action):
    """Moves along a line."""

    by: int
    hop: bool = False


class Place(Observation):
    position: int
    goal: int


class Line(Echo):
    def reset(self, seed=None, **keys):
        self.position = 0
        return Place(position=0, goal=4)

    def step(self, action):
        self.position += action.by
        is_there = self.position == 4
        return Place(position=self.position, goal=4, reward=float(is_there), done=is_there)


class Adder(MCPEnvironment):
    def __init__(self):
        tools = FastMCP("adder")

        @tools.tool
        def add(a: int, b: int) -> int:
            """Adds two numbers."""
            return a + b

        super().__init__(tools)

    def reset(self, seed=None, **keys):
        return Observation()

    def _step_impl(self, action, **keys):
        return Observation()

    @property
    def state(self):
        return State()


app = FastAPI()
app.mount("/echo", create_app(Echo, Say, Said))  # each allows one session
app.mount("/line", create_app(Line, Move, Place))
app.mount("/adder", create_app(Adder, CallToolAction, CallToolObservation))
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
