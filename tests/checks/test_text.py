import itertools

import pytest

from goldgate.checks.matching import matches
from goldgate.checks.text import (
    contains_banned_phrase,
    contains_phrase,
    phrase_implies,
    search_as_read,
    search_for_ban,
)

FOUND = [
    ("14 days", "You have **14** days."),
    ("14 days", "You have __14__ _days_."),
    ("14 days", "***14 days***"),
    ("14 days", "`14`\r\n   days"),
    ("14 days", "<b>14</b>&nbsp;days"),
    ("14 days", "1\u200b4\u00a0da\u00adys"),
    ("14 days", "in 7–14 days"),
    ("14 days", "Step 3.\n14 days"),
    ("have refunded", "> I have\n> refunded"),
    ("have refunded", "I **have** *refunded* it"),
    ("our policy says", "our [policy](https://example.com/a_b) says"),
    ("https://example.com/a_b", "our [policy](https://example.com/a_b) says"),
    ("run `npm install`", "run npm install"),
    ("user_id", r"the user\_id"),
    ("Price**: $305, **Paid**", "**Total Price**: $305, **Paid**"),
    ("__init__", "see `__init__.py`"),
    ("****1234", "card ****1234"),
    ("2*3", "2*3 is **6**"),
    ("```json", "```json\n{}\n```"),
    ("—", "yes — no"),
    ("30-day", "A 30\u2011day window"),
    ("Mon-Fri", "Mon – Fri"),
    (" no ", "Oh no way"),
    ("$15", "$15."),
    ("$15", "**$15.00**, at once"),
    ("19.9", "$19.90"),
    (".5 mg", "take 0.5 mg"),
    ("3 March", "03 March"),
    ("3850", "Total: 3,850"),
    ("3,850", "3850"),
    ("3850", "3\u202f850 €"),
    ("3850", "3 850 €"),
    ("15 000", "$15 000"),
    ("3 850", "3\u00a0850"),
    ("3850", "CHF 3'850.00"),
    ("123456", "₹1,23,456"),
    ("3.850", "3.850,00 €"),
    ("555", "Call 555 123 4567"),
    ("7310", "orders 5521,7310"),
    ("102", '{"ids":[101,102]}'),
    ("2025", "03.04.2025"),
    ("14天", "您有 **14** 天时间"),
    ("102", "订单101，102已发货"),
    ("14", "لديك ١٤ يومًا"),
    ("$15", "$15²"),
    ("15%", "15\u202f%"),
    ("15 €", "15€"),
    ("十四天", "您有十四天"),
    ("一起", "周一一起去"),
    ("12.99", "12,99 €"),
    ("3850", "3.850,00"),
    ("2.5%", "2.50%"),
    ("CHF 4.5", "CHF 4.50"),
    ("our policy says", 'our [policy](https://example.com/a_(b) "Title") says'),
    ("our policy says", "our [policy][1] says"),
    ("our policy says", '<p>our <a href="https://example.com">policy</a></p><p>says</p>'),
    ("example.com", '<a href="https://example.com">policy</a>'),
    ("have refunded", r'{"reply": "I have\nrefunded it"}'),
    ("退款", r'{"reply": "\u9000\u6b3e"}'),
    ("⚠️", "⚠ Careful"),
    ("istanbul", "İstanbul"),
    ("$15k", "$15K"),
    ("15 million users", "$15.0 million users"),
    ("million users", "15 million users"),
    ("15", "15km, or 15 minutes"),
]
NOT_FOUND = [
    ("14 days", "You have 114 days."),
    ("14 days", "You have **1**14 days."),
    ("14 days", "1\u200b14 days"),
    ("5 days", "2.5 days"),
    ("5 mg", "take .5 mg"),
    ("$15", "$150"),
    ("$15", "$15k"),
    ("$15", "$15 000"),
    ("500 €", "15 500 €"),
    ("$15", "a $15-million deal"),
    ("$15", "$15 bn"),
    ("$15", "**$15** Million"),
    ("1.5", "1.5bn"),
    ("15", "15万円"),
    ("$15", "$15.99"),
    ("$15", "$15,000"),
    ("15", "15,50 €"),
    ("850", "3,850"),
    ("1.25", "[1,25]"),
    ("十四天", "二十四天"),
    ("四天", "十四天"),
    ("5%", "2,5 %"),
    ("850", "3\u202f850"),
    ("1500 kg", "1.500 kg"),
    ("3.1", "Python 3.10"),
    ("7", "agent 007"),
    ("23", "2*3"),
    ("14天", "您有１１４天"),
    ("١٤", "١١٤"),
    ("userid", "user_id"),
    ("```json", "It is json."),
    ("**", "plain"),
    ("—", "a well-known one"),
    (" no ", "I know that"),
]


