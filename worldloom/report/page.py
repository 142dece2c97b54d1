"""The HTML file: data, styles and scripts in one."""

import base64
import hashlib
import html
from importlib.resources import files
from string import Template

from worldloom.core.settings import Json
from worldloom.report.space import script_json

_STYLES = ("base", "charts", "explorer")
# They share one scope, and the last starts the page.
_SCRIPTS = (
    *("elements", "content", "charts", "map"),
    *("overview", "scenes", "episodes", "samples", "faults", "policy", "curriculum"),
    *("comparison", "app"),
)
_MARK = ' · Worldloom</title>\n<link rel="icon" href="data:,">\n'.encode()


def render_page(data: Json) -> str:
    """The page's policy lets only its own script run, and lets nothing be fetched."""
    script = "\n".join(['"use strict";', *(_asset(f"{name}.js") for name in _SCRIPTS)])
    return Template(_asset("page.html")).substitute(
        title=html.escape(data["title"]),
        style="\n".join(_asset(f"{name}.css") for name in _STYLES),
        data=script_json(data).decode(),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def is_report(start: bytes) -> bool:
    """Whether a file that begins so is a page that `render_page` made, in any release."""
    return start.startswith(b"<!doctype html>\n") and _MARK in start


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")
