"""Reading the one answer that a reply gives, however a model words it.

Every reader takes what `answer_part` gives. It searches from the most explicit wording to the
least: tags and boxes, phrases such as "the answer is", and then the whole text. The first of these
that names any answer decides. If that names several answers, the reply is a hedge, and reads as
None.
"""

import re
import string
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from worldloom.agents.replies import SEPARATOR, called_block, format_reply, parse_actions
from worldloom.core.environment import BadActionError, Scene
from worldloom.models.reasoning import split_reply
from worldloom.supervision.formats import bare_answer

T = TypeVar("T", bound=Hashable)

_MOST_ACTIONS = 200  # bounds the work of replaying a reply that runs on


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


def _tagged(name: str) -> re.Pattern[str]:
    """A stop string may have taken the closing tag."""
    return _pattern(rf"(?s)<{name}>((?:(?!</?{name}>).)*+)(?:</{name}>|\Z)")


# What encloses an answer, outermost first.
_TAGS = (
    _tagged("answer"),
    _tagged("action"),
    _pattern(r"(?s)<\|begin_of_box\|>(.{0,2000}?)<\|end_of_box\|>"),
    _pattern(r"(?<!not )\\boxed ?\{((?:[^{}]|\{[^{}]*+\})*+)\}"),
)
_CALL = _pattern(r"(?<!not )\banswer ?\(((?:[^()]|\([^()]*+\))*+)\)")
_ALTERNATIVE = _pattern(r"[ $*,(]*(?:or\b|/).{0,80}")
_MARKUP = re.compile(r"</?[a-z]+>|\\(?:text|math)\w*|\\[()\[\]]|[*`${}]|(?<!\w)_+|_+(?!\w)")

_IS = r"\W{0,3}(?:(?:is|(?:would|should|must|will) be)\b:?|[:=–—]|- )"
_SHORT = r"[^\w\n]{0,5}(?:\w+ )?\w[\w.]{0,9}?[^\w\n]{0,3}?"  # as "Option B" and "3 actions" are
_REASON = r"\b(?:because|since|unlike|whereas|while)\b"
_SO = r"\b(?:so|therefore|thus|hence)\b"
# What a statement of the answer follows, most explicit first.
_CUES = (
    _pattern(rf"\bfinal (?:answer|choice){_IS}"),
    _pattern(
        rf"\b(?:answer|(?:correct|right|best|my) (?:option|choice)){_IS}"
        r"|\bI(?:'d|'ll| would| will)? (?:choose|pick|select|go with)\b"
        rf"|(?:^|[.\n]|{_SO},?) ?(?=(?:option )?\(?\w\)? is (?:the )?(?:correct|best|answer)\b)"
        rf"|\A(?={_SHORT}(?:\.\s|\n|{_REASON}))|\n(?={_SHORT}\Z)"
    ),
    _pattern(rf"(?:{_SO}|\bin total\b|=)(?=(?:[^.\n=]|\.\d){{1,200}}\.?\Z)"),
)
_DOUBT = r"\b(?:maybe|perhaps|possibly|alternatively|(?:could|might|may)(?: also)? be)\b"
# A statement is one sentence, and any that follow it with second thoughts.
_SECOND_THOUGHT = rf"\W{{0,5}}(?:or\b|\w[.)]?(?:\n|\Z))|[^.\n]{{0,60}}{_DOUBT}"
_STATEMENT_END = _pattern(rf"(?:[.!?]\s|\n)(?!{_SECOND_THOUGHT})|{_REASON}")
_LONGEST_STATEMENT = 400  # characters

_CLAUSE_END = _pattern(rf"[,;:!?\n]|\.\s|{_SO}|{_REASON}|\bbut\b")
_NEGATION = _pattern(
    r"\b(?:not|cannot|never|neither|nor|than|instead of|except|whether|if|wrong|incorrect)\b|n't"
)
_DENIAL = _pattern(
    r"\)? (?:(?:is|are|does|would|seems|looks) (?:not|wrong|incorrect)\b|cannot|\w+n't)"
    r"|\+| or (?:more|less|fewer)\b"
)

_LETTER = _pattern(r"\b(?<!\w')(?<!\d-)[a-z]\b(?!'\w|\.[a-z]\.)")
_AFTER_ARTICLE = _pattern(r" +(?!(?:[a-z]|or|and|is|because|since|seems|looks|shows|matches)\b)\w")
_MID_SENTENCE = re.compile(r"\w,? \Z")
# Options that are repeated or discussed in turn, on lines of their own or all on one.
_LABEL = r"(?:[-• ]*(?:[Oo]ption )?\(?{}[.):])"
_OPTION_LIST = re.compile(
    rf"(?:^|(?<=:)){_LABEL.format('A')}"
    rf"(?:(?:(?!\n{_LABEL.format('A')})[\s\S]){{0,2000}}?\n{_LABEL.format('B')}"
    rf"|[^.\n]{{1,200}}?\.? \(?B[.):] )"
    rf"(?:[\s\S]{{0,2000}}?\n{_LABEL.format('[C-H]')})*[^\n]*",
    re.MULTILINE,
)

