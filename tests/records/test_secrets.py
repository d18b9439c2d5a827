"""A secret is masked by its name or by what it is, however it is spelt; ordinary text stays."""

import base64
import json
import re
from urllib.parse import quote

import pytest

from goldgate.records.answers import Answer, ToolCall
from goldgate.records.secrets import (
    MASK,
    Redactor,
    exempt_commit_ids,
    exempt_public_words,
    note_secrets,
)

SECRET = "Zq8vXk2mTr5wLp9d"
PEM = f"-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkq{SECRET}\n-----END PRIVATE KEY-----\n"


def b64(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    ("name", "value", "part"),
    [
        ("DB_PWD", "open sesame", "open sesame"),
        ("PGPASSWORD", "hunter2", "hunter2"),
        ("API_KEYS", "first-key-1,second-key-2", "second-key-2"),
        ("CACHE", "redis://:swordfish@127.0.0.1:6379/0", "swordfish"),
        ("DATABASE", "postgres://app:p%40ss%2Fword@db/shop", "p@ss/word"),
        ("NOTIFY", f"https://hooks.example.invalid/services/T0/B0/{SECRET}", SECRET),
        ("SEARCH_URL", "https://example.invalid/sse?q=1&api_key=swordfish", "swordfish"),
        ("STORAGE", "AccountName=a;AccountKey=abc+def/ghi==;Suffix=core", "abc+def/ghi=="),
        ("SQL", "Server=db;User Id=sa;Password=swordfish;", "swordfish"),
        ("ACCOUNT", json.dumps({"user": "a", "client_secret": 'sword"fish'}), 'sword"fish'),
        ("ACCOUNT", json.dumps({"private_key": PEM}), f"MIIEvQIBADANBgkq{SECRET}"),
        ("HEADERS", f"Authorization=Basic {b64('shop:swordfish')}", "swordfish"),
        ("Authorization", "Bearer abc123def", "abc123def"),
        ("SENDGRID", SECRET, SECRET),
        ("PRIMARY_KEY", SECRET, SECRET),
        ("STRIPE_KEY", "hunter2hunter", "hunter2hunter"),
        ("SECRET_KEY", "open_sesame", "open_sesame"),
        ("GEMINI_API_KEY", "gemini-abc-123", "gemini-abc-123"),
        ("ACCOUNT", b64('{"password": "swordfish"}'), "swordfish"),
        ("VENDOR", "9f86d081884c7d659a2feaa0c55ad015", "9f86d081884c7d659a2feaa0c55ad015"),
        ("DATADOG_APP", "9f86d081" * 5, "9f86d081" * 5),
        ("RPC_URL", "https://example.invalid/v3/" + "9f86d081" * 8, "9f86d081" * 8),
        ("DB_PASS_PROD", "Summer2024!", "Summer2024!"),
        ("MYSQL", "shop:swordfish@tcp(db:3306)/shop", "swordfish"),
        ("ODBC", "Server=db;Pwd={sword;fish};", "sword;fish"),
        ("SQL", "Password=open sesame;Server=db", "open sesame"),
        ("CONFIG", '{"db": {"pass": "swordfish"}}', "swordfish"),
        ("SHOP_PASSWORD", "пароль-пароль", "пароль-пароль"),
    ],
)
def test_the_secret_part_of_a_variable_is_masked_on_its_own(name, value, part):
    note_secrets([(name, value)])
    assert Redactor().text(f"got {part}, другой-другой") == f"got {MASK}, другой-другой"


@pytest.mark.parametrize(
    "spell",
    [quote, json.dumps, ascii, b64, lambda text: text.encode().hex().upper()]
    + [lambda text, before=before: b64(f"{before}:{text}@host") for before in ("a", "ab", "abc")],
)
def test_common_encodings_are_masked(spell):
    secret = 'sésame "ouvre"/toi'
    note_secrets([("SHOP_PASSWORD", secret)])
    assert len(Redactor().text(spell(secret)).replace(MASK, "")) <= 2


