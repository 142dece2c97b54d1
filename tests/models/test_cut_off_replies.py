"""A cut-off reply is played only if its reasoning is provably over or absent."""

import pytest

from tests.models.simulated import Simulated
from tests.models.test_agents import ON, agent, play
from tests.models.test_chat_templates import encoder_with
from tests.runs import rows
from worldloom import pipeline

RAMBLING = f"{ON} and then I would"


class CuttingOff(Simulated):
    """Cuts off every reply. It shows its template's output only if it is given `prompt`."""

    def __init__(self, message, prompt):
        super().__init__()
        self.message, self.prompt = message, prompt

    def answer(self, path, body):
        if path == "/detokenize" and self.prompt:
            return {"prompt": self.prompt}
        return super().answer(path, body)

    def _chat(self, body, text):
        response = super()._chat(body, text)
        if text == ON:
            response["choices"][0] |= {"message": self.message, "finish_reason": "length"}
        return response


@pytest.mark.parametrize(
    ("message", "prompt", "is_played"),
    [
        ({"content": f"<think>Hm.</think>{RAMBLING}"}, None, True),
        ({"content": RAMBLING, "reasoning": "Hm."}, None, True),
        ({"content": RAMBLING}, "assistant\n", True),
        ({"content": f"Hm.</think>{RAMBLING}"}, "assistant\n<think>", True),
        ({"content": RAMBLING}, None, False),
        ({"content": RAMBLING}, "assistant\n<think>", False),
        ({"content": f"<reasoning>Hm.</reasoning>{RAMBLING}"}, None, False),
        ({"content": f"{ON}<think>Or else"}, "assistant\n", False),
        ({"content": None, "reasoning": RAMBLING}, "assistant\n", False),
        ({"content": "<think>Hm.</think><action>on"}, "assistant\n", False),
    ],
)
@pytest.mark.slow
def test_a_servers_cut_off_reply(tmp_path, message, prompt, is_played):
    with CuttingOff(message, prompt) as server:
        run = play(tmp_path, agent(server), episodes=1, horizon=1)
    [step] = rows(run, "steps")
    expected = (["on"], None) if is_played else ([], "it was cut off at `max_tokens`")
    assert (step["actions"], step["error"]) == expected
    assert pipeline.verify(run.url).problems == []


@pytest.mark.parametrize("opening", ["", "<think>"])
def test_an_in_process_model_knows_its_template_and_still_gives_judges_no_answer(tiny, opening):
    encoder = encoder_with(tiny, opening=opening)
    reply = encoder.completion([0], encoder.tokens(RAMBLING), [], "length")
    assert (reply.is_cut_outside_reasoning, reply.answer) == (not opening, "")
    assert not reply._replace(finish_reason="content_filter").is_cut_outside_reasoning
