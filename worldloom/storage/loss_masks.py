"""Which of a sample's replies are targets, and which are only context."""

from collections.abc import Mapping
from typing import Any

MASK_COLUMNS = ("messages", "loss_from", "loss_mask")  # all that `loss_mask` reads


def loss_mask(sample: Mapping[str, Any]) -> list[bool]:
    """For each assistant message of a stored sample, whether it is a target.

    A reply is only context if it stands before `loss_from`, or if the stored mask says so. Either
    may be null or absent, as in the rows of earlier releases.
    """
    first, stored = sample.get("loss_from") or 0, sample.get("loss_mask")
    replies = [at for at, m in enumerate(sample["messages"] or ()) if m["role"] == "assistant"]
    if stored is not None and len(stored) != len(replies):
        raise ValueError(
            f"the loss mask of sample {sample.get('id')} has {len(stored)} entries, and the "
            f"sample has {len(replies)} assistant messages"
        )
    return [at >= first and (stored is None or stored[n]) for n, at in enumerate(replies)]


def target_positions(sample: Mapping[str, Any]) -> list[int]:
    """The positions in `messages` of the replies that are targets."""
    is_target = iter(loss_mask(sample))
    roles = (message["role"] for message in sample["messages"] or ())
    return [at for at, role in enumerate(roles) if role == "assistant" and next(is_target)]