def test_what_is_left_of_a_long_secret_is_masked():
    secret = SECRET + SECRET[::-1] + SECRET.swapcase()
    note_secrets([("SHOP_TOKEN", secret)])
    text = f"{secret[:13]}... {secret[5:31]} ...{secret[-14:]}"
    assert Redactor().text(text) == f"{MASK}... {MASK} ...{MASK}"


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("use {}.", "sk-ant-api03-" + "a" * 20),
        ("line\\n{}", "ghp_" + "b" * 36),
        ("{}", "AKIA" + "C" * 16),
        ("{} then", PEM.strip()),
        ("postgres://{}@db/shop", "app:hunter2"),
        ("redis://{}@db", ":hunter2"),
        ("GET /v1?key={}&q=1", SECRET),
        ("/sse?api_key={}", "abc123def"),
        ('{{"password": "{}"}}', "open sesame"),
        ('{{\\"api_key\\":\\"{}\\"}}', "open sesame"),
        ("{{'Authorization': '{}'}}", "Bearer abc"),
        ("AUTHORIZATION: basic {}", b64("x-access-token:abc")),
        ("X-Api-Key: {}", "abc123def"),
        ("**Password:** `{}`", "Summer2024!"),
        ("Your password is **{}**.", "Summer2024!"),
        ("| Password | {} |", "Summer2024!"),
        ("Login(user='ann', password='{}')", "swordfish"),
        ("Incorrect API key provided: {}", SECRET),
        ("[(b'x-api-key', b'{}')]", SECRET),
        ("host=db password={} port=1", "swordfish"),
        ('{{"pin": {}}}', "4821"),
        ("DD_APP_KEY={}", SECRET * 2),
        ("https://{}@example.invalid/shop.git", SECRET * 2),
        ("curl -s -u ann:{} localhost", "swordfish"),
        ("https://hooks.slack.com/services/{}", f"T01/B02/{SECRET}"),
    ],
)
def test_a_secret_that_nobody_announced_is_masked_by_its_shape(text, secret):
    masked = Redactor().text(text.format(secret))
    assert masked == text.format(MASK) == Redactor().text(masked)


def test_ordinary_text_model_ids_and_commit_ids_stay():
    variables = {
        "MAX_TOKENS": "10000000",
        "PWD": "/home/runner/work/shop",
        "OLDPWD": "/home/runner",
        "MODEL_KEY": "claude-haiku-4-5-20251001",
        "SUPPORT": "Meta-Llama-3.1-405B-Instruct-FP8",
        "TUNED": "ft:gpt-4o-2024-08-06:acme::9aBcDeFg",
        "DEPLOYED": "9d2e41c07b5a4f3e8c6d1a2b3c4d5e6f70819a0b",
        "SHORT": "9d2e41c07b5a",
        "SORT_KEY": "created_at",
        "PRIMARY_KEY": "customer_id",
        "PARTITION_KEY": "tenant#2024",
        "CACHE_KEY": "user-profile:v2",
        "TOKEN_FILE": "secrets/token.txt",
        "GITHUB_REPOSITORY": "acme/ShopBot3Agent",
        "MODEL_SUPPORT": "profile/a1b2c3x4y5z6",
        "BOT": "MyCompanySupportBot",
        "PREVIEW": "https://shop-a1b2c3d4e5f6g7.example.invalid/chat",
        "DATABASE": "postgres://postgres:postgres@db/shop",
        "TOKENIZERS_PARALLELISM": "disabled",
        "DB_PASSWORD": "password",
        "TOKEN_MODEL": "text-embedding-3-small",
        "PASSWORD_RESET_URL": "https://example.invalid/reset",
        "IMAGE_TAG": "5a4f3e8c" * 8,
    }
    note_secrets(variables.items())
    del variables["DATABASE"]
    text = " ".join(variables.values()) + (
        " postgres task-force-report. Password: required. The key: patience. Bearer of bad news."
        ' api_key = os.environ["KEY"], api_key="YOUR_API_KEY", token = get_token2(user),'
        ' {"max_tokens": 4096, "key": "order-7310", "page_token": "abc123def456"}'
        " Reset your password: https://example.invalid/r?step=2. Return authorization: RMA20240042."
        f' {{"signature": "{SECRET * 2}", "prompt_cache_key": "{SECRET * 2}", "secret": "no"}}'
    )
    assert Redactor().text(text) == text


