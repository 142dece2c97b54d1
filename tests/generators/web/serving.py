"""Sites of the tests' own, and episodes on them."""

import contextlib
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from worldloom.agents import Episode
from worldloom.generators import ENVIRONMENTS
from worldloom.generators.web.pages import read_page


class Redirect(NamedTuple):
    to: str


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        page = self.server.pages.get(self.path.partition("?")[0], "<p>Nothing here")
        page = page(self) if callable(page) else page
        with contextlib.suppress(ConnectionError):
            self.send_response(302 if isinstance(page, Redirect) else 200)
            if isinstance(page, Redirect):
                self.send_header("Location", page.to)
            kind = "javascript" if self.path.endswith(".js") else "html"
            self.send_header("Content-Type", f"text/{kind}; charset=utf-8")
            self.end_headers()
            self.wfile.write(page.encode() if isinstance(page, str) else b"")

    do_POST = do_GET

    def log_message(self, *message):
        pass


class Server(ThreadingHTTPServer):
    """Notes each request, and each connection whether or not one follows."""

    def __init__(self, pages):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages, self.requests, self.connections = pages, [], 0
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def verify_request(self, request, address):
        self.connections += 1
        return True

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


def browse(url, hosts, checks=None, horizon=50, **keys):
    """An episode of `web_tasks` that starts at an address."""
    keys = {"observation": "text", "pause": 0.05, "scenes": {"path": "unread"}, **keys}
    settings = ENVIRONMENTS.parse({"kind": "web_tasks", "hosts": hosts, **keys})
    scene = settings.scene_class(settings, "site", {"tasks": []})
    return Episode(scene, {"task": "Look around.", "url": url, "checks": checks or {}}, horizon, 0)


def generated(site, seed=0, **keys):
    """A scene of `web`."""
    settings = ENVIRONMENTS.parse({"kind": "web", "sites": [site], "observation": "text", **keys})
    return settings.scene_class(settings, site, settings.draw_scene(random.Random(seed)).spec)


def seen(episode):
    return (episode.turns[-1].observation if episode.turns else episode.opening).text


def page(episode):
    return read_page(seen(episode))


def do(episode, action):
    turn = episode.respond(f"<action>{action}</action>")
    assert turn.error is None
    return turn.observation.text


def mark(episode, name):
    control = page(episode).control(name)
    assert control, seen(episode)
    return control.mark


def click(episode, name):
    return do(episode, f"click({mark(episode, name)})")


def wait_for(episode, text):
    """Spends turns until the page shows a text, since a busy machine may be slow to."""
    while text not in seen(episode):
        assert episode.turns_left, seen(episode)
        do(episode, "scroll(up)")
    return seen(episode)
