"""One episode on a generated site, with its checks and its expert."""

from collections.abc import Mapping

from worldloom.core.abilities import Answers, HasExpert
from worldloom.core.environment import Outcome
from worldloom.generators.web.actions import UP, Action
from worldloom.generators.web.browsing import BrowserEnvironment, graded
from worldloom.generators.web.pages import Page
from worldloom.generators.web.sites.scene import SiteScene
from worldloom.generators.web.sites.site import Address
from worldloom.generators.web.sites.words import slug, words_of


class SiteEnvironment(BrowserEnvironment, HasExpert, Answers):
    scene: SiteScene

    def grade(self, answer: str) -> Outcome:
        return graded("answer" in self.instance and _same(answer, self.instance["answer"]))

    def after_move(self) -> Outcome:
        if not self.scene.site.has_sent_form(self._address):
            return Outcome()
        return graded("fields" in self.instance and self._is_on_goal_page())

    def answer_here(self) -> str | None:
        if "answer" not in self.instance:
            return None
        fact = self.scene.site.facts(self._address).get(self.instance["fact"])
        return str(Action("answer", text=fact or "N/A"))

    def expert_actions(self) -> list[str]:
        """Only the next one, since the controls of later pages have no numbers yet."""
        page, title = self.page, self.instance["title"]
        if not self._is_on_goal_page():
            link = page.control(title, "link")
            return [str(Action("click", link.mark or 0) if link else Action("search", text=title))]
        if "answer" in self.instance:
            return []
        return [str(UP if page.scrolled else fill_in(page, self.instance["fields"]))]

    @property
    def _address(self) -> Address:
        return Address.of(self.page.url)

    def _is_on_goal_page(self) -> bool:
        """At the task's page, or in the forms that follow it with no wrong value sent."""
        (path, sent), goal = self._address, self.instance["path"]
        if "fields" not in self.instance:
            return path == goal
        wanted = {slug(label): value for label, value in self.instance["fields"].items()}
        are_right = all(_same(value, wanted.get(name, "")) for name, value in sent.items())
        return are_right and f"{path}/".startswith(f"{goal}/")


def fill_in(page: Page, values: Mapping[str, str]) -> Action:
    """The next action in a form: put a field right, by its label, or else press its button."""
    for item in page.items:
        if item.role == "radio" and item.name in values.values() and "checked" not in item.states:
            return Action("click", item.mark or 0)
        if item.mark and item.name in values and item.value != values[item.name]:
            return Action("type", item.mark, values[item.name])
    return Action("click", [item.mark or 0 for item in page.items if item.role == "button"][-1])


def _same(first: str, second: str) -> bool:
    return "".join(words_of(first)) == "".join(words_of(second))