@pytest.mark.parametrize(
    ("name", "value", "password"),
    [
        ("DB_PASSWORD", "pw123", "pw123"),
        ("PGPASSWORD", "pass", "pass"),
        ("MYSQL_PWD", "42", "42"),
        ("POSTGRES_PASSWORD", "postgres", "postgres"),
        ("DATABASE", "postgres://app:pw1@db/shop", "pw1"),
        ("DATABASE", "mysql://root:root@db/shop", "root"),
        ("SQL", "Server=db;Pwd=x9;User=sa", "x9"),
        ("SQL", "host=db password=p.w port=1", "p.w"),
        ("API_TOKEN", "ab12", "ab12"),
        ("BACKEND", "http://shop/?api_key=7x9q2&page=1", "7x9q2"),
    ],
)
def test_a_short_password_is_masked_as_a_whole_word_in_what_an_agent_said(name, value, password):
    note_secrets([(name, value)])
    said = "{0}, app:{0}@db and \\n{0}, but not {1}s or a{1}"
    assert Redactor().data(said.format(password, password)) == said.format(MASK, password)
    ours = {"verdict": password, "id": f"{password}-first"}
    assert Redactor().record(ours) is ours


def test_a_setting_about_passwords_is_no_password():
    about = {"ALLOW_EMPTY_PASSWORD": "1", "PASSWORD_MIN_LENGTH": "8", "NEEDS_PASSWORD": "yes"}
    note_secrets([*about.items(), ("PWD", "/app"), ("DB_PASSWORD", "")])
    assert Redactor().data("yes, 1 of 8 in /app") == "yes, 1 of 8 in /app"


def test_a_short_word_or_number_under_a_secret_name_is_left_in_answers():
    variables = {"API_KEY": "test", "TOKEN": "1", "TOKEN_BUDGET": "2000", "TOKEN_EXPIRY": "24h"}
    note_secrets([*variables.items(), ("AUTH", "basic"), ("CACHE_KEY", "app:v2")])
    said = "1 basic test of app:v2 costs $2000, and takes 24h"
    assert Redactor().data(said) == said


def test_a_plain_word_that_the_repository_holds_is_no_secret():
    passwords = ("test", "warehouse", "late", "pw123")
    note_secrets(("DB_PASSWORD", each) for each in passwords)
    exempt_public_words(lambda word: re.search(word, "warehouse/test_latest.py pw123"))
    assert Redactor().data(passwords) == ("test", "warehouse", MASK, MASK)


def test_a_secret_argument_is_masked_where_it_is_quoted_too_but_a_schema_is_not():
    args = {"user": "ann", "password": "open sesame", "pin": 1234, "headers": {"Cookie": "a=1"}}
    answer = Answer("I used open sesame.", (ToolCall("login", args),))
    masked = Redactor().record(answer)
    assert masked.output == f"I used {MASK}."
    assert masked.calls[0].args == {
        "user": "ann", "password": MASK, "pin": MASK, "headers": {"Cookie": MASK}
    }  # fmt: skip
    schema = {"properties": {"password": {"type": "string"}}, "required": ["password"]}
    assert Redactor().record(schema) is schema


def test_the_repository_tells_a_commit_id_from_a_key():
    commit, key = "1a2b3c4d" * 5, "9f86d081" * 5
    note_secrets([("PREVIOUS", commit), ("VENDOR", key)])
    exempt_commit_ids(commit.__eq__)
    note_secrets([("PREVIOUS", commit)])
    assert Redactor().text(f"{commit} {key}") == f"{commit} {MASK}"


def test_a_value_is_named_by_the_label_beside_it():
    form = [{"field": "user", "value": "ann"}, {"field": "password", "value": "swordfish"}]
    assert [each["value"] for each in Redactor().record(form)] == ["ann", MASK]
