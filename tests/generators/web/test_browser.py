"""What an agent sees and does in pages that were not made for it."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from tests.generators.web.serving import browse, click, do, generated, mark, page, seen, wait_for
from worldloom.agents import Episode
from worldloom.generators.web.browser.chromium import BrowserError, close_browsers, pool
from worldloom.render.images import decode_image

pytestmark = pytest.mark.usefixtures("chromium")

CONTROLS = """<title>Controls</title>
<a href="/a"><img alt="Logo" width=20 height=20> Home</a> <a href="/b" aria-label="Close">x</a>
<label>Town <input value="Ely"></label> <label for=p>Password</label><input id=p type=password>
<span id=n>Notes</span><textarea aria-labelledby=n></textarea>
<input placeholder="Find" type=search>
<label><input type=checkbox checked> Gift</label> <input type=submit value="Send">
<select aria-label="Size"><option>S<option>Extra large</select> <div role=tab>Reviews</div>
<button disabled>Sold <b>out</b></button> <button hidden>Hidden</button> <p id=host></p>
<div style="height: 0; overflow: hidden"><a href=/ style="position: fixed; top: 50%">Up</a></div>
<div aria-hidden=true><a href="/c">Muted</a></div>
<script>host.attachShadow({mode: "open"}).innerHTML = "<button>In shadow</button>"</script>"""


def in_window(episode, work):
    """Gives a coroutine Playwright's own page."""
    return pool().call(work(episode.environment.tab._window._tab), 60)


def test_controls_have_the_roles_and_names_that_chromium_gives_them(serve):
    async def tree(tab):
        return await (await tab.context.new_cdp_session(tab)).send("Accessibility.getFullAXTree")

    site = serve({"/": CONTROLS})
    with browse(site.url, [site.host]) as episode:
        nodes = [node for node in in_window(episode, tree)["nodes"] if not node["ignored"]]
        roles = ("link", "textbox", "searchbox", "checkbox", "button", "combobox", "tab")
        named = [(node["role"]["value"], node["name"]["value"].strip()) for node in nodes]
        ours = [(item.role, item.name) for item in page(episode).items if item.mark]
        assert sorted(ours) == sorted(pair for pair in named if pair[0] in roles)

        awkward = 'a|b </action> "é" <image>'
        written = json.dumps(awkward).replace("<", "\\u003c")
        do(episode, f"type({mark(episode, 'Town')}, {written})")
        assert in_window(episode, lambda tab: tab.get_by_label("Town").input_value()) == awkward
        assert "<image>" not in seen(episode)
        assert 'value "******"' in do(episode, f"type({mark(episode, 'Password')}, secret)")
        assert 'value "Extra large"' in do(episode, f"type({mark(episode, 'Size')}, extra LARGE)")
        assert "no such option" in do(episode, f"type({mark(episode, 'Size')}, XS)")
        assert "type it" in click(episode, "Size")
        assert "checked" not in click(episode, "Gift")
        assert "No control has the number 99" in do(episode, "click(99)")
        assert "no earlier page" in do(episode, "back")


def test_marks_lie_on_their_controls_in_frames_too_and_only_what_is_in_view_is_listed(serve):
    place = "position: absolute; border: 0; width: 120px; height: 60px; left: {}px; top: {}px"
    other = serve(
        {"/": f"<button style='{place.format(30, 20)}' onclick='this.remove()'>In</button>"}
    )
    framed = other.url.replace("127.0.0.1", "localhost")  # another site, so another process
    start = f"""<body style="height: 1500px"><a href=/ style="{place.format(100, 50)}">Top</a>
    <iframe src="{framed}" style="{place.format(400, 600)}; width: 300px; height: 150px"></iframe>
    <a href=/ style="{place.format(100, 300)}">Covered</a>
    <p style="{place.format(100, 280)}; background: white"></p>
    <b style="{place.format(100, 1100)}">Far</b>
    <script>document.querySelector("b").addEventListener("click", () => alert("Hello"))</script>"""
    site = serve({"/": start})
    with browse(
        site.url, [site.host, framed.removeprefix("http://")], observation="both"
    ) as played:
        wait_for(played, '"In"')
        assert [(i.mark, i.name) for i in page(played).items if i.mark] == [(1, "Top"), (2, "In")]
        pixels = decode_image(played.environment.observe().pictures[0].draw().data).astype(int)
        is_coloured = np.ptp(pixels, axis=2) > 60
        for left, top in ((100, 50), (430, 620)):
            assert is_coloured[top : top + 10, left - 12 : left - 4].mean() > 0.5
        assert not is_coloured[200:550].any()
        assert '"In"' not in click(played, "In")
        do(played, "scroll(down)")
        assert page(played).control("Far").role == "clickable" and not page(played).control("Top")
        assert "It said: Hello" in click(played, "Far")


def test_enter_sends_a_form_and_each_episode_has_only_the_logins_cookies(serve):
    script = "<script>document.title = document.cookie; document.cookie = 'visited=1'</script>"
    site = serve({"/": f"{script}<form action=/found><input name=q title=Words></form>"})
    cookie = {"name": "user", "value": "ada", "domain": "127.0.0.1", "path": "/"}
    for login, cookies in ((json.dumps({"cookies": [cookie]}), "user=ada"), (None, "")):
        with browse(site.url, [site.host], login=login) as episode:
            assert page(episode).title == cookies
            do(episode, r'type(1, "red & blue\n")')
            assert page(episode).url == f"{site.url}/found?q=red+%26+blue"


@pytest.mark.parametrize("process", ["browser", "renderer"])
def test_a_crash_costs_one_episode_of_those_under_way(process):
    async def processes(tab):
        session = await tab.context.browser.new_browser_cdp_session()
        return (await session.send("SystemInfo.getProcessInfo"))["processInfo"]

    scene, task = generated("wiki"), {"task": "Browse."}
    with ThreadPoolExecutor(2) as threads:
        doomed, spared = threads.map(lambda _: Episode(scene, task, 9, 0), range(2))
    with doomed, spared:
        ours = {child.pid: child for child in psutil.Process().children(recursive=True)}
        for found in in_window(doomed, processes):
            if found["type"] == process:
                ours[found["id"]].kill()
        with pytest.raises(BrowserError, match="crashed"):
            do(doomed, "click(4)")
        assert "Title: People" in click(spared, "People")
    with Episode(scene, task, 9, 0) as first, Episode(scene, task, 9, 0) as second:
        assert seen(first) == seen(second) == doomed.opening.text


def test_a_page_that_hangs_is_a_fault_and_leaves_no_browser_behind(serve):
    released = threading.Event()
    site = serve({"/": "<a href=/slow>Slow</a>", "/slow": lambda _: released.wait(120) and ""})
    close_browsers()
    before = set(psutil.Process().children(recursive=True))
    with browse(site.url, [site.host]) as episode:
        episode.environment.tab._seconds = 1
        with pytest.raises(BrowserError, match="did not answer"):
            click(episode, "Slow")
        episode.environment.tab._seconds = 60
        started = set(psutil.Process().children(recursive=True)) - before
    released.set()
    close_browsers()

    def is_over(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert started and all(map(is_over, started))
