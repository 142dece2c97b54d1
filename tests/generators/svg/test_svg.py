import random

import numpy as np
import pytest
from PIL import Image

from tests.needs import library, tool
from tests.runs import make_run, rows
from tests.scenes import make_scene
from worldloom.agents import Episode
from worldloom.generators import BadActionError
from worldloom.generators.svg.documents import clean_svg, rasterise


@pytest.fixture(autouse=True)
def renderer():
    library("resvg_py")


def svg(body):
    return f'<svg xmlns:xlink="http://www.w3.org/1999/xlink" viewBox="0 0 64 64">{body}</svg>'


def square(x=16, fill="red"):
    return svg(f'<rect x="{x}" y="16" width="32" height="32" fill="{fill}"/>')


def copying(target=None, **settings):
    scene = make_scene("svg", spec={"svg": clean_svg(target or square())}, **settings)
    return Episode(scene, {}, 5, 0)


def test_documents_are_drawn_on_white_in_the_middle_of_a_square():
    wide = '<svg width="20mm" height="10mm"><rect width="100%" height="100%" fill="blue"/></svg>'
    pixels = rasterise(clean_svg(wide), 32)
    assert pixels.shape == (32, 32, 3)
    assert [pixels[row, 16].tolist() for row in (2, 16, 29)] == [[255] * 3, [0, 0, 255], [255] * 3]


def test_scores_fall_with_each_kind_of_error_and_an_empty_page_earns_nothing():
    scene = copying().scene
    drawings = [square(), square(17), square(fill="blue"), square(28, "blue"), svg("")]
    scores = [scene.score(clean_svg(drawing)) for drawing in drawings]
    assert scores == sorted(set(scores), reverse=True)
    assert (scores[0], scores[2], scores[-1]) == (1, 0.5, 0)


def test_other_icons_and_a_page_full_of_colour_score_low():
    rng = random.Random(100)
    for seed in range(20):
        episode = Episode(make_scene("svg", seed, difficulty="medium"), {}, 5, 0)
        flood = clean_svg(svg('<rect width="64" height="64" fill="#888"/>'))
        scores = [
            episode.scene.score(d) for d in [*episode.environment.random_actions(rng, 3), flood]
        ]
        assert np.mean(scores) < 0.35 and max(scores) < 0.7
        assert episode.scene.score(*episode.environment.expert_actions()) == 1


def test_only_gains_are_paid_and_a_good_copy_ends_the_episode():
    episode = copying(observation="both")
    drawings = (square(fill="blue"), square(fill="green"), "<svg><rect", square())
    turns = [episode.respond(f"<action>{drawing}</action>") for drawing in drawings]
    assert [turn.rewards["task"] for turn in turns] == [0.5, 0, 0, 0.5]
    assert "not valid XML" in turns[2].observation.text
    assert episode.success and episode.opening.text.count("r" * 16) == 16


def nested_uses(levels):
    groups = [f'<g id="g{n}">' + f'<use href="#g{n - 1}"/>' * 9 + "</g>" for n in range(1, levels)]
    return svg('<g id="g0"><rect width="1" height="1"/></g>' + "".join(groups))


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (svg('<image href="FILE"/>'), "no 'image'"),
        (svg('<use xlink:href="FILE#a"/>'), "only to its own parts"),
        (svg('<rect fill="URL( FILE )"/>'), "only to its own parts"),
        (svg('<rect style="fill: \\75rl(FILE)"/>'), "only to its own parts"),
        (svg("<style>@import 'FILE';</style>"), "no @import"),
        (svg('<filter><feImage href="FILE"/></filter>'), "no 'filter'"),
        (svg("<script>1</script>"), "no 'script'"),
        (svg("<text>a</text>"), "no 'text'"),
        ('<!DOCTYPE svg [<!ENTITY a SYSTEM "FILE">]>' + svg("&a;"), "no entities"),
        (svg(" " * 100_000), "longer than"),
        (svg("<g>" * 40 + "</g>" * 40), "nested"),
        (nested_uses(12), "more than 5,000 elements"),
        (svg('<g id="a"><use href="#a"/></g>'), "more than 5,000 elements"),
        ('<svg width="0" height="0"/>', "cannot be drawn"),
        ("<html/>", "root is not"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_document_reads_no_file_and_has_limits(tmp_path, document, cause):
    Image.new("RGB", (4, 4), "red").save(tmp_path / "secret.png")
    with pytest.raises(BadActionError, match=cause):
        copying().scene.parse_action(document.replace("FILE", str(tmp_path / "secret.png")))


def test_an_editors_file_is_read_from_a_folder_and_a_bad_one_is_named(tmp_path):
    saved = (
        '<?xml version="1.0" encoding="UTF-16"?>\r\n<!-- a | b -->\r\n'
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:e="urn:editor" e:zoom="2" viewBox="0 0 8 8">'
        '<title>Dot</title><e:view/><style>.a{fill:red}</style><linearGradient id="g">'
        '<stop stop-color="blue"/></linearGradient><circle class="a" cx="4" cy="4" r="2" '
        'stroke="url(#g)" onclick="x()"/></svg>'
    )
    (tmp_path / "icons/more").mkdir(parents=True)
    (tmp_path / "icons/more/Dot.SVG").write_bytes(saved.encode("utf-16"))
    keys = {"environments": {"icons": {"kind": "svg", "scenes": {"path": "icons"}}}}
    run = make_run(tmp_path, **keys, agent="expert", curriculum={"episodes": 1})
    [episode], [step] = rows(run, "episodes"), rows(run, "steps")
    assert episode["success"] and "onclick" not in step["reply"]
    assert rasterise(step["actions"][0], 16)[8, 8].tolist() == [255, 0, 0]

    (tmp_path / "icons/label.svg").write_text(svg("<text>a</text>"))
    (tmp_path / "icons/blank.svg").write_text(svg(""))
    (tmp_path / "icons/binary.svg").write_bytes(b"\x1f\x8b\x08\xff")
    second = make_run(tmp_path, "second", until="generate", **keys)
    assert len(rows(second, "scenes")) == len(rows(run, "scenes"))
    [skipped] = second.status()["skipped"].values()
    assert sum(skipped.values()) == 3 and any("no 'text'" in reason for reason in skipped)


def test_dino_ranks_a_shifted_copy_above_another_shape():
    library("transformers")
    scene = copying(dino={"weight": 1.0, "model": str(tool("dinov2"))}).scene
    star = svg('<polygon points="32,2 40,60 2,22 62,22 22,60" fill="green"/>')
    same, shifted, other = (scene.score(clean_svg(d)) for d in (square(), square(26), star))
    assert same == 1 > shifted > other + 0.05
