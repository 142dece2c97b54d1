"""Keeping secrets out of everything that a run stores.

`redact` is for diagnostics: logs, errors and tracebacks. It masks whatever may be a secret.
`redact_data` is for training data, where a false match does harm. It masks only the recipe's
own credentials.
"""

import base64
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

MASK = "***"

_SECRET_NAME = re.compile(
    r"(SECRETS?|TOKEN|PASS(WORD|WD|PHRASE|CODE)|CREDENTIALS?|(API|ACCESS|PRIVATE|SECRET|AUTH)_?KEY)"
    r"\d*(_|$)|(^|_)(KEYS?|PAT|PASS|PW|AUTH|AUTHORIZATION|BEARER|JWT|COOKIES?|CREDS|DSN|WEBHOOK"
    r"|SIG|SIGNATURE|CONNECTION_STRING)\d*(_|$)|(?<!OLD)(?<!^)PWD$",
    re.IGNORECASE,
)
_ABOUT_A_SECRET = re.compile(r"_(FILE|PATH|DIR|SOCK|MODE|TYPE|NAME|LIMIT)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,256}:)(?!\$\{env:)([^\s/?#'\"]{1,2048})(?=@)")
_URL_PARAMETER = re.compile(r"([?&]([\w.-]{1,64})=)(?!\$\{env:)([^\s&#'\"]+)")
_AUTHORIZATION = re.compile(
    r"(authorization\W{1,6}(?:bearer|basic|token) +)(?!\$\{env:)[\w.~+/=-]+", re.IGNORECASE
)
_SHORTEST = 4  # a value such as 1 would be found all over a log
_SHORTEST_WITHIN_A_WORD = 6
_SWITCHES = {"true", "false", "none", "null", "auto"}
_ESCAPES = {"\t": "t", "\b": "b", "\f": "f"}
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}


class Secret(NamedTuple):
    """A value that is stored as `${env:NAME}`, or as `***` if it has no name."""

    name: str
    value: str
    is_credential: bool = False  # otherwise it may just as well be a text that belongs in the data

    @property
    def mask(self) -> str:
        return f"${{env:{self.name}}}" if self.name else MASK


_registered: frozenset[Secret] = frozenset()


def register(secrets: Iterable[Secret]) -> None:
    """Have these masked for as long as this process lives."""
    global _registered
    for secret in secrets:
        parts = (Secret("", part, is_credential=True) for part in url_credentials(secret.value))
        _registered |= {secret, *parts}


def registered_in(data: bytes) -> list[Secret]:
    """The registered secrets that a pickle holds, for the process that will unpickle it."""
    return [
        secret
        for secret in _registered
        if (value := secret.value.encode(errors="surrogatepass")) in data
        or quote(value, safe="").encode() in data
    ]


def redact(text: str) -> str:
    """Mask registered values, variables that are named like secrets, and credentials in URLs."""
    ambient = frozenset(_ambient_secrets(tuple(os.environ.items())))
    text = _masker(_registered | ambient)(text)
    return _AUTHORIZATION.sub(rf"\1{MASK}", without_url_credentials(text))


def redact_data(text: str) -> str:
    """Mask the recipe's credentials only, so that the shell's other variables change no data."""
    return _masker(_credentials(_registered))(text)


def has_credentials() -> bool:
    """Whether `redact_data` has anything to look for."""
    return bool(_credentials(_registered))


def as_references(tree: Any) -> Any:
    """Settings as JSON values, with a reference in place of each registered value."""
    if isinstance(tree, dict):
        return {key: v if key == "kind" else as_references(v) for key, v in tree.items()}
    if isinstance(tree, list):
        return [*map(as_references, tree)]
    if not isinstance(tree, str):
        return tree
    whole = (secret.mask for secret in sorted(_registered) if tree and secret.value == tree)
    return next(whole, None) or without_url_credentials(_masker(_registered)(tree))


def is_secret_name(name: str) -> bool:
    """Whether a variable or a URL's parameter is named as secrets commonly are."""
    name = name.replace("-", "_")
    return bool(_SECRET_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)