_NUMBER_WORDS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    *("nineteen", "twenty"),
)
_DIGITS = r"(?<![\w.])[-+]?(?:\d{1,15}(?:\.\d+)?|\.\d+)(?:e[-+]?\d{1,2})?(?!\d)"
_NUMBER = _pattern(rf"{_DIGITS}(?!st|nd|rd|th|d\b)|\b(?:{'|'.join(_NUMBER_WORDS)})\b")
# Numbers that count nothing which was asked: "image 2", "the second one", "the two views".
_NUMBERED = _pattern(r"\b(?:image|view|frame|step|the|this|that|which|each|first|second|other) \Z")
_NUMBERING = re.compile(r"^\d{1,3}[.)] (?=.*\n+\d{1,3}[.)] )|(?<=\n)\d{1,3}[.)] ", re.MULTILINE)
_SERIES = _pattern(rf"{_DIGITS}(?:[\s,;°()\[\]]*(?:(?:[a-z]+[\s,:=()\[\]]+){{1,2}})?{_DIGITS})*")
_YES_OR_NO = _pattern(r"\b(?:yes|no)\b(?! (?!or\b)\w)")
_WORD = re.compile(r"-?\d+(?:\.\d+)?|\w+|[^\w\s.,;:!'\"()\[\]]")

_ACTIONS_FOLLOW = _pattern(rf"\b(?:answer|actions?|sequence|path)(?:{_IS}| are\b:?)")
_BETWEEN_ACTIONS = _pattern(r"[|,;\n→]|->|(?<!\d)\.(?: |\Z)|\b(?:and|then)\b")
_LIST_ITEM = _pattern(r"\s*(?:[-*•] |\d|step\b)")
_ACTION = _pattern(
    r"(?:\W*(?:step )?\d+[.):] )?\W*(?P<name>\w.*?)"
    r"(?: \(?(?:[x×] ?(?P<times>\d\d?)|(?P<count>\d\d?) times|(?P<twice>twice)))?\W*"
)


def answer_part(reply: str, scene: Scene) -> str:
    """A reply without its reasoning, and with an action block in place of any tool calls."""
    try:
        block = called_block(reply, scene)
    except BadActionError:
        return ""
    return format_reply([block]) if block else split_reply(reply).answer


def read_letter(reply: str, options: int) -> str | None:
    """The capital letter of the one option that a reply chooses, among so many."""
    letters = string.ascii_uppercase[:options]

    def named(statement: str) -> Iterator[str]:
        for match in _asserted(_LETTER, statement):
            if match[0].upper() in letters and not _is_a_word(match):
                yield match[0].upper()

    return _read(reply, named, _OPTION_LIST)


def read_number(reply: str) -> float | None:
    """The one number that a reply gives, in digits or as a word. A unit is ignored."""

    def named(statement: str) -> Iterator[float]:
        for match in _asserted(_NUMBER, statement):
            if not _NUMBERED.search(_before(match)):
                word = match[0].lower()
                yield float(_NUMBER_WORDS.index(word) if word in _NUMBER_WORDS else word)

    return _read(reply, named, _NUMBERING)


def read_numbers(reply: str, count: int) -> tuple[float, ...] | None:
    """The one series of `count` numbers that a reply gives, such as a pose."""

    def named(statement: str) -> Iterator[tuple[float, ...]]:
        for match in _asserted(_SERIES, statement):
            if len(numbers := numbers_in(match[0])) == count:
                yield numbers

    return _read(reply, named)


def numbers_in(text: str) -> tuple[float, ...]:
    return tuple(map(float, re.findall(_DIGITS, text, re.IGNORECASE)))


def read_words(reply: str) -> tuple[str, ...] | None:
    """The words of a reply's answer, as `words_of` gives them."""
    return _read(reply, lambda statement: filter(None, [words_of(statement)]))


def words_of(text: str) -> tuple[str, ...]:
    """A text without its case, markup, punctuation and leading article."""
    words = _WORD.findall(_plain(text).casefold())
    return tuple(words[1:] if words[1:] and words[0] in ("a", "an", "the") else words)


def read_yes_or_no(reply: str) -> str | None:
    return _read(reply, lambda text: (match[0].lower() for match in _asserted(_YES_OR_NO, text)))


