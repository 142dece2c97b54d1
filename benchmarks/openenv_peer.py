"""OpenEnv's own server around Worldloom's episodes. It runs in OpenEnv's environment.

    python openenv_peer.py RUN PORT SESSIONS threads|loop PACKAGES

With `threads`, each session steps in its own thread, which is OpenEnv's default. With `loop`, all
step on the event loop, where one that blocks would stall the rest.
"""

import itertools
import site
import sys

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_app

location, port, sessions, mode, packages = sys.argv[1:]
site.addsitedir(packages)  # where Worldloom is installed

import worldloom  # noqa: E402
from worldloom.models.chat import to_chat  # noqa: E402

run = worldloom.open(location)
instances = itertools.cycle(run.instances())


class Reply(Action):
    reply: str


class Messages(Observation):
    messages: list[dict]


class Threaded(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def reset(self, **request):
        self.episode = run.environment(
            next(instances), run.recipe["curriculum"]["horizon"]["turns"]
        )
        return Messages(messages=self.episode.chat())

    def step(self, action):
        turn, episode = self.episode.respond(action.reply), self.episode
        return Messages(
            messages=to_chat(episode.latest_messages()),
            reward=turn.reward,
            done=bool(episode.stop_reason),
            metadata={"rewards": turn.rewards, "stop_reason": episode.stop_reason},
        )

    @property
    def state(self):
        return State()


class OnTheLoop(Threaded):
    async def reset_async(self, **request):
        return self.reset()

    async def step_async(self, action):
        return self.step(action)


environment = Threaded if mode == "threads" else OnTheLoop
app = create_app(environment, Reply, Messages, max_concurrent_envs=int(sessions))
uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="warning")
