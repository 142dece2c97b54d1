"""Each spelling of a secret is made by the standard library, and must not survive."""

import base64
import html
import json
import shlex
from urllib.parse import quote, quote_plus

import pytest

from worldloom.core.secrets import Secret, is_secret_name, redact, redact_data, register

VALUE = "Zq81x/p+w \"é'\\&<😀=Kd92m"
SPELLINGS = {
    "plain": str,
    "url": quote,
    "url without safe characters": lambda text: quote(text, safe=""),
    "url twice": lambda text: quote(quote(text, safe=""), safe=""),
    "form": quote_plus,
    "json": json.dumps,
    "json twice": lambda text: json.dumps(json.dumps(text)),
    "json with escaped slashes": lambda text: json.dumps(text).replace("/", "\\/"),
    "repr": repr,
    "ascii": ascii,
    "repr of json": lambda text: repr(json.dumps(text)),
    "bytes": lambda text: repr(text.encode()),
    "html": html.escape,
    "shell": shlex.quote,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_value_is_masked_however_it_is_escaped(spelling):
    register([Secret("PLAIN", VALUE)])
    masked = redact(f"failed: {SPELLINGS[spelling](VALUE)}, sorry")
    assert "Zq81x" not in masked and "Kd92m" not in masked
    assert masked.startswith("failed: ") and "${env:PLAIN}" in masked and masked.endswith(", sorry")
    assert redact(masked) == masked


@pytest.mark.parametrize("user", ["", "a:", "ab:", "abc:", "abcd:"])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_a_value_is_masked_within_base64(user, encode):
    register([Secret("PLAIN", VALUE)])
    before, mask, after = redact(encode((user + VALUE).encode()).decode()).partition("${env:PLAIN}")
    assert mask and len(before) <= len(user) * 4 / 3 + 1 and len(after.rstrip("=")) <= 1


def test_credentials_that_nobody_named_are_masked(monkeypatch):
    monkeypatch.setenv("DATABASE", "postgres://me:pa%24%24w0rd@db/x")
    text = (
        "pa$$w0rd ftp://me:other@host/a https://h/p?page=2&api_key=abc&X-Amz-Signature=f00 "
        "{'Authorization': 'Bearer ey.J1'} http://host:8000/a@b"
    )
    assert redact(text) == (
        "*** ftp://me:***@host/a https://h/p?page=2&api_key=***&X-Amz-Signature=*** "
        "{'Authorization': 'Bearer ***'} http://host:8000/a@b"
    )


def test_common_names_of_secrets_are_known():
    named = (
        "HF_TOKEN PGPASSWORD OPENAI_KEY GITHUB_PAT MYSQL_PWD AWS_SECRET_ACCESS_KEY API_KEY_2 "
        "apikey SENTRY_DSN DB_PASS HF_TOKEN_WRITE SLACK_WEBHOOK_URL NPM_AUTH"
    )
    others = "PATH PWD OLDPWD HOME TOKENIZERS_PARALLELISM MAX_TOKENS SSH_AUTH_SOCK KEY_FILE MONKEY"
    assert [name for name in named.split() if not is_secret_name(name)] == []
    assert [name for name in others.split() if is_secret_name(name)] == []


def test_data_loses_only_the_recipes_distinctive_credentials(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "kitchen1")
    register(
        [Secret("A", "sk-123456", True), Secret("B", "anything", True), Secret("C", "Hello 1")]
    )
    assert redact_data("Hello 1, anything in kitchen1? sk-123456") == (
        "Hello 1, anything in kitchen1? ${env:A}"
    )
