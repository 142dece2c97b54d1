"""What scenes are made from: other runs, the user's files, and counts of procedural scenes."""

import functools
import itertools
import unicodedata

from worldloom.core.errors import InputError
from worldloom.pipeline.recipe.loading import LoadedRecipe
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
            try:
                folder, matches = match_inputs(generator.scenes.path)
                urls = [*map(absolute, generator.find_inputs(matches))]
            except InputError as error:
                key = ("environments", environment, "scenes", "path")
                raise self._document.error(key, str(error)) from error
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
        drawn = {name: n for m in self._log.manifests for name, n in m.requested.items()}
        counts = {name: keys.scenes.procedural or 0 for name, keys in self._environments.items()}
        return {name: count for name, count in counts.items() if count > drawn.get(name, 0)}

    def _is_new(self, file: Input, known: Input | None) -> bool:
        if known is None or known.url != file.url:
            return True
        return known.unused and InputFiles(known, self._log.url).has_changed()


def _is_below(url: str, roots: set[str]) -> bool:
    return not roots.isdisjoint(itertools.accumulate(url.split("/"), "{}/{}".format))
