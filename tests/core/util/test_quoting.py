"""Real shells say what a filled script means."""

import re
import subprocess

import pytest

from worldloom.core.errors import InputError
from worldloom.core.util.quoting import fill_script

PLACE = re.compile("@@")
VALUES = ["plain", "", "a  b;touch x", 'it\'s "$HOME" `id` $(id) \\n\\', "*\n# {output} )"]
SCRIPTS = [
    "printf '[%s]' @@",
    'printf %s "[@@]"',
    "printf %s '[@@]'",
    'printf %s "[$(printf %s @@)]"',
    'printf %s "[$(printf %s "@@")]"',
    'word=`printf %s @@`; printf %s "[$word]"',
    "# don't mind @@\nprintf '[%s]' @@ # it's over",
    ": \\' \"it's\" 'a \"' $((1 << 2)) a#b; printf '[%s]' @@",
    "cat <<END\n[@@]\nEND",
    "cat <<'END'\n[@@]\nEND",
    ": <<-END\n\tit's\n\tEND\nprintf '[%s]' @@",
]


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_value_stays_one_literal_word(shell, script, tmp_path):
    for value in VALUES:
        filled = fill_script(script, PLACE, lambda _, value=value: value)
        done = subprocess.run([shell, "-c", filled], capture_output=True, text=True, cwd=tmp_path)
        assert (done.stdout.removesuffix("\n"), done.stderr) == (f"[{value}]", ""), filled
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("script", ["cat <<END\n@@\nEND", "echo $((@@ + 1))"])
def test_a_value_that_cannot_be_quoted_is_refused(script):
    with pytest.raises(InputError, match="a value"):
        fill_script(script, PLACE, lambda _: "$(id)\nEND\nid")
