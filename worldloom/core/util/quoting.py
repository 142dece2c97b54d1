"""Putting values into a shell script so that each stays one literal word, also within quotes."""

import re
from collections.abc import Callable

from worldloom.core.errors import InputError

_PLAIN = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
_HERE_DOCUMENT = re.compile(r"<<-?[ \t]*(['\"\\]?)([\w.-]+)['\"]?")
_CLOSERS = {"'": "'", '"': '"', "`": "`", "(": ")", "$(": ")", "$((": "))", "#": "\n"}


def fill_script(
    script: str, pattern: re.Pattern[str], value_of: Callable[[re.Match[str]], str]
) -> str:
    """Replace each match of a pattern with its value, quoted as that place in the script needs."""
    parts, scanner = [], _Scanner(script)
    while (start := scanner.position) < len(script):
        if match := pattern.match(script, start):
            parts.append(scanner.quote(value_of(match)))
            scanner.position = match.end()
        else:
            scanner.advance(pattern)
            parts.append(script[start : scanner.position])
    return "".join(parts)


class _Scanner:
    """Follows the quotes, substitutions, comments and here-documents of a POSIX shell script."""

    def __init__(self, script: str) -> None:
        self.position = 0
        self._script = script
        self._open: list[str] = []  # the innermost last
        self._documents: list[tuple[str, bool]] = []  # each one's end, and whether it is literal

    @property
    def _inside(self) -> str:
        return self._open[-1] if self._open else ""

    def quote(self, value: str) -> str:
        inside = self._inside
        if _PLAIN.fullmatch(value):
            return value
        if inside == "#":
            return ""
        if inside == "$((":
            raise InputError("a value in $((...)) is not a number")
        if inside == "<<":
            end, is_literal = self._documents[0]
            if end in map(str.strip, value.splitlines()):
                raise InputError(f"a value would end the here-document {end}; choose another word")
            return value if is_literal else re.sub(r"[\\$`]", r"\\\g<0>", value)
        # An empty pair of quotes after a brace keeps {name} from being filled in later.
        word = "'" + value.replace("'", "'\\''").replace("{", "{''") + "'"
        word = f"{inside}{word}{inside}" if inside in ("'", '"') else word
        return re.sub(r"[\\$`]", r"\\\g<0>", word) if "`" in self._open else word

    def advance(self, pattern: re.Pattern[str]) -> None:
        self.position += self._token(pattern)

    def _token(self, pattern: re.Pattern[str]) -> int:
        """Take the next token into account, and return its length."""
        script, at, inside = self._script, self.position, self._inside
        if inside == "<<" and script[at - 1] == "\n":
            line = script[at:].partition("\n")[0]
            if line.lstrip("\t") == self._documents[0][0]:
                del self._open[-1], self._documents[0]
                return len(line)
        if (closer := _CLOSERS.get(inside)) and script.startswith(closer, at):
            self._open.pop()
            return 0 if inside == "#" else len(closer)
        if inside in ("'", "#") or (inside == "<<" and self._documents[0][1]):
            return 1
        if script[at] == "\\":
            return 1 if pattern.match(script, at + 1) else 2
        is_text = inside in ('"', "<<")
        for opener in ("$((", "$(", "`", *(() if is_text else ("'", '"', "("))):
            if script.startswith(opener, at):
                self._open.append(opener)
                return len(opener)
        return 1 if is_text or inside == "$((" else self._command_token()

    def _command_token(self) -> int:
        script, at = self._script, self.position
        if script.startswith("<<<", at):
            return 3
        if document := _HERE_DOCUMENT.match(script, at):
            self._documents.append((document[2], bool(document[1])))
            return len(document[0])
        if script[at] == "#" and (at == 0 or script[at - 1] in " \t\n;&|("):
            self._open.append("#")
        elif script[at] == "\n" and self._documents and "<<" not in self._open:
            self._open.append("<<")
        return 1
