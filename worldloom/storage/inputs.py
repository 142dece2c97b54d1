"""The user's scene files, pinned by content so that a run never mixes two versions of one."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from worldloom.core.errors import AbsentSceneError, CorruptRunError, InputError
from worldloom.core.seeds import content_hash
from worldloom.storage.files import Store, absolute
from worldloom.storage.records import Input

MOST_BYTES = 8_000_000_000  # a text mesh with the most triangles is smaller


class InputFiles:
    """Reads one input. While it has no hashes yet it records them; afterwards it checks them."""

    def __init__(self, source: Input, run: str) -> None:
        self._input = source
        self._run = Store(run)
        self._store, self.name = Store.around(source.url)
        self.folder = self._store.url.rstrip("/").rpartition("/")[2]
        self._hashes: dict[str, str] = {}
        self._stamps: dict[str, str] = {}
        self._absent: set[str] = set()
        self._skipped: dict[str, list[str]] = {}
        self.is_unreachable = False  # whether the store refused a request, whatever the file holds

    def contents(self) -> list[str]:
        folder = Store(self._input.url)
        names = visible_names(folder) if folder.is_folder() else []
        return [f"{self.name}/{name}" for name in names]

    def read(self, relative: str) -> bytes:
        if self._input.hashes:
            return self._read_pinned(relative)
        try:
            store, name, self._stamps[relative] = self._find(relative)
            size = store.size(name)
            data = store.read(name) if size <= MOST_BYTES else None
        except FileNotFoundError:
            self._absent.add(relative)
            raise
        except InputError:
            self.is_unreachable = True
            raise
        if data is None:
            raise InputError(
                f"{store.locate(name)} is larger than the limit of {MOST_BYTES:,} bytes; "
                "split it, or leave it out"
            )
        self._hashes[relative] = content_hash(data)
        return data

    def skip(self, reason: str, item: str = "") -> None:
        self._skipped.setdefault(reason, []).append(item)

    def pinned(self, *, unused: bool = False) -> Input:
        """The input, with the hashes of all that was read and the items that were skipped."""
        # An unused input may only lack a companion, whose arrival then counts as a change.
        stamps = self._stamps | dict.fromkeys(sorted(self._absent) if unused else (), "")
        read = {"hashes": self._hashes, "stamps": stamps}
        return self._input.model_copy(update=read | {"skipped": self._skipped, "unused": unused})

    def check_unchanged(self) -> None:
        """Raise InputError if a file that scenes came from has changed."""
        for relative in () if self._input.unused else self._touched():
            self._read_pinned(relative)

    def has_changed(self) -> bool:
        """Whether reading the input again could give another result."""
        try:
            for relative in self._touched():
                self._read_pinned(relative)
        except (AbsentSceneError, FileNotFoundError):
            return True
        return False

    def keep(self, data: bytes) -> str:
        handle = content_hash(data)
        self._run.put(f"assets/{handle}", data)
        return handle

    def kept(self, handle: str) -> bytes:
        valid = re.fullmatch(r"[0-9a-f]+", handle)
        data = self._run.read_if_present(f"assets/{handle}") if valid else None
        if data is None or content_hash(data) != handle:
            raise CorruptRunError(f"{self._run.locate(f'assets/{handle}')} is missing or altered")
        return data

    def _find(self, relative: str) -> tuple[Store, str, str]:
        """A file's store, name and stamp. A path written on Windows may differ in letter case."""
        url = absolute(relative, self._store.url)
        store, name = Store.around(url)
        try:
            return store, name, store.stamp(name)
        except FileNotFoundError:
            folder = self._store.url.rstrip("/")
            while folder and not url.startswith(f"{folder}/"):
                folder = folder.rpartition("/")[0]
            path = url[len(folder) + 1 :]
            pattern = "".join("?" if c.isalpha() or c in "*[]" else c for c in path)
            is_companion = folder and relative != self.name
            urls = Store(folder).matches(pattern) if is_companion else []
            same = [other for other in urls if other.lower() == url.lower()]
            if len(same) != 1:
                raise
        store, name = Store.around(same[0])
        return store, name, store.stamp(name)

    def _touched(self) -> Iterator[str]:
        for relative, stamp in self._input.stamps.items():
            try:
                current = self._find(relative)[2]
            except FileNotFoundError:
                current = ""
            if current != stamp:
                yield relative

    def _read_pinned(self, relative: str) -> bytes:
        if relative not in self._input.hashes:
            raise FileNotFoundError(relative)  # as it was when the scene was first read
        store, name = Store.around(absolute(relative, self._store.url))
        data = store.read_if_present(name)
        if data is None:
            with suppress(FileNotFoundError):
                store, name, _ = self._find(relative)
                data = store.read(name)
        if data is None or content_hash(data) != self._input.hashes[relative]:
            raise AbsentSceneError(
                f"{store.locate(name)} {'is gone' if data is None else 'has changed'} since the "
                "run first read it; put it back, or write to another output"
            )
        return data


def match_inputs(pattern: str) -> tuple[str, list[str]]:
    """The folder at which a glob starts to vary, and the URLs that it matches."""
    # Editors write é as one character, and some file systems as two.
    forms = (unicodedata.normalize("NFC", pattern), unicodedata.normalize("NFD", pattern))
    for spelling in dict.fromkeys([pattern, *forms]):
        if matches := _match(spelling):
            return matches
    hint = "; write / between folders, not \\" if "\\" in pattern else ""
    raise InputError(f"nothing matches {pattern}{hint}")


def files_among(matches: Sequence[str], suffixes: Sequence[str]) -> list[str]:
    """The matches that are files, and the files with such a suffix in those that are folders."""
    urls = set()
    for store in map(Store, matches):
        if store.is_folder():
            urls |= {store.locate(n) for n in visible_names(store) if suffix_of(n) in suffixes}
        else:
            urls.add(store.url)
    return sorted(urls)


def visible_names(folder: Store) -> list[str]:
    """Hidden files are other programs' own, such as the `._room.ply` that macOS adds to a copy."""
    return [name for name in folder.names() if not _is_hidden(name)]


def suffix_of(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _match(pattern: str) -> tuple[str, list[str]] | None:
    parts = pattern.split("/")
    varying = [i for i, part in enumerate(parts) if re.search(r"[*?\[]", part)]
    # A folder may have brackets in its name, so the longest start that exists is taken as it is.
    for fixed in sorted({*varying, len(parts) - 1}, reverse=True):
        store = Store("/".join(parts[:fixed]) or "/")
        if (not varying or fixed == varying[0]) or store.is_folder():
            matches = _glob(store, "/".join(parts[fixed:]))
            return (store.url, matches) if matches else None
    return None


def _glob(folder: Store, pattern: str) -> list[str]:
    """`*.ply` takes ROOM.PLY too, and like a shell it takes hidden files only if it names some."""

    def any_case(suffix: re.Match[str]) -> str:
        return re.sub(
            "[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", suffix[0].lower()
        )

    widened = re.sub(r"\.[A-Za-z0-9]+$", any_case, pattern)
    urls = (re.search(r"[*?]", pattern) and folder.matches(widened)) or folder.matches(pattern)
    names = (url.removeprefix(folder.url).lstrip("/") for url in urls)
    wanted = (name for name in names if _is_hidden(pattern) or not _is_hidden(name))
    return [folder.locate(name) for name in wanted]


def _is_hidden(path: str) -> bool:
    return any(part.startswith(".") for part in path.split("/"))
