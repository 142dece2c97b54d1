"""Dataset kinds made from whole episodes: choose among the run's, and write each as rows."""

import json
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa

from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json
from worldloom.storage.loss_masks import loss_mask
from worldloom.storage.tables import TABLES
from worldloom.supervision.dataset import Dataset, require
from worldloom.supervision.episode_reader import EpisodeReader, StoredEpisode
from worldloom.supervision.episodes.experience import Experience
from worldloom.supervision.samples import Draft, frames_of
from worldloom.supervision.scene_data import SceneData


class EpisodeDataset(Dataset):
    """A dataset kind made from whole episodes of the train split, with or without a graph.

    Implement `choose` and `write`. Verification calls `write` again and compares the rows, so it
    must be deterministic. Override `rounds_read` to choose among earlier rounds too.
    """

    has_validation: ClassVar[bool] = False  # whether it also chooses among validation episodes

    @property
    def rounds_read(self) -> int | Literal["new"] | None:
        """How many of the latest rounds it chooses from; "new" for those since it was last made;
        or None for all."""
        return self.every

    @abstractmethod
    def choose(self, episodes: pa.Table, rng: np.random.Generator) -> Mapping[str, Json]:
        """The episodes to write, by id, each with notes that `write` gets and its rows keep.

        The table has a row for each episode with a reward, and the columns episode, environment,
        scene, instance, policy, group, round, turns, success and reward. Inherited rounds are
        numbered up to 0. With `takes_groups` it also has `scale`, the filter's factor.
        """

    @abstractmethod
    def write(self, episode: StoredEpisode, notes: Json) -> Iterator[Draft]:
        """An episode's rows, with `details` as a mapping. Ids and labels are added afterwards.

        So are `tools`, if the episode called any. A sample whose replies are all masked is dropped.
        """

    @property
    def reads_experience(self) -> bool:
        """Whether `add_notes` asks for distances, for which the run then keeps an index."""
        return False

    def add_notes(
        self, chosen: Mapping[str, Json], reader: EpisodeReader, experience: Experience
    ) -> Mapping[str, Json]:
        """On a worker: complete the notes of one block's episodes, from its other episodes."""
        return chosen

    def why_empty(self, episodes: pa.Table) -> str | None:
        """Why `choose` takes none of these episodes, for `status`, if the kind can tell."""
        return None

    def drafts(self, episode: StoredEpisode, notes: Json, round: int) -> Iterator[Draft]:
        """The rows to store."""
        for draft in self._labelled(episode, notes, round):
            if draft.row.get("loss_mask") is None or any(loss_mask(draft.row)):
                yield draft

    def _labelled(self, episode: StoredEpisode, notes: Json, round: int) -> Iterator[Draft]:
        """An episode may be chosen again in a later round, and its rows then have new ids."""
        episode_row = episode.row
        defaults: Json = {"tools": episode.tools}
        if self.table == "samples":
            defaults["measures"] = {}  # null would mark a row of 0.1.0
        for number, (row, frames) in enumerate(self.write(episode, notes)):
            details = {"episode": episode_row["episode"], **row.get("details", {})}
            labels = {
                "id": stable_id(self.name, round, episode_row["episode"], number),
                "dataset": self.name,
                "kind": self.kind,
                "scene": episode_row["scene"],
                "details": json.dumps(details | ({"notes": notes} if notes else {})),
            }
            yield Draft(defaults | row | labels, frames)

    def check_row(self, row: Mapping[str, Any], scene_data: SceneData) -> None:
        """The episode is replayed by itself, so a row need only follow from it."""
        details = json.loads(row["details"])
        episode = details["episode"]
        require(episode in scene_data.reader, f"there is no episode {episode}")
        draft = self._draft_of(row, details, scene_data)
        require(draft, f"episode {episode} gives no such row")
        assert draft is not None
        require(frames_of(row) == draft.frames, "its images are not those of its episode")
        # Tools are described in words that may improve. 0.1.0 stored no measures, and no mask.
        is_released = self.table == "samples" and row["measures"] is None
        skipped = ("tools", "measures", "loss_mask") if is_released else ("tools",)
        for column, value in draft.row.items():
            if value == row[column] or column in skipped:
                continue
            # Storing may change a value, as it rounds a float32.
            [written] = pa.array([value], TABLES[self.table].field(column).type).to_pylist()
            # The system message holds no label, and its wording may improve between releases.
            skip = slice(1, None) if column == "messages" else None
            expected, stored = (cell[skip] if skip else cell for cell in (written, row[column]))
            require(expected == stored, f"its `{column}` does not follow from episode {episode}")

    def _draft_of(
        self, row: Mapping[str, Any], details: Json, scene_data: SceneData
    ) -> Draft | None:
        """Rows are stored in drafting order, so the search goes on from the last row checked."""
        reader, notes = scene_data.reader, details.get("notes", {})
        episode = reader.played(details["episode"], scene_data.scene)
        source = (self, details["episode"], notes, row["round"])
        last_source, rest = reader.cursor
        fresh = self._labelled(episode, notes, row["round"])
        for drafts in (rest, fresh) if source == last_source else (fresh,):
            reader.cursor = source, drafts
            if draft := next((draft for draft in drafts if draft.row["id"] == row["id"]), None):
                return draft
        return None
