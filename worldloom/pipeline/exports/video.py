"""Encoding frames as an H.264 video."""

import io

import numpy as np

from worldloom.core.errors import import_extra
from worldloom.core.settings import Json


class VideoFile:
    """An MP4 file in memory. Every second frame is a key frame, since trainers read at random."""

    def __init__(self, width: int, height: int, fps: int) -> None:
        self._av = import_extra("av", "lerobot")
        self.frames = 0
        self._file = io.BytesIO()
        self._container = self._av.open(self._file, "w", format="mp4")
        self._stream = self._container.add_stream("libx264", fps, {"g": "2", "crf": "20"})
        self._stream.width, self._stream.height = width, height
        # The usual format halves the colour's resolution, which needs even sides.
        self._stream.pix_fmt = "yuv444p" if width % 2 or height % 2 else "yuv420p"
        self.info: Json = {
            "video.height": height,
            "video.width": width,
            "video.codec": "h264",
            "video.pix_fmt": self._stream.pix_fmt,
            "video.is_depth_map": False,
            "video.fps": fps,
            "video.channels": 3,
            "has_audio": False,
        }

    @property
    def size(self) -> int:
        """The bytes written so far. The encoder holds some more frames back."""
        return self._file.tell()

    def add(self, pixels: np.ndarray) -> None:
        self._container.mux(self._stream.encode(self._av.VideoFrame.from_ndarray(pixels, "rgb24")))
        self.frames += 1

    def close(self) -> bytes:
        self._container.mux(self._stream.encode())
        self._container.close()
        return self._file.getvalue()
