"""The generated sites, checked from their HTML alone."""

import html
import random
import re
from collections import Counter
from urllib.parse import quote_plus

import pytest

from tests.generators.web.serving import generated

SITES = ("shop", "wiki", "form")


def get(scene, path):
    body, _, status = scene.site.serve(path)
    assert status == 200, path
    return body.decode()


def links(markup):
    main = markup.partition("<main>")[2]
    found = re.findall(r'<a href="(.*?)">(.*?)</a>', main)
    return {html.unescape(name): html.unescape(path) for path, name in found}


def found(scene, words):
    return links(get(scene, f"/search?q={quote_plus(words)}"))


def table(scene, title):
    markup = get(scene, found(scene, title)[title])
    rows = re.findall(r"<th>(.*?)</th><td>(.*?)</td>", markup)
    return {label.lower(): re.sub("<.*?>", "", cell) for label, cell in rows}


def tasks(scene):
    return scene.draw_instances(random.Random(0), 40)


@pytest.mark.parametrize("seed", range(3))
def test_a_shops_answer_is_the_best_of_what_its_search_finds(seed):
    scene = generated("shop", seed)
    for task in tasks(scene):
        sort, how, fact = re.search(
            r"(\w+ \w+) (?:has|with) the (\w+) (\w+)", task["task"]
        ).groups()
        rivals = [name for name, path in found(scene, sort).items() if "/product/" in path]
        numbers = {name: float(table(scene, name)[fact].split()[0]) for name in rivals}
        assert len(set(numbers.values())) == 2 * task["depth"]
        assert task["title"] == (min if how == "lowest" else max)(numbers, key=numbers.get)
        assert task["title"] not in task["task"]


@pytest.mark.parametrize("seed", range(3))
def test_a_wikis_answer_follows_from_its_articles(seed):
    scene = generated("wiki", seed)
    for task in tasks(scene):
        if asked := re.match(r"Which .* of (\w+) was born (\w+)", task["task"]):
            article = get(scene, found(scene, asked[1])[asked[1]]).partition("<aside")[0]
            born = sorted(links(article), key=lambda name: table(scene, name)["birth year"])
            assert len(born) == 2 * task["depth"]
            answer = born[0 if asked[2] == "first" else -1]
            answer = table(scene, answer)["employer"] if "employer" in task["task"] else answer
        else:
            *labels, answer = task["task"].partition("?")[0].removeprefix("What is ").split(" of ")
            assert len(labels) == task["depth"] + 2
            for label in reversed(labels):
                answer = table(scene, answer)[label.removeprefix("the ")]
        assert answer == task["answer"]


def test_a_forms_codes_are_in_the_registers_and_not_in_the_task():
    scene = generated("form")
    for task in tasks(scene):
        codes = {k.split()[0]: v for k, v in task["fields"].items() if k.endswith(" code")}
        assert len(codes) == task["depth"]
        for register, code in codes.items():
            name = re.search(rf"{register}: (\w+)", task["task"])[1]
            assert table(scene, f"{name} {register}")["code"] == code
            assert code not in task["task"]


@pytest.mark.parametrize("site", SITES)
def test_every_link_leads_to_a_page_and_every_task_can_be_reached_by_links(site):
    scene, paths = generated(site), ["/"]
    for path in paths:
        for target in map(html.unescape, re.findall(r'<a [^>]*href="(.*?)"', get(scene, path))):
            paths += [target] * (target not in paths)
    assert {task["path"] for task in tasks(scene)} <= set(paths)


@pytest.mark.parametrize("site", SITES)
def test_depths_get_equal_shares_and_odd_addresses_do_no_harm(site):
    scene = generated(site, depth={"min": 2, "max": 4})
    drawn = scene.draw_instances(random.Random(1), 12)
    assert Counter(map(scene.settings.difficulty_of, drawn)) == dict.fromkeys(
        scene.settings.difficulties, 4
    )
    assert "<script>" not in get(scene, "/search?q=%3Cscript%3E&page=-1&sort=hue")
    assert scene.site.serve("/product/1/../../etc").status == 404
