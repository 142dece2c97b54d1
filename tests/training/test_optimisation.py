"""The clipped loss that the built-in trainers share."""

import pytest
import torch

from worldloom.training.optimisation import clipped_policy_loss


@pytest.mark.parametrize(("clip_high", "ceiling"), [(None, 1.2), (0.28, 1.28)])
def test_clip_high_moves_only_the_upper_bound(clip_high, ceiling):
    ratios, advantages = torch.tensor([2.0, 0.5, 1.1]), torch.tensor([1.0, -1.0, 1.0])
    loss, clipped = clipped_policy_loss(ratios.log(), advantages, 0.2, clip_high)
    assert loss.tolist() == pytest.approx([-ceiling, 0.8, -1.1])
    assert clipped.tolist() == [True, True, False]
