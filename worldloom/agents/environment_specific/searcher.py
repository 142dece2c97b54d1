"""An agent for the generated sites that knows no answer, and finds each by reading pages.

It is given only what a model would be: the task's words and the text of each observation.
"""

import random
import re
from collections.abc import Generator as Coroutine
from typing import TypeVar
from weakref import WeakKeyDictionary

from worldloom.agents.agent import Agent, Policy
from worldloom.agents.episode import Episode
from worldloom.core.environment import Generator
from worldloom.generators.web.actions import BACK, DOWN, UP, Action
from worldloom.generators.web.pages import Page, read_page
from worldloom.generators.web.sites.environment import fill_in
from worldloom.generators.web.sites.generator import Web
from worldloom.generators.web.sites.shop import MERITS
from worldloom.graphs.explored import ExploredScene

T = TypeVar("T")
Steps = Coroutine[Action, None, T]  # after each action, `Search.page` is the page that it led to


class Searcher(Agent):
    """Searches, compares and goes back. In its last turn it gives its best guess."""

    def obstacle(self, generator: Generator) -> str | None:
        if not isinstance(generator, Web):
            return "it can search only generated sites, of the kind 'web'"
        return "it reads text, not screenshots" if generator.observation == "image" else None

    def policy(self, explored: ExploredScene) -> Policy:
        searches: WeakKeyDictionary[Episode, Search] = WeakKeyDictionary()

        def reply(episode: Episode, rng: random.Random) -> str:
            if episode not in searches:
                searches[episode] = Search(episode.environment.task, rng)
            observation = episode.turns[-1].observation if episode.turns else episode.opening
            must_answer = episode.turns_left <= episode.answers_left
            return episode.reply_for([str(searches[episode].act(observation.text, must_answer))])

        return reply


class Search:
    page: Page

    def __init__(self, task: str, rng: random.Random) -> None:
        self._rng = rng
        self._guess: str | None = None  # for a question, once a page has suggested an answer
        self._steps = self._solve(task)

    def act(self, observation: str, must_answer: bool) -> Action:
        self.page = read_page(observation)
        action = next(self._steps, None)
        if action is None or (must_answer and self._guess):
            return Action("answer", text=self._guess or "N/A")
        return action

    def _solve(self, task: str) -> Steps[None]:
        if match := re.match(r"Which of the notable people of (\w+) was born (\w+)", task):
            yield from self._open(match[1])
            article = self.page.inside([item.role for item in self.page.items].index("article"))
            names = [item.name for item in article if item.role == "link"]
            answer_fact = "Employer" if "employer" in task else "Name"
            yield from self._compare(names, "Birth year", match[2] == "last", answer_fact)
        elif match := re.match(r"Which (.+) has the (.+)\?", task):
            yield from self._compare_products(match[1], match[2], "Name")
        elif match := re.match(r"Order (\d) of the (.+) with the (.+)\. Choose (.+) deliv", task):
            best = yield from self._compare_products(match[2], match[3], None)
            yield from self._open(best)
            yield from self._send({"Quantity": match[1], "Delivery": match[4]})
        elif match := re.match(r"What is the (.+)\?", task):
            *links, start = re.split(r" of (?:the )?", match[1])
            yield from self._follow(start, [link.capitalize() for link in reversed(links)])
        elif match := re.match(r"Apply for a (.+) \((.+)\)", task):
            details = dict(detail.split(": ") for detail in match[2].split("; "))
            yield from self._apply(match[1].capitalize(), details)

    def _compare_products(self, sort: str, merit: str, answer_fact: str | None) -> Steps[str]:
        yield Action("search", text=sort)
        names: dict[str, None] = {}
        count = int(self._text(r"(\d+) products?")[1])
        while True:
            links = (item.name for item in self.page.items if item.role == "link")
            names |= dict.fromkeys(name for name in links if name.lower().endswith(sort.split()[1]))
            if len(names) >= count or not self.page.has_more:
                return (yield from self._compare(list(names), *MERITS[merit], answer_fact))
            yield DOWN

    def _compare(
        self, names: list[str], fact: str, highest_wins: bool, answer_fact: str | None
    ) -> Steps[str]:
        """Open each of a list's links, those in view first, and note the best."""
        numbers: dict[str, float] = {}
        unopened = self._rng.sample(names, len(names))
        while True:
            while not (name := next(filter(self.page.control, unopened), None)):
                yield UP if self.page.scrolled else DOWN
            unopened.remove(name)
            yield from self._open(name)
            facts = self._facts()
            numbers[name] = float(facts[fact].split()[0])
            best = (max if highest_wins else min)(numbers, key=numbers.__getitem__)
            if best == name and answer_fact:
                self._guess = facts[answer_fact]
            if not unopened:
                return best
            yield BACK

    def _follow(self, start: str, labels: list[str]) -> Steps[None]:
        yield from self._open(start)
        for label in labels[:-1]:
            yield from self._open(self._facts()[label])
        self._guess = self._facts()[labels[-1]]

    def _apply(self, service: str, details: dict[str, str]) -> Steps[None]:
        registers = [label for label in details if self.page.control(f"{label} register")]
        for register in registers:
            yield from self._open(f"{details[register]} {register}")
            details[f"{register} code"] = self._facts()["Code"]
        yield from self._open(service)
        yield from self._send(details)

    def _send(self, values: dict[str, str]) -> Steps[None]:
        while True:  # sending the form ends the episode
            yield fill_in(self.page, values)

    def _open(self, title: str) -> Steps[None]:
        if self._title == title:
            return
        if not self.page.control(title, "link"):
            yield Action("search", text=title)
        link = self.page.control(title, "link")
        assert link and link.mark, f"a search for '{title}' did not find it"
        yield Action("click", link.mark)

    @property
    def _title(self) -> str:
        return self.page.title.partition(" · ")[0]

    def _text(self, pattern: str) -> re.Match[str]:
        return next(filter(None, (re.fullmatch(pattern, item.name) for item in self.page.items)))

    def _facts(self) -> dict[str, str]:
        facts = {"Name": self._title}
        for position, item in enumerate(self.page.items):
            if item.role == "row":
                cells = [cell.name for cell in self.page.inside(position)] or item.name.split(" | ")
                facts[cells[0]] = cells[1]
        return facts
