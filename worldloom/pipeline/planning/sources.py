"""The runs that a recipe starts from, and whether they fit together."""

from worldloom.core.environment import PLAY_KEYS, Generator
from worldloom.core.errors import InputError
from worldloom.core.plugins import UntrustedKindError
from worldloom.core.settings import Json
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.recipe.stages import EXPLORE, NOT_STAGES
from worldloom.pipeline.stored.scenes import restore_environment
from worldloom.storage.log import Log
from worldloom.storage.shards import read_table
from worldloom.storage.splits import SAME_SPLITS, conflict_among


def open_sources(loaded: LoadedRecipe) -> list[Log]:
    """Each source as of its last whole graph, since a live one may be between two stages."""
    sources = []
    for number, url in enumerate(dict.fromkeys(loaded.recipe.sources)):
        try:
            if url == loaded.recipe.output:
                raise InputError("a run cannot start from itself; give it another `output`")
            source = Log.open(url)
        except InputError as error:
            raise loaded.document.error(("from", str(number)), str(error)) from error
        unsettled = (*NOT_STAGES, EXPLORE.name)  # the first two may follow the third
        whole = [n for n, m in enumerate(source.manifests, 1) if m.stage not in unsettled]
        if not whole:
            raise loaded.document.error(("from", str(number)), f"{url} has committed nothing yet")
        sources.append(source if whole[-1] == len(source.manifests) else Log.open(url, whole[-1]))
    if len(sources) > 1:
        _check_overlap(loaded, sources)
    return sources


def environments_of(loaded: LoadedRecipe, sources: list[Log]) -> dict[str, Generator]:
    """The recipe's environments, and those that it inherits."""
    environments = dict(loaded.recipe.environments)
    definitions = dict(loaded.stored["environments"])
    for source in sources:
        for name, stored in source.environments().items():
            stored = loaded.comparable({"environments": {name: stored}})["environments"][name]
            if differing := _differing_keys(definitions.setdefault(name, stored), stored):
                key = ("environments", name, differing[0])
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


def _differing_keys(first: Json, second: Json) -> list[str]:
    return [
        key for key in first if key in second and key not in PLAY_KEYS and first[key] != second[key]
    ]


def _check_overlap(loaded: LoadedRecipe, sources: list[Log]) -> None:
    """Runs may share scenes, but only as the same blocks and in the same splits."""
    if conflict := conflict_among(sources):
        raise loaded.document.error(("from",), f"{conflict}; {SAME_SPLITS}")
    blocks: dict[str, str] = {}
    for shard in (shard for source in sources for shard in source.shards("scenes")):
        for scene in read_table("scenes", [shard], ["scene"])["scene"].to_pylist():
            if blocks.setdefault(scene, shard.block) != shard.block:
                problem = f"scene {scene} is in several runs, whose `scenes` settings differ"
                raise loaded.document.error(("from",), problem)
