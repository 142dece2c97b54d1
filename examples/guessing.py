"""A task of your own, and an agent that solves it: guess a number from hints."""

from worldloom.agents import Agent
from worldloom.generators import Environment, Generator, Observation, Outcome, Scene, SceneDraft


class Game(Environment):
    hint = "Make your first guess."

    def observe(self):
        return Observation(self.hint)

    def step(self, action):
        guess, number = int(action), self.instance["number"]
        self.hint = "Right." if guess == number else "Higher." if guess < number else "Lower."
        return Outcome(
            reward=float(guess == number), ended=guess == number, success=guess == number
        )


class Range(Scene):
    environment_class = Game
    rules = "After each guess, you are told whether the number is higher or lower."

    @property
    def task(self):
        return f"Guess a number from 1 to {self.spec['largest']}."

    @property
    def actions(self):
        return [str(number) for number in range(1, self.spec["largest"] + 1)]

    def draw_instances(self, rng, count):
        return [{"number": int(text)} for text in rng.sample(self.actions, min(count, 10))]


class Guessing(Generator):
    scene_class = Range

    def draw_scene(self, rng):
        largest = rng.randint(10, 200)
        return SceneDraft({"largest": largest}, split_key=str(largest))


class Bisector(Agent):
    def policy(self, explored):
        def reply(episode, rng):
            low, high = 1, explored.scene.spec["largest"]
            for turn in episode.turns:
                guess = int(turn.actions[0])
                is_higher = turn.observation.text == "Higher."
                low, high = (guess + 1, high) if is_higher else (low, guess - 1)
            return episode.reply_for([str((low + high) // 2)])

        return reply
