"""The ability of scenes whose states are web pages."""

from abc import abstractmethod
from collections.abc import Hashable

from worldloom.core.abilities import ShowsStates


class Pages(ShowsStates):
    """For a scene whose states are web pages: enables the datasets that are made of pages.

    Implement `show` and the four abstract methods. Override the other three to keep questions
    fair and to find detours. Transitions are known only from episodes.
    """

    @abstractmethod
    def address(self, state: str) -> str:
        """The page's address. States that share an address differ only in scrolling or input."""

    @abstractmethod
    def page_text(self, state: str) -> str:
        """The page as text, whichever kind of observation agents get."""

    @abstractmethod
    def task_to_reach(self, state: str) -> str:
        """The text of a task whose goal is this page."""

    @abstractmethod
    def uses_history(self, action: str) -> bool:
        """Whether an action's effect depends on the path to the page, as going back does."""

    def words_of(self, state: str, action: str) -> str:
        """The words that an action brings along, such as the name of the link that it clicks."""
        return action

    def effect_of(self, state: str, action: str, after: str) -> Hashable:
        """The kind of a step's result. Results of one kind differ only by the action's words."""
        return self.key(after)

    def offers(self, state: str, other: str) -> bool:
        """Whether a page plainly offers one action that opens another, such as a link to it."""
        return False
