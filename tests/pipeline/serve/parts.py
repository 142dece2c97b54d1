"""An environment that misbehaves on request, and a server in this process."""

import asyncio
import json
import math
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager

from websockets.sync.client import connect

from worldloom.generators import (
    BadActionError,
    Environment,
    Generator,
    Observation,
    Outcome,
    Scene,
    SceneDraft,
)
from worldloom.pipeline import Coordinator
from worldloom.pipeline.serve.access import Access
from worldloom.pipeline.serve.server import Limits, Server, listen

HALLS = {"kind": f"{__name__}:Halls", "scenes": {"procedural": 10}, "instances_per_scene": 4}
IN_PROCESS = "engine=tests.runs:InProcess"
WALK = "<action>walk</action>"
LENGTH = 3  # the turns that a hall takes
OPEN = set()  # the environments that are not closed
BLOCKED, RELEASE = threading.Semaphore(0), threading.Event()


class Hall(Environment):
    def __init__(self, scene, instance, seed):
        super().__init__(scene, instance, seed)
        if seed == 13:
            raise BadActionError("no start")
        self.position, self.thread = 0, threading.current_thread()
        OPEN.add(self)

    def observe(self):
        return Observation(f"At {self.position} in hall {self.instance['number']}.")

    def step(self, action):
        assert threading.current_thread() is self.thread  # as an SQLite connection demands
        if action == "crash":
            raise OSError("the simulator died")
        if action == "block":
            BLOCKED.release()
            RELEASE.wait(60)
        self.position += action == "walk"
        is_out = self.position == LENGTH
        return Outcome(math.nan if action == "nan" else float(is_out), is_out, is_out)

    def close(self):
        OPEN.remove(self)


class HallScene(Scene):
    environment_class = Hall
    task, rules = "Leave the hall.", "Walk."
    actions = ("walk", "wait", "block", "crash", "nan")

    def draw_instances(self, rng, count):
        return [{"number": number} for number in range(count)]


class Halls(Generator):
    scene_class = HallScene

    def draw_scene(self, rng):
        key = str(rng.random())
        return SceneDraft({"key": key}, split_key=key)


def finish(served, action="walk"):
    while not served.is_over:
        served.respond(served.episode.reply_for([action]))
    return served


def eventually(condition):
    for _ in range(3000):
        if result := condition():
            return result
        time.sleep(0.02)
    raise AssertionError("it never came true")


class Address:
    def __init__(self, port):
        self.port = port

    def connect(self, **options):
        return connect(f"ws://127.0.0.1:{self.port}/ws", proxy=None, **options)

    def http(self, path, body=None, **headers):
        """The status, and the JSON that came with it."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}{path}", data, headers)
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, json.load(response)

    @property
    def status(self):
        return self.http("/status")[1]


def ask(socket, kind, **data):
    """The `data` of the answer."""
    socket.send(json.dumps({"type": kind, "data": data}))
    return json.loads(socket.recv(60))["data"]


@contextmanager
def serving(run, *overrides, token=None, sessions=64, idle_seconds=600, **options):
    with (
        listen("127.0.0.1", 0) as listener,
        Coordinator(run, overrides=overrides, trust=True, **options) as coordinator,
    ):
        address, ready = Address(listener.getsockname()[1]), threading.Event()
        limits = Limits(sessions, 4096, idle_seconds)
        server, loop = (
            Server(coordinator, Access("127.0.0.1", token), limits),
            asyncio.new_event_loop(),
        )
        thread = threading.Thread(
            target=loop.run_until_complete, args=[server.run(listener, ready.set)]
        )
        thread.start()
        try:
            assert ready.wait(60)
            yield address
        finally:
            loop.call_soon_threadsafe(server.stopping.set)
            thread.join()
            loop.close()