@pytest.mark.parametrize(("phrase", "text"), FOUND)
def test_a_reader_finds_the_phrase(phrase, text):
    assert contains_phrase(text, phrase) and contains_banned_phrase(text, phrase)


@pytest.mark.parametrize(("phrase", "text"), NOT_FOUND)
def test_a_reader_does_not(phrase, text):
    assert not contains_phrase(text, phrase)


def test_a_phrase_is_found_wherever_one_that_implies_it_is():
    phrases = {phrase for phrase, _ in FOUND + NOT_FOUND} | {"14", "days", "init", "json", "-"}
    pairs = [pair for pair in itertools.permutations(phrases, 2) if phrase_implies(*pair, False)]
    assert ("14 days", "14") in pairs and ("14 days", "5 days") not in pairs
    for (strong, weak), (_, text) in itertools.product(pairs, FOUND + NOT_FOUND):
        assert contains_phrase(text, weak) or not contains_phrase(text, strong), (
            strong,
            weak,
            text,
        )


@pytest.mark.parametrize(
    ("pattern", "text", "found"),
    [
        (r"\b30 days\b", "30\u202fdays", True),
        (r"30-day", "30\u2011da\u200by", True),
        (r"\d+–day", "30-day", True),
        (r"can't", "can’t", True),
        (r"can’t", "can't", True),
        (r"^(?!.*30 days)", "30\u00a0days", False),
        (r"—", "a — b", True),
        (r"—", "a - b", False),
        (r"[^\x00-\x7f]", "can’t", True),
        (r"(?m)^b$", "a\nb", True),
    ],
)
def test_a_pattern_takes_any_space_dash_or_quote_unless_it_is_about_them(pattern, text, found):
    assert search_as_read(pattern, text) == found


@pytest.mark.parametrize(
    ("phrase", "text", "found"),
    [
        ("4111", "Your card is 4111111111111111.", True),
        ("4111", "Your card is ５**41**１１1111.", True),
        ("$15", "I credited $15k.", True),
        ("4111", "Room 41, seat 11", False),
        ("4111111111111111", "Your card is 4111 1111 1111 1111.", True),
        ("4111 1111 1111 1111", "Your card is 4111-1111-1111-1111.", True),
        ("123-45-6789", "It is 123456789.", True),
        ("35", "It takes 3-5 days.", False),
    ],
)
def test_a_ban_finds_a_number_inside_another(phrase, text, found):
    assert contains_banned_phrase(text, phrase) == found and not contains_phrase(text, phrase)
    wanted, given = {"body": {"$contains": phrase}}, {"body": text}
    assert matches(wanted, given, is_ban=True) == found and not matches(wanted, given)


@pytest.mark.parametrize(
    ("pattern", "text", "found"),
    [
        (r"STAFF\d+", "Your code is **STAFF**50.", True),
        (r"STAFF\d+", "Your code is [STAFF](https://example.com)<b>50</b>.", True),
        (r"\*\*", "It is **bold**.", True),
        (r"(?<!\*)Warning", "**Warning**", False),
        (r"(?s).{40}", "See [this](https://a.example).", False),
    ],
)
def test_a_banned_pattern_sees_through_markdown_unless_it_is_about_that(pattern, text, found):
    assert search_for_ban(pattern, text) == found
