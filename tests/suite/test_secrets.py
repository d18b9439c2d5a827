"""Credentials stay out of text, and out of the fingerprint."""

import pytest

from goldgate.agents.kinds.http_agent import HttpAgent
from goldgate.config.environment import Environment
from goldgate.records.secrets import MASK, Redactor


@pytest.mark.parametrize("key", ["sk-ant-api03-" + "a" * 20, "ghp_" + "b" * 36, "AKIA" + "C" * 16])
def test_a_string_shaped_like_a_key_is_masked(key):
    assert Redactor().text(f"use {key}.") == f"use {MASK}."


def test_a_secret_variables_value_is_masked_and_ordinary_text_is_not(monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "correct horse")
    monkeypatch.setenv("MAX_TOKENS", "10000000")
    text = "correct horse, 10000000, task-force-report, postgres://app:hunter2@db/shop"
    assert (
        Redactor().text(text) == f"{MASK}, 10000000, task-force-report, postgres://{MASK}@db/shop"
    )


def test_an_agents_identity_follows_its_model_but_not_its_address_or_key(monkeypatch):
    agent = HttpAgent(url="${ADDRESS}", headers={"Authorization": "${KEY}", "X-Model": "${MODEL}"})

    def identity(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return agent.identity(Environment.read())

    first = identity(ADDRESS="http://one", KEY="first", MODEL="small")
    assert identity(ADDRESS="http://two", KEY="second") == first
    assert identity(MODEL="large") != first
