"""`GOLDGATE_INSTANCE`: one name for each copy of the agent that is set up."""

import re

import pytest

from tests.gate.shop import TOLERANT, settings
from tests.toy import APP, SETTINGS, having, prompt

OWN_DATABASE = """, setup = 'touch "$WORLD/$DB"', env.DB = "shop_${GOLDGATE_INSTANCE}" }"""
NEEDS_IT = '\nopen(Path(os.environ["WORLD"], "shop_" + os.environ["GOLDGATE_INSTANCE"]))\n'


@pytest.mark.slow
def test_each_side_has_a_name_of_its_own_which_is_no_change(toy, monkeypatch):
    monkeypatch.setenv("GOLDGATE_INSTANCE", "outer")
    files = {"goldgate.toml": SETTINGS.replace(" }", OWN_DATABASE), "app.py": APP + NEEDS_IT}
    toy.start(files)
    monkeypatch.delenv("GOLDGATE_INSTANCE")
    assert (toy.check({"README.md": "A shop."})["verdict"], toy.calls()) == ("pass", [])
    assert having(toy.check({"prompt.md": prompt(topic1="wrong")}), "regressed") == ["topic1"]
    names = [file.name for file in toy.world.glob("shop_*")]
    assert len(names) >= 3  # the baseline, head and the base
    assert all(re.fullmatch("shop_[a-z][a-z0-9]{15}", name) for name in names)


@pytest.mark.slow
def test_a_request_that_holds_the_name_is_replayed(shop):
    body = 'question += " in " + os.environ["DB"]\n' + TOLERANT
    more = {"goldgate.toml": settings('agent.env.DB = "shop_${GOLDGATE_INSTANCE}"')}
    shop.start(body, cases=8, more=more)
    assert shop.check(body)["verdict"] == "pass"
    assert len(shop.model.asked()) < 8
