import subprocess
import sys

import pytest

from tests.runs import write_recipe
from tests.training.huggingface.rounds import recipe
from worldloom import pipeline
from worldloom.core.errors import InputError
from worldloom.pipeline.preflight.plan import checked_plan

GRPO = {"update": "grpo"}


@pytest.mark.parametrize(
    ("train", "changes", "message"),
    [
        (GRPO, {"datasets": ["filtered_bc"]}, "add one such as rl_groups"),
        ({}, {"datasets": ["rl_groups"]}, "add one such as filtered_bc"),
        ({"datasets": ["filtered"]}, {}, "did you mean 'filtered_bc'"),
        (GRPO, {"agent": "random"}, "a model's own tokens"),
        ({}, {"agent": "random"}, "give the `model`"),
        (GRPO, {"agent": {"kind": "transformers", "model": "m", "temperature": 0}}, "nothing new"),
        ({"model": "other"}, {}, "weights of other into m"),
        ({"processor": {"max_pixels": 9}}, {}, "differs from the agent's"),
        (GRPO | {"lam": 0.5}, {}, "lam.*no effect with `update: grpo`"),
        ({"kl": 0.1}, {}, "kl.*no effect"),
        ({"batch_size": 1, "workers": 2}, {}, "shared by 2 workers"),
    ],
)
def test_planning_refuses_what_cannot_be_trained(tmp_path, train, changes, message):
    with pytest.raises(InputError, match=message):
        checked_plan(pipeline.load_recipe(write_recipe(tmp_path, **recipe("m", train) | changes)))


def test_the_settings_load_without_torch():
    code = "import sys, worldloom.training.huggingface; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
