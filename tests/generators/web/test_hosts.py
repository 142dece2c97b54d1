"""The host list holds. Each way out is also tried with its host allowed, to show that it is one."""

import socket
import time

import pytest

from tests.generators.web.serving import Redirect, browse, click, do, mark, page, wait_for
from worldloom.generators.web.browser import chromium as launching
from worldloom.generators.web.browser.chromium import BrowserError, close_browsers
from worldloom.generators.web.browser.hosts import Reach

pytestmark = pytest.mark.usefixtures("chromium")

QUIET_WAYS = """
<link rel=stylesheet href="OUT/style"><link rel=prefetch href="OUT/prefetch">
<link rel=preconnect href="OUT"><script src="OUT/script"></script>
<img src="OUT/image"><img src="/bounce"><iframe src="OUT/frame"></iframe>
<iframe srcdoc="<img src='OUT/nested'>"></iframe><object data="OUT/object"></object>
<p style="background: url(OUT/background)">Text</p>
<script>
navigator.sendBeacon("OUT/beacon");
const until = (target, event) => new Promise(end => target.addEventListener(event, end));
Promise.allSettled([
  fetch("OUT/fetch", {mode: "no-cors"}),
  until(new WebSocket("OUT/socket".replace("http", "ws")), "close"),
  until(new EventSource("OUT/events"), "error"),
  until(new Worker("/worker.js"), "message"),
  until(window, "load"),
]).then(() => document.title = "All tried");
</script>"""
WORKER = "new WebSocket('OUT/worker'.replace('http', 'ws')).onclose = () => postMessage(0)"
REACHED = {
    *("/style", "/script", "/image", "/bounced", "/frame", "/nested", "/object", "/background"),
    *("/beacon", "/fetch", "/socket", "/events", "/worker"),
}
CALL = """<script>
const peer = new RTCPeerConnection({iceServers: [{urls: "stun:127.0.0.1:PORT"}]});
peer.createDataChannel("");
peer.setLocalDescription().then(() => document.title = "Calling");
</script>"""
NAVIGATIONS = """<title>Start</title>
<a href="OUT/link">Link</a> <a href="/bounce">Redirect</a> <a href="/refresh">Refresh</a>
<a href="OUT/tab" target=_blank>Tab</a> <button onclick="window.open('/bounce')">Pop-up</button>
<form method=post action="OUT/form"><button>Form</button></form>
<a href="ALIAS/alias">Alias</a>"""


@pytest.fixture
def sites(serve):
    """A site whose pages point at another."""

    def make(start):
        inside, outside = serve(), serve()
        alias = inside.url.replace("127.0.0.1", "localhost")
        pages = {
            "/": start.replace("ALIAS", alias),
            "/worker.js": WORKER,
            "/refresh": "<title>Start</title><meta http-equiv=refresh content='0; OUT/refreshed'>",
        }
        inside.pages |= {path: text.replace("OUT", outside.url) for path, text in pages.items()}
        inside.pages["/bounce"] = Redirect(f"{outside.url}/bounced")
        return inside, outside

    return make


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def test_frames_sub_resources_workers_and_sockets_reach_only_listed_hosts(sites):
    inside, outside = sites(QUIET_WAYS)
    with browse(inside.url, [inside.host, outside.host]):
        assert eventually(lambda: set(outside.requests) >= REACHED), outside.requests
    # The same browser serves the next episode, which must not inherit the longer list.
    inside, outside = sites(QUIET_WAYS)
    with browse(inside.url, [inside.host]) as episode:
        wait_for(episode, "All tried")
    assert outside.connections == 0 and {"/bounce", "/worker.js"} <= set(inside.requests)


