"""Terminal output as plain text that keeps what its colours said."""

import itertools
import re

from rich.ansi import AnsiDecoder
from rich.color import Color
from rich.style import Style

_COLOURS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_EFFECTS = ("bold", "dim", "italic", "underline", "blink", "reverse", "conceal", "strike")
# Any cursor movement but to the top left corner, which only precedes a new screen.
_CURSOR_MOVE = re.compile(r"\x1b\[(?!(?:[01];[01])?[Hf])[\d;]*[A-Hdf]|\x08")
_IGNORED = re.compile(r"\x1b\][^\x07\x1b]*\x07|\x1bc|\r+(?=\n|$)")  # titles, resets, CR of CRLF
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def moves_cursor(output: str) -> bool:
    """Whether the characters may be shown elsewhere than their order in `output` suggests."""
    return bool(_CURSOR_MOVE.search(output))


def plain_text(output: str) -> str:
    """Put each styled span in brackets, and name the spans' styles in a last line."""
    decoder, lines, styles = AnsiDecoder(), [], []
    for raw in _IGNORED.sub("", output).split("\n"):
        line = decoder.decode_line(raw)
        names = [""] * len(line)
        for start, end, style in line.spans:
            assert isinstance(style, Style)
            names[start:end] = [_style_name(style)] * (end - start)
        parts = []
        for name, run in itertools.groupby(zip(names, line.plain, strict=True), lambda x: x[0]):
            characters = "".join(character for _, character in run)
            parts.append(f"[{characters}]" if name else characters)
            styles += [name] if name else []
        lines.append("".join(parts))
    text = _CONTROL.sub("", "\n".join(lines))
    if not styles:
        return text
    return f"{text.rstrip()}\nHighlighted in brackets, in order: {'; '.join(styles)}."


def _style_name(style: Style) -> str:
    words = [effect for effect in _EFFECTS if getattr(style, effect)]
    if style.color and not style.color.is_default:
        words.append(_colour_name(style.color))
    if style.bgcolor and not style.bgcolor.is_default:
        words.append(f"on {_colour_name(style.bgcolor)}")
    return " ".join(words)


def _colour_name(colour: Color) -> str:
    if colour.number is None or colour.number >= 2 * len(_COLOURS):
        return colour.get_truecolor().rgb
    is_bright, hue = divmod(colour.number, len(_COLOURS))
    return f"{'bright ' * is_bright}{_COLOURS[hue]}"
