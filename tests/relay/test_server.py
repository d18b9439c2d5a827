"""What the relay's server answers by itself, in place of the provider."""

import json

from goldgate.relay.tape import NOT_RECORDED
from tests.relay.stage import asking


def test_a_refusal_has_the_form_of_a_provider_s_so_that_an_sdk_shows_its_message(stage):
    def act(client):
        return client.send("/chat/completions", asking("Hello")).read().decode()

    error = {"type": "invalid_request_error", "message": f"goldgate: {NOT_RECORDED}"}
    assert json.loads(stage.play(act, offline=True).output) == {"type": "error", "error": error}
