"""What a scene is given of the files that it comes from."""

from typing import Protocol


class SceneFiles(Protocol):
    """Access to one input of `scenes.path`: a file with its sidecar files, or a folder.

    Worldloom implements it, and passes it to `Generator.read_scenes` and later to the constructor
    of each scene from that input. A scene may keep it for its whole life. Read through it and not
    from disk: it reaches remote storage too, and pins each file by its content.
    """

    @property
    def name(self) -> str:
        """The base name of the file or folder."""

    @property
    def folder(self) -> str:
        """The base name of the folder that holds `name`."""

    def contents(self) -> list[str]:
        """For a folder, the paths of the files in it, each starting with `name`."""

    def read(self, relative: str) -> bytes:
        """A file, by its path from the folder that holds `name`."""

    def skip(self, reason: str, item: str = "") -> None:
        """Leave out one unsupported item of the file, such as "level 2". `status` reports it.

        Items are counted by `reason`, which should therefore hold no name or position.
        """

    def keep(self, data: bytes) -> str:
        """Store costly derived data with the run. Returns a handle to put in the scene's spec."""

    def kept(self, handle: str) -> bytes:
        """The data that `keep` stored under a handle."""
