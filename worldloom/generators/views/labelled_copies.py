"""Recognising the copies of scans that datasets paint with semantic labels."""

import re
from collections import defaultdict
from collections.abc import Sequence

_WORD = r"(?:label(?:s|l?ed)?|sem(?:antics?)?|seg(?:mented|mentations?)?|instances?|annotated)"
# room_semantic, room.labels, mesh_preseg_semantic, labels.instances.annotated.v2
_LABELLED_STEM = re.compile(rf"(?:(.+?)[._ -])??(?:preseg_)?{_WORD}(?:[._ -](?:{_WORD}|v\d+))*")
_LABEL_FOLDER = re.compile(rf"(?:\w+_)?{_WORD}")
_MATTERPORT_FOLDERS = ("/house_segmentations", "/region_segmentations")


def without_labelled_copies(urls: Sequence[str]) -> list[str]:
    """The files, less each labelled copy whose original is among them."""
    places = {url: _place(url) for url in urls}
    originals: dict[str, set[str]] = defaultdict(set)  # their stems, by folder
    folders: dict[str, set[str]] = defaultdict(set)  # their folders, by stem
    for folder, stem in places.values():
        if not _LABELLED_STEM.fullmatch(stem) and not _is_label_folder(folder):
            originals[folder] |= {stem, stem.removesuffix(".basis")}  # as HM3D names them
            folders[stem].add(folder)
    every_folder = set(originals)

    def is_copy(folder: str, stem: str) -> bool:
        parent = folder.rpartition("/")[0]
        if labelled := _LABELLED_STEM.fullmatch(stem):
            if labelled[1] is None:  # 3RScan's names do not repeat the original's
                return stem.startswith(("label", "semantic")) and bool(originals[folder])
            stem = labelled[1]
            if stem in originals[folder] or stem in originals[parent]:  # Replica's is one level up
                return True
        if not _is_label_folder(folder):
            return False
        # Matterport3D's names do not repeat the original's either.
        candidates = every_folder if folder.endswith(_MATTERPORT_FOLDERS) else folders[stem]
        return any(f"{each}/".startswith(f"{parent}/") for each in candidates)

    return [url for url in urls if not is_copy(*places[url])]


def _place(url: str) -> tuple[str, str]:
    folder, _, name = url.rpartition("/")
    return folder, name.lower().rsplit(".", 1)[0]


def _is_label_folder(folder: str) -> bool:
    return bool(_LABEL_FOLDER.fullmatch(folder.rpartition("/")[2].lower()))