def test_links_redirects_forms_and_pop_ups_reach_only_listed_hosts(sites):
    inside, outside = sites(NAVIGATIONS)
    with browse(inside.url, [inside.host], search=f"{inside.url}/bounce?{{query}}") as episode:
        for name in ("Link", "Redirect", "Form", "Tab", "Pop-up"):
            assert f"{outside.host} is not among the allowed hosts" in click(episode, name)
            assert page(episode).title == "Start"
        assert "not among the allowed hosts" in do(episode, "search(anything)")
        assert f"localhost:{inside.server_port} is not among" in click(episode, "Alias")
        click(episode, "Refresh")
        wait_for(episode, "is not among the allowed hosts")
    assert outside.connections == 0 and "/alias" not in inside.requests

    with browse(inside.url, [inside.host, outside.host]) as episode:
        for name in ("Link", "Redirect", "Form", "Tab", "Pop-up", "Refresh"):
            click(episode, name)
            wait_for(episode, f"Address: {outside.url}")
            do(episode, "back")
    assert {"/link", "/bounced", "/form", "/tab", "/refreshed"} <= set(outside.requests)


def test_a_start_page_that_redirects_elsewhere_is_a_fault_that_names_the_host(sites):
    inside, outside = sites("")
    with pytest.raises(BrowserError, match=f"{outside.host} is not among the allowed hosts"):
        browse(f"{inside.url}/bounce", [inside.host])
    assert outside.connections == 0


def test_local_files_cannot_be_read_or_sent(serve, tmp_path):
    secret = tmp_path / "secret.html"
    secret.write_text("<title>swordfish</title><p>swordfish")
    start = """<a href="FILE">Link</a> <a href="/bounce">Redirect</a>
    <a href="view-source:FILE">Source</a> <button onclick="window.open('FILE')">Pop-up</button>
    <iframe src="FILE"></iframe> <object data="FILE"></object> <input type=file title=Upload>
    <script>fetch("FILE").then(got => got.text(), () => "Refused").then(t => document.title = t)
    </script>"""
    site = serve(
        {"/": start.replace("FILE", secret.as_uri()), "/bounce": Redirect(secret.as_uri())}
    )
    with browse(site.url, [site.host]) as episode:
        wait_for(episode, "Title: Refused")
        assert "takes no text" in do(episode, f"type({mark(episode, 'Upload')}, {secret})")
        for name in ("Upload", "Link", "Source", "Redirect", "Pop-up"):
            click(episode, name)
    assert not any("swordfish" in message.content for message in episode.messages())
    with pytest.raises(BrowserError, match="no http or https address"):
        browse(secret.as_uri(), [site.host])


def test_webrtc_sends_no_datagram(serve, monkeypatch):
    def listen(flags, seconds):
        close_browsers()
        monkeypatch.setattr(launching, "_FLAGS", (*flags, "--allow-loopback-in-peer-connection"))
        with socket.socket(type=socket.SOCK_DGRAM) as listener:
            listener.bind(("127.0.0.1", 0))
            listener.settimeout(seconds)
            site = serve({"/": CALL.replace("PORT", str(listener.getsockname()[1]))})
            try:
                with browse(site.url, [site.host]) as episode:
                    wait_for(episode, "Calling")
                    return listener.recv(100)
            finally:
                close_browsers()

    with pytest.raises(TimeoutError):
        listen(launching._FLAGS, 3)
    assert listen([flag for flag in launching._FLAGS if "webrtc" not in flag], 60)


@pytest.mark.parametrize(
    ("entry", "allowed", "refused"),
    [
        ("Shop.test", ["shop.test:80", "SHOP.test:443"], ["shop.test:22", "a.shop.test:80"]),
        ("*.shop.test", ["a.shop.test:443"], ["shop.test:80", "ashop.test:80", "a.shop.test.x:80"]),
        ("localhost:7770", ["localhost:7770"], ["localhost:80", "127.0.0.1:7770"]),
        ("[::1]:81", ["::1:81"], ["::1:80"]),
    ],
)
def test_an_entry_allows_just_what_it_names(entry, allowed, refused):
    pairs = {text: text.rpartition(":") for text in allowed + refused}
    allows = Reach([entry]).allows
    assert [text for text, (host, _, port) in pairs.items() if allows(host, int(port))] == allowed
