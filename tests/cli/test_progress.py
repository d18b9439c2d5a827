from goldgate.cli import output
from tests.toy import SETTINGS


def test_progress_says_when_setup_is_running(toy, monkeypatch):
    labels = []
    monkeypatch.setattr(output._Meter, "update", lambda self, label, *_: labels.append(label))
    toy.start({"goldgate.toml": SETTINGS.replace(" }", ', setup = "true" }')})
    assert "running setup" in labels and labels[-1] == "trials"
