"""Reading a report back, from its file or in a browser."""

import base64
import io
import json
import re
from pathlib import Path

import numpy as np
from PIL import Image

from worldloom.report import write_report


def data_in(path):
    page = Path(path).read_text(encoding="utf-8")
    return json.loads(re.search(r'id="data">(.*?)</script>', page, re.DOTALL)[1])


def report_of(folder, *runs, **focus):
    return data_in(write_report([run.url for run in runs], folder / "report.html", **focus))


def pixels(picture):
    """Of a file's bytes, or of a data URL."""
    data = picture if isinstance(picture, bytes) else base64.b64decode(picture.partition(",")[2])
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"), float)


def open_tab(page, name):
    page.click(f".tabs a[href='#{name}']")
    page.wait_for_selector(f".tabs a[href='#{name}'][aria-current=true]")


def go(page, address):
    page.evaluate("address => location.hash = address", address)


def shows(page, selector, text):
    """Waits, since a page changes a moment after its address."""
    page.locator(selector).get_by_text(text, exact=True).wait_for(timeout=20_000)
