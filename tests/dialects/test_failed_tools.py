"""Which tool calls count as failed."""

import msgspec

from goldgate.records.answers import ToolCall


def test_a_call_that_did_not_fail_is_written_as_stored_data_and_digests_have_it():
    assert msgspec.json.encode(ToolCall("pay")) == b'{"name":"pay","args":{}}'
    assert msgspec.json.decode(b'{"name":"pay","args":{}}', type=ToolCall).failed is False