def url_credentials(text: str) -> list[str]:
    """The passwords, keys and signatures in a text's URLs."""
    if "://" not in text:
        return []
    values = [match[2] for match in _URL_PASSWORD.finditer(text)]
    values += [match[3] for match in _URL_PARAMETER.finditer(text) if is_secret_name(match[2])]
    return [unquote(value) for value in values if value != MASK]


def without_url_credentials(text: str) -> str:
    text = _URL_PASSWORD.sub(rf"\1{MASK}", text)
    if "?" not in text:
        return text
    return _URL_PARAMETER.sub(lambda m: m[1] + MASK if is_secret_name(m[2]) else m[0], text)


@functools.lru_cache(4)
def _ambient_secrets(variables: tuple[tuple[str, str], ...]) -> list[Secret]:
    named = [Secret(name, value) for name, value in variables if is_secret_name(name)]
    return named + [Secret("", part) for _, value in variables for part in url_credentials(value)]


@functools.lru_cache(4)
def _credentials(secrets: frozenset[Secret]) -> frozenset[Secret]:
    """Not placeholders such as EMPTY or password, which are also words of ordinary text."""

    def is_distinctive(value: str) -> bool:
        is_word = value.isalpha() and (value.islower() or value.istitle())
        return len(value) >= (16 if is_word else 7)

    return frozenset(
        secret._replace(value=line)
        for secret in secrets
        if secret.is_credential
        for line in secret.value.splitlines()
        if is_distinctive(line.strip())
    )


@functools.lru_cache(8)
def _masker(secrets: frozenset[Secret]) -> Callable[[str], str]:
    lines = {
        line: secret.mask
        for secret in sorted(secrets)  # a name wins over none
        for line in map(str.strip, secret.value.splitlines())
        if len(line) >= _SHORTEST and line.lower() not in _SWITCHES
    }
    if not lines:
        return str
    ordered = sorted(lines, key=len, reverse=True)
    # A mask is matched first and kept, so that redacting twice changes nothing.
    pattern = re.compile("|".join([r"\$\{env:\w+\}", *(f"({_spellings(v)})" for v in ordered)]))
    masks = [lines[line] for line in ordered]
    return functools.partial(pattern.sub, lambda m: masks[m.lastindex - 1] if m.lastindex else m[0])


def _spellings(value: str) -> str:
    """A pattern for a value as it is, escaped in any of the usual ways, or within base64."""
    escaped = "".join(map(_character, value))
    if len(value) < _SHORTEST_WITHIN_A_WORD:
        return rf"(?<![^\W_]){escaped}(?![^\W_])"
    return "|".join([escaped, *_in_base64(value.encode(errors="surrogateescape"))])


def _character(character: str) -> str:
    """As itself, and as URLs, JSON, `repr`, HTML and shells write it, also one within another."""
    if character.isascii() and character.isalnum():
        return character
    code, data = ord(character), character.encode(errors="surrogateescape")
    units = re.findall("....", character.encode("utf-16-be", "surrogatepass").hex())
    slash = r"\\{1,8}"
    coded = [
        "".join(f"%(?:25)?{byte:02x}" for byte in data),
        "".join(f"{slash}x{byte:02x}" for byte in data),
        "".join(f"{slash}u{unit}" for unit in units),
        f"{slash}(?:x{code:02x}|U{code:08x}|{_ESCAPES.get(character, '(?!)')})",
        f"&(?:#0*{code}|#x0*{code:x}|{_ENTITIES.get(character, '(?!)')});",
    ]
    special = {" ": [r"\+"], "'": [r"'\\''", "'\"'\"'"], "{": [r"\{''"]}.get(character, [])
    plain = rf"\\{{0,7}}{re.escape(character)}"
    return f"(?:{'|'.join([f'(?i:{c})' for c in coded] + special + [plain])})"


def _in_base64(data: bytes) -> Iterator[str]:
    """A value may start at any of three offsets, as a password does after a user's name."""
    for offset in range(3):
        encoded = base64.b64encode(bytes(offset) + data).decode()
        # The characters at both ends also hold bits of the neighbouring bytes.
        own = encoded[-(-offset * 8 // 6) : (offset + len(data)) * 8 // 6]
        yield re.sub("[+/]", "(?:[-+/_]|%2[BFbf])", own)
