"""What a driver tells of its progress. This base tells nobody."""


class Progress:
    def begin(self, title: str, total: int, kept: int, unit: str) -> None:
        """Work starts, of which `kept` units were committed before."""

    def advance(self, amount: int) -> None:
        """More of the present work is done."""
