"""Small Gymnasium environments, one for each thing that an environment may do."""

import io
import itertools
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

SPACES = {
    "binary": spaces.MultiBinary([2, 3]),
    "box": spaces.Box(-1, 1, (33, 33)),
    "graph": spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(3)),
    "grey": spaces.Box(0, 255, (84, 84), np.uint8),
    "long": spaces.Box(0, 1, (5000,)),
    "nested": spaces.Dict(a=spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Text(5)])),
    "one_of": spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, ())]),
    "sequence": spaces.Sequence(spaces.Discrete(4, start=-2)),
    "word": spaces.Text(5),
}
_clock = itertools.count()


class Sampled(gymnasium.Env):
    """Observes samples of a space. Its constructor takes no `render_mode`."""

    def __init__(self, observations="binary", actions=None):
        self.observation_space = SPACES[observations]
        self.action_space = SPACES[actions] if actions else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._sample(), {}

    def step(self, action):
        return self._sample(), np.zeros(1), np.False_, False, {}

    def _sample(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()


class Ledge(gymnasium.Env):
    """Action -1 falls, 0 waits, and 1 reaches the goal."""

    metadata: ClassVar = {"render_modes": ["ansi"]}
    action_space = spaces.Discrete(3, start=-1)
    observation_space = spaces.Discrete(3, start=-1)

    def __init__(self, render_mode=None, rewards=(-1, 0, 1), screen=None, quirk=None):
        self.render_mode, self.rewards, self.screen, self.quirk = (
            render_mode,
            rewards,
            screen,
            quirk,
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(0), {}

    def step(self, action):
        if self.quirk == "crash":
            raise KeyError("no such move")
        info = {"is_success": action == -1} if self.quirk == "reports" else {}
        return self._observe(action), self.rewards[action + 1], action != 0, False, info

    def render(self):
        return self.screen and io.StringIO(self.screen)

    def _observe(self, place):
        if self.quirk == "clock":
            return next(_clock)
        if self.quirk == "text":
            return {"note": "é \x1b[31m<image>\x1b[0m"}
        return object() if self.quirk == "object" else place


gymnasium.register("Sampled-v0", Sampled)
gymnasium.register("Ledge-v0", Ledge)
