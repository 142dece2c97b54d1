"""An agent for models too small to end their own replies."""

from worldloom.agents.model import TransformersAgent


class Terse(TransformersAgent):
    """Takes its first `max_tokens` tokens as a whole reply. A cut-off reply would be malformed."""

    def policy(self, explored):
        sample = super().policy(explored)

        def reply(episode, rng):
            made = sample(episode, rng)
            return made and made._replace(finish_reason="stop")

        return reply
