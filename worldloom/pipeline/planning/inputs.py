"""What scenes are made from: other runs, the user's files, and counts of procedural scenes."""

import functools
import itertools
import unicodedata

from worldloom.core.environment import Generator
from worldloom.core.errors import InputError
from worldloom.core.plugins import UntrustedKindError
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.recipe.stages import EXPLORE, NOT_STAGES
from worldloom.pipeline.stored.joining import differing_world_key, overlap_problem
from worldloom.pipeline.stored.scenes import restore_environment
from worldloom.storage.files import absolute
from worldloom.storage.inputs import InputFiles, match_inputs
from worldloom.storage.log import Log
from worldloom.storage.records import Input


class Inputs:
    def __init__(self, loaded: LoadedRecipe, log: Log, sources: list[Log]) -> None:
        self.sources = sources
        self._environments, self._document = loaded.recipe.environments, loaded.document
        self._log = log

    @functools.cached_property
    def files(self) -> dict[tuple[str, str], Input]:
        """What each `scenes.path` matches, by environment and name."""
        files: dict[tuple[str, str], Input] = {}
        for environment, generator in self._environments.items():
            if generator.scenes.path is None:
                continue
            with self._document.blaming(("environments", environment, "scenes", "path")):
                folder, matches = match_inputs(generator.scenes.path)
                urls = [*map(absolute, generator.find_inputs(matches))]
            known = {
                i.url: i.name for i in self._log.inputs.values() if i.environment == environment
            }
            # An earlier release may have read files that `find_inputs` leaves out.
            roots, listed = {*map(absolute, matches)}, set(urls)
            urls += [url for url in known if url not in listed and _is_below(url, roots)]
            for url in urls:
                relative = unicodedata.normalize("NFC", url.removeprefix(folder).lstrip("/"))
                name = known.get(url) or generator.name_input(relative)
                name = relative if (environment, name) in files else name
                files[environment, name] = Input(environment=environment, name=name, url=url)
        return files

    def new_files(self) -> list[Input]:
        """The files that are unread, have moved, or were skipped and have changed since."""
        known = self._log.inputs
        return [file for key, file in self.files.items() if self._is_new(file, known.get(key))]

    def located(self, known: Input) -> Input:
        """An input of the run, at the place where it lies now."""
        file = self.files.get((known.environment, known.name), known)
        return known.model_copy(update={"url": file.url})

    def scenes_wanted(self) -> dict[str, int]:
        """The procedural environments that have not been drawn to their count yet."""
        requested = {name: n for m in self._log.manifests for name, n in m.requested.items()}
        counts = {
            name: generator.scenes.procedural or 0 for name, generator in self._environments.items()
        }
        return {name: count for name, count in counts.items() if count > requested.get(name, 0)}

    def _is_new(self, file: Input, known: Input | None) -> bool:
        if known is None or known.url != file.url:
            return True
        return known.unused and InputFiles(known, self._log.url).has_changed()


def _is_below(url: str, roots: set[str]) -> bool:
    return not roots.isdisjoint(itertools.accumulate(url.split("/"), "{}/{}".format))


def open_sources(loaded: LoadedRecipe) -> list[Log]:
    """Each source as of its last whole graph, since a live one may be between two stages."""
    sources = []
    for number, url in enumerate(dict.fromkeys(loaded.recipe.sources)):
        with loaded.document.blaming(("from", str(number))):
            if url == loaded.recipe.output:
                raise InputError("a run cannot start from itself; give it another `output`")
            source = Log.open(url)
        # Episodes are in no graph until the next stage commits, and notes may come in between.
        unsettled = (*NOT_STAGES, EXPLORE.name)
        settled = [n for n, m in enumerate(source.manifests, 1) if m.stage not in unsettled]
        if not settled:
            raise loaded.document.error(("from", str(number)), f"{url} has committed nothing yet")
        sources.append(
            source if settled[-1] == len(source.manifests) else Log.open(url, settled[-1])
        )
    if len(sources) > 1 and (problem := overlap_problem(sources)):
        raise loaded.document.error(("from",), problem)
    return sources


def environments_of(loaded: LoadedRecipe, sources: list[Log]) -> dict[str, Generator]:
    """The recipe's environments, and those that it inherits."""
    environments = dict(loaded.recipe.environments)
    definitions = dict(loaded.stored["environments"])
    for source in sources:
        for name, stored in source.environments().items():
            stored = loaded.comparable({"environments": {name: stored}})["environments"][name]
            if differing := differing_world_key(definitions.setdefault(name, stored), stored):
                key = ("environments", name, differing)
                problem = (
                    f"differs from that of '{name}' in {source.url}, whose graphs would not fit"
                )
                raise loaded.document.error(key, f"{problem}; use the same value, or another name")
            if name not in environments:
                try:
                    environments[name] = restore_environment(name, stored, trusted=False)
                except UntrustedKindError as error:
                    problem = (
                        f"in {source.url}, {error}; to have it imported, repeat '{name}' under"
                    )
                    raise loaded.document.error(("from",), f"{problem} `environments`") from error
    return environments
