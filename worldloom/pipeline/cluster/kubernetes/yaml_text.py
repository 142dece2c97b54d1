"""YAML that every parser reads alike."""

import io
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

_WORD = re.compile(r"[A-Za-z/][A-Za-z0-9_./-]*")
_KEYWORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> Any:
        """Quote all but words: some parsers read `25921e05` as a number, and `on` as true."""
        style: str | None = '"'
        if _WORD.fullmatch(data) and data.lower() not in _KEYWORDS:
            style = None
        elif re.fullmatch(r"\S.*[^\n]\n", data, re.DOTALL) and data.replace("\n", "").isprintable():
            style = "|"
        return self.represent_scalar("tag:yaml.org,2002:str", data, style=style)


_Representer.add_representer(str, _Representer.represent_str)


def to_yaml(*documents: Any) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.Representer = _Representer
    writer.default_flow_style = False
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.width = 2**30
    writer.dump_all(documents, text)
    return text.getvalue()
