"""Keeping text that only looks like a picture's mark from being taken for one."""

import re
from itertools import count

from worldloom.core.errors import CorruptRunError
from worldloom.core.observations import IMAGE
from worldloom.storage.loader.rows import Row

_MARK = re.compile("<(image|video|audio)>")  # trainers count each of these


def without_stray_marks(sample: Row) -> Row:
    """The sample with `[image]`, `[video]` or `[audio]` for each mark that stands for nothing.

    An agent shows no pictures, so its marks are stray, and so are those beyond the last image.
    """
    images, marks = sample["images"] or [], count()

    def rewritten(message: Row) -> Row:
        def mark(match: re.Match[str]) -> str:
            may_show = match[0] == IMAGE and message["role"] != "assistant"
            return IMAGE if may_show and next(marks) < len(images) else f"[{match[1]}]"

        return {**message, "content": _MARK.sub(mark, message["content"])}

    messages = [rewritten(message) for message in sample["messages"]]
    if next(marks) < len(images):
        raise CorruptRunError(f"sample {sample['id']} has more images than {IMAGE} marks")
    return {**sample, "messages": messages, "images": images}
