"""Personal data goes; the numbers that a case is about stay."""

import pytest

from goldgate.imports.scrub import Scrubber
from goldgate.records.errors import UsageError
from goldgate.records.secrets import note_secrets


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("Write to first.last+shop@mail.example.co.uk.", "Write to [email-1]."),
        ("<jörg@bücher.example>", "<[email-1]>"),
        ("我的邮箱是li@example.com谢谢", "我的邮箱是[email-1]谢谢"),
        ("/reset?user=a%40example.com&x=1", "/reset?user=[email-1]&x=1"),
        ("+1 (415) 555-0132, thanks", "[phone-1], thanks"),
        ("+49 (0)30 1234567 2027-01-05", "[phone-1] 2027-01-05"),
        ("+447700900123", "[phone-1]"),
        ("(415) 555-0132 or 212.555.0199.", "[phone-1] or [phone-2]."),
        ("1-800-555-0199", "[phone-1]"),
        ("I'm on 020 7946 0958", "I'm on [phone-1]"),
        ("06.39.98.12.34 oder 030/1234567", "[phone-1] oder [phone-2]"),
        ("Call me at 4155550132 about order 7310", "Call me at [phone-1] about order 7310"),
        ("phone:4155550132", "phone:[phone-1]"),
        ("电话13800138000", "电话[phone-1]"),
        ("4111 1111 1111 1111 12/27", "[card-1] 12/27"),
        ("4111 1111 1111 1111 123", "[card-1] 123"),
        ("In 2026 4111-1111-1111-1111 was charged", "In 2026 [card-1] was charged"),
        ("3782 822463 10005 and 5555555555554444.", "[card-1] and [card-2]."),
        ("my card is 4111 1111 1111 1112", "my card is [card-1]"),
        ("DE89 3704 0044 0532 0130 00", "[iban-1]"),
        ("pay BE68 5390 0754 7034 from now on", "pay [iban-1] from now on"),
        ("gb82west12345698765432.", "[iban-1]."),
        ("IBAN: DE00 3704 0044 0532 0130 00", "IBAN: [iban-1]"),
        ("key sk-ant-" + "a1" * 12, "key [key-1]"),
        ("Bearer " + "x9" * 12, "Bearer [key-1]"),
    ],
)
def test_personal_data_is_replaced(text, scrubbed):
    assert Scrubber().scrub(text) == scrubbed


@pytest.mark.parametrize(
    "text",
    [
        "Order 7310 is nine days late, and so is 4155550132.",
        "Order 112-3456789-1234567 and ORD-415-555-0132 and #0012345678",
        "order number 4111111111111111",
        "Order 415-555-0132",
        "Tracking 1Z999AA10123456784, parcel 9400111899223344556677",
        "2027-01-05, 05.01.2027 10:30, 01-05-2027 1030, 05/01/27 09 15",
        "2027-01-05T09:30:00.123456+01:00 and 1799141400000",
        "Call me on 2027-01-05 or 05.01.2027",
        "Is the phone in order 73104455 covered?",
        "$1,234,567.89, 0.123456789 and +15%",
        "version 10.2.3 of left-pad@1.2.3 at 192.168.100.200",
        "550e8400-e29b-41d4-a716-446655440000 and ab12cd34ef56ab12cd34ef56ab12cd34",
    ],
)
def test_references_dates_and_amounts_stay(text):
    assert Scrubber().scrub(text) == text


def test_one_value_gets_one_placeholder_however_and_wherever_it_is_written():
    record = {
        "args": {"to": "4155550132", "number": 4111111111111111, "a@example.com": 7310},
        "input": "A@Example.com, b@example.com, +1 415 555 0132, 4111 1111 1111 1111",
    }
    assert Scrubber().scrub(record) == {
        "args": {"to": "[phone-1]", "number": "[card-1]", "[email-1]": 7310},
        "input": "[email-1], [email-2], [phone-1], [card-1]",
    }


def test_the_name_of_a_field_says_what_it_holds():
    record = {"phone_number": 4155550132, "order_id": "4111111111111111", "password": "hunter2"}
    assert Scrubber().scrub(record) == record | {"phone_number": "[phone-1]", "password": "[key-1]"}


def test_the_users_patterns_and_secret_variables_go_too():
    note_secrets([("SHOP_TOKEN", "open-sesame")])
    scrubbed = Scrubber([r"C-\d+", "x*", "email"]).scrub("C-1 C-22 C-1 open-sesame a@b.org")
    assert scrubbed == "[private-1] [private-2] [private-1] [redacted] [email-1]"


def test_a_bad_pattern_is_named():
    with pytest.raises(UsageError, match=r"'\(a' is not a regular expression"):
        Scrubber(["(a"])