def read_passage(reply: str, tag: str = "answer") -> str | None:
    """The text of a long answer, as it was written: what a tag encloses, or else all of it."""
    texts = (text.strip() for text in _enclosed(reply, (_tagged(tag), *_TAGS[:2])))
    return _only(filter(None, map(bare_answer, texts)))


def read_actions(reply: str, scene: Scene) -> tuple[str, ...] | None:
    """The one list of canonical actions that a reply gives, in an episode's notation or as a list.

    Every item must be an action, so that nothing is guessed from prose.
    """
    lists = set()
    for text in _enclosed(reply, _TAGS):
        cues = (cue for cue in _ACTIONS_FOLLOW.finditer(text) if not _is_negated(cue))
        stated = [text[cue.end() :].strip().partition("\n\n")[0] for cue in cues]
        # Prose may lead up to the list, or explain it afterwards.
        paragraphs = [part.rpartition(":\n")[2] for part in text.split("\n\n")]
        lines = [line for line in text.splitlines() if not _LIST_ITEM.match(line)]
        calls = [call[0] for call in _CALL.finditer(text)]
        for parts in ([text], stated, paragraphs, lines, calls):
            if found := {actions for part in parts if (actions := _listed(part, scene))}:
                lists |= found
                break
    return _only(lists)


def _listed(text: str, scene: Scene) -> tuple[str, ...] | None:
    if exact := _parsed(text, scene):
        return exact
    known = {_spelling(action): action for action in scene.actions}
    actions: list[str] = []
    call = _CALL.fullmatch(text.strip())
    for item in _BETWEEN_ACTIONS.split(_plain(call[1] if call else text)):
        if match := _ACTION.fullmatch(item.strip()[:_LONGEST_STATEMENT]):
            repeats = 2 if match["twice"] else int(match["times"] or match["count"] or 1)
            actions += [known.get(_spelling(match["name"]), item)] * repeats
    return _parsed(SEPARATOR.join(actions), scene)


def _parsed(block: str, scene: Scene) -> tuple[str, ...] | None:
    try:
        return tuple(parse_actions(block, scene, _MOST_ACTIONS))
    except BadActionError:
        return None


def _spelling(action: str) -> str:
    return re.sub(r"[\s_\\-]+", " ", action.lower())


def _read(
    reply: str, named: Callable[[str], Iterable[T]], ignored: re.Pattern[str] | None = None
) -> T | None:
    """`named` finds the answers in one statement, after all that matches `ignored` is removed."""
    answers: set[T] = set()
    for enclosed in _enclosed(reply, (*_TAGS, _CALL)):
        text = ignored.sub("\n", _plain(enclosed)).strip() if ignored else _plain(enclosed)
        for statements in (*(_statements(text, cue) for cue in _CUES), [text]):
            if found := {answer for statement in statements for answer in named(statement)}:
                answers |= found
                break
    return _only(answers)


def _only(answers: Iterable[T]) -> T | None:
    distinct = set(answers)
    return distinct.pop() if len(distinct) == 1 else None


def _enclosed(reply: str, marks: Sequence[re.Pattern[str]]) -> list[str]:
    """What the innermost marks hold, or the whole reply if it has none."""

    def contents(match: re.Match[str]) -> str:
        alternative = _ALTERNATIVE.match(match.string, match.end())
        return f"{match[1]} {alternative[0]}" if alternative else match[1]

    texts = [reply]
    for mark in marks:
        texts = [contents(match) for text in texts for match in mark.finditer(text)] or texts
    return texts


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("\u2019", "'")
    return "\n".join(" ".join(line.split()) for line in _MARKUP.sub("", text).strip().splitlines())


def _statements(text: str, cue: re.Pattern[str]) -> Iterator[str]:
    for match in cue.finditer(text):
        if not _is_negated(match):
            rest = text[match.end() : match.end() + _LONGEST_STATEMENT].lstrip()
            yield _STATEMENT_END.split(rest, maxsplit=1)[0]


def _asserted(pattern: re.Pattern[str], statement: str) -> Iterator[re.Match[str]]:
    """The matches that a statement does not rule out, as "not B" and "B is wrong" do."""
    for match in pattern.finditer(statement):
        if not (_is_negated(match) or _DENIAL.match(statement, match.end())):
            yield match


def _is_negated(match: re.Match[str]) -> bool:
    is_new_clause = _CLAUSE_END.match(match[0]) or match[0].startswith(".")
    return not is_new_clause and bool(_NEGATION.search(_CLAUSE_END.split(_before(match))[-1]))


def _before(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - 80) : match.start()]


def _is_a_word(letter: re.Match[str]) -> bool:
    """Whether a letter is the article or the pronoun, and no option."""
    if letter[0] not in "aAI" or not _AFTER_ARTICLE.match(letter.string, letter.end()):
        return False
    return letter[0] != "A" or not _MID_SENTENCE.search(_before(letter))
