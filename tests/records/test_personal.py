import json

import pytest

from goldgate.records.personal import personal_data


def test_personal_data_is_found_beside_a_json_escape():
    text = json.dumps("Mine:\n4111 1111 1111 1111\n415-555-0132\tann@example.com")
    found = {text[start:end] for start, end, _ in personal_data(text)}
    assert found == {"4111 1111 1111 1111", "415-555-0132", "ann@example.com"}


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("４１１１ １１１１ １１１１ １１１１", ["card"]),
        ("4111 1111 1111 1112", []),
        ("DZ580002100001113000000570", ["iban"]),  # of a country that is not in the IBAN registry
        ("DZ590002100001113000000570", []),
    ],
)
def test_a_checksum_is_enough_in_any_script_and_country(text, kinds):
    assert [each.kind for each in personal_data(text)] == kinds
