import pytest

from worldloom.agents import Episode
from worldloom.agents.formats import Reply, read_reply, write_reply
from worldloom.agents.replies import ReplyStyle
from worldloom.agents.rules import Rules
from worldloom.core.environment import BadActionError
from worldloom.generators import ENVIRONMENTS

SEEN, WHY, NEXT = (
    "<observation>o</observation>",
    "<reasoning>r</reasoning>",
    "<prediction>p</prediction>",
)
PUBLISHED = {
    "no_think": ("", Reply("Up")),
    "free_think": ("<think>r</think>", Reply("Up", reasoning="r")),
    "state_estimation": (f"<think>{SEEN}{WHY}</think>", Reply("Up", "o", "r")),
    "transition_modelling": (f"<think>{WHY}{NEXT}</think>", Reply("Up", "", "r", "p")),
    "world_modelling": (f"<think>{SEEN}{WHY}{NEXT}</think>", Reply("Up", "o", "r", "p")),
}


@pytest.mark.parametrize("format", PUBLISHED)
def test_each_format_is_written_and_read_as_published(format):
    thought, fields = PUBLISHED[format]
    text = f"{thought}<answer>Up</answer>"
    assert write_reply(Reply("Up", "o", "r", "p"), format) == text
    assert read_reply(text.replace("><", ">\n <"), format) == fields
    assert read_reply(f"Sure! {text}", format) == fields._replace(has_stray_text=True)
    for other in set(PUBLISHED) - {format}:
        with pytest.raises(BadActionError, match="its tags should be"):
            read_reply(text, other)


def test_an_episode_asks_for_its_style_and_holds_replies_to_it():
    lake = ENVIRONMENTS.parse({"kind": "frozenlake", "slip": 0})
    scene = lake.scene_class(lake, "lake", {"terrain": ["_G", "__"], "slip": 0})
    plain = "<action>Right</action>"
    assert Episode(scene, {"start": [0, 0]}, 3, 0).respond(plain).actions == ["Right"]
    style = ReplyStyle(format="state_estimation", representation="structured")
    episode = Episode(scene, {"start": [0, 0]}, 3, 0, Rules(replies=style))
    system = episode.messages()[0].content
    assert "<observation>" in system and "JSON" in system and "<prediction>" not in system
    refused = episode.respond(plain)
    assert not refused.actions and "<think><observation>..." in refused.observation.text
    episode.respond(f"<think>{SEEN}{WHY}</think><answer> right </answer>")
    assert episode.success
