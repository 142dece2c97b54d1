"""Which split a scene belongs to."""

from typing import Any, Self

from pydantic import field_validator, model_validator

from worldloom.core.seeds import unit_interval
from worldloom.core.settings import Settings, refusal
from worldloom.core.util.shares import apportion
from worldloom.storage.records import SPLITS, Split


class Splits(Settings):
    """Each split is a share of the scenes, or a list of scenes by name. Train takes the rest."""

    train: float | list[str] = 0.8
    """By default what the other two leave."""
    validation: float | list[str] = 0.1
    """For tuning, and for a curriculum's conditions. 0 if only other shares are given."""
    test: float | list[str] = 0.1
    """For the final measurement alone. 0 if only other shares are given."""

    @model_validator(mode="before")
    @classmethod
    def _fill_the_rest(cls, raw: Any) -> Any:
        if not isinstance(raw, dict):
            return raw
        has_shares = any(_is_number(value) for value in raw.values())
        held_out = {split: raw.get(split, 0.0 if has_shares else 0.1) for split in SPLITS[1:]}
        rest = 1 - sum(share for share in held_out.values() if _is_number(share))
        return {"train": max(0.0, round(rest, 12)), **held_out, **raw}

    @field_validator(*SPLITS, mode="before")
    @classmethod
    def _share_or_list(cls, raw: Any) -> Any:
        if _is_number(raw) and 0 <= raw <= 1:
            return float(raw)
        if isinstance(raw, list) and all(isinstance(name, str) for name in raw):
            return raw
        raise refusal(f"should be a share from 0 to 1 or a list of scene names, not {raw!r}")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        seen: dict[str, str] = {}
        for split in SPLITS:
            for name in self._list(split):
                if seen.setdefault(name, split) != split:
                    raise refusal(f"'{name}' is in both {seen[name]} and {split}", split)
        if self.shares["train"] <= 0:
            raise refusal("leaves nothing for train")
        if isinstance(self.train, float) and abs(self.train - self.shares["train"]) > 1e-6:
            total = 1 + self.train - self.shares["train"]
            raise refusal(f"the shares add up to {total:g}, and should add up to 1")
        return self

    @property
    def shares(self) -> dict[Split, float]:
        validation, test = (0.0 if isinstance(s, list) else s for s in (self.validation, self.test))
        return {"train": 1 - validation - test, "validation": validation, "test": test}

    @property
    def listed(self) -> dict[str, Split]:
        return {name: split for split in SPLITS for name in self._list(split)}

    def by_hash(self, split_key: str) -> Split:
        """The same for every seed, so that no run trains on another's test scenes."""
        point, shares = unit_interval("split", split_key), self.shares
        if point < shares["train"]:
            return "train"
        return "test" if point >= 1 - shares["test"] else "validation"

    def quotas(self, scenes: int) -> dict[Split, int]:
        quotas = dict(zip(SPLITS, apportion(scenes, list(self.shares.values())), strict=True))
        if not quotas["train"]:
            quotas[max(quotas, key=quotas.__getitem__)] -= 1
            quotas["train"] = 1
        return quotas

    def _list(self, split: Split) -> list[str]:
        value = getattr(self, split)
        return value if isinstance(value, list) else []


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
