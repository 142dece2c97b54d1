"""Users' own dataset kinds, which grade in each of the ways that the contract allows."""

from tests.own_parts import LastMove
from worldloom.supervision import Evidence, read_number


class Named(LastMove):
    """Its label is text, and it has no hook."""

    def draw(self, sampler):
        for evidence in super().draw(sampler):
            yield evidence._replace(actions=None, answer=f"it went {evidence.answer}")

    def check(self, evidence, scene_data):
        pass


class Released(LastMove):
    """Overrides `accepts` as a kind for the first release would."""

    def accepts(self, reply, evidence, material):
        return reply == "please" or super().accepts(reply, evidence, material)


class Estimated(LastMove):
    """Gives partial credit for a number near 10."""

    def draw(self, sampler):
        for evidence in super().draw(sampler):
            yield Evidence(*evidence.path, "10", details={"question": evidence.answer})

    def check(self, evidence, scene_data):
        pass

    def grade(self, reply, evidence, scene_data):
        number = read_number(reply)
        return None if number is None else 1 - abs(number - 10) / 10
