import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.masking import BY_SHAPE, OTHERS, measure, presidio
from loop_pipeline.text.masking import Masker, mask
from loop_pipeline.text.sensitive import PLACEHOLDER, find_sensitive

MASKED = {
    "Mail kim.o'neil+a@mail.example.co.jp.": "Mail [EMAIL].",
    "宛先はｋｉｍ＠ｅｘａｍｐｌｅ．ｃｏｍです": "宛先は[EMAIL]です",
    "連絡はkim@example.comまで": "連絡は[EMAIL]まで",
    "090-1234-5678": "[PHONE]",
    "番号は０９０ー１２３４ー５６７８です": "番号は[PHONE]です",
    "03(1234)5678、0120-123-456、09012345678": "[PHONE]、[PHONE]、[PHONE]",
    "（０３）１２３４−５６７８": "[PHONE]",
    "代表は0312345678です": "代表は[PHONE]です",
    "+81 90-1234-5678 or +14155552671": "[PHONE] or [PHONE]",
    "It is (415) 555-2671 or 415.555.2671 x12.": "It is [PHONE] or [PHONE].",
    "Try 415 555 2671 today": "Try [PHONE] today",
    "London: 020 7946 0958": "London: [PHONE]",
    "call 555-0123": "call [PHONE]",
    "415-555-2671,415-555-2672 415-555-2673": "[PHONE],[PHONE] [PHONE]",
    "Tel.03-1234-5678 9:00-17:00": "Tel.[PHONE] 9:00-17:00",
    "4111 1111 1111 1111 123": "[CARD] 123",
    "row,7,4111111111111111,3782-822463-10005": "row,7,[CARD],[CARD]",
    "カードは４２４２　４２４２　４２４２　４２４２です": "カードは[CARD]です",
    "key sk-proj-abcDEF1234567890abcdef_x": "key [SECRET]",
    "キーはsk-abcdefghijklmnopqrstuvwxです": "キーは[SECRET]です",
    "AKIAIOSFODNN7EXAMPLE": "[SECRET]",
    "ghp_" + "a1" * 18: "[SECRET]",
    "Authorization: Bearer abc123.def-456": "Authorization: Bearer [SECRET]",
    "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln": "[SECRET]",
    "export DB_PASSWORD=hunter22": "export DB_PASSWORD=[SECRET]",
    "X-Api-Key: 9f8e7d6c5b4a": "X-Api-Key: [SECRET]",
    "postgres://app:hunter2@db.example.com:5432/x": "postgres://app:[SECRET]@db.example.com:5432/x",
    "-----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY----- ok": "[SECRET] ok",
    "Got {'dob': '1990-04-05', 'plan': 'gold'}": "Got {'dob': '[BIRTH_DATE]', 'plan': 'gold'}",
    '{"住所": "東京都港区1-2-3"}': '{"住所": "[ADDRESS]"}',
    '{"billingAddress": {"city": "Aus': '{"billingAddress": {"city": "[ADDRESS]"',
}
SURVIVORS = [
    "Upgrade to v2.14.3, 10.0.19045.3803 or 120.0.6099.109.",
    "Call the API on ports 8080 8443, or 30000-32767.",
    "Call 192.168.100.200:5432 or 10.20.30.40/24, not fe80::1.",
    "Call on 2024-05-15 at 10:30, on 15.05.2024, or in 1999-2004.",
    "電話は2024年5月15日 10:00-18:00、料金は1,234,567円です。",
    "The phone costs $1299.99, or 1500000 yen.",
    "The call returned error 0x80070005, ORA-12154 and code 40001234.",
    "The call failed with 2147942405.",
    "At 1715731200000 and 1715731200, order 4111111111111112 had id 12345678.",
    "ISBN 978-0-306-40615-7, ISBN 0-306-40615-2, pi 3.14159265358979.",
    "550e8400-e29b-41d4-a716-446655440000 and 00000000-0000-0000-0000-000000000000",
    "Clone git@github.com:org/repo and install react@18.2.0.",
    "The password is required. Use Bearer authentication, with token=$TOKEN and max_tokens=1000000.",
    "The passport expires on 2031-05-04, and the passport fee is 160000 won.",
    "Use sk-learn-compatible-estimators.",
    '{"address": "10.0.0.5:8443", "ip_address": "10.0.0.6", "name": "billing", "is_mobile": true}',
    '{"properties": {"address": {"type": "string", "description": "Where to ship"}}}',
]


@pytest.mark.parametrize(("text", "expected"), MASKED.items())
def test_personal_data_and_secrets_are_masked(text, expected):
    assert mask(text) == expected


ID_NUMBERS = [
    "536-90-4399",
    "6214 9832 0257",
    "360426199101010071",
    "900101-1234568",
    "390.533.447-05",
    "54362315K",
    "RCCMNL83S18D969H",
    "BOXW310820HNERXN09",
    "2 95 10 99 126 111 93",
    "756.9217.0769.85",
    "131052-308T",
    "880320-0016",
    "AB 12 34 56 C",
    "GB82 WEST 1234 5698 7654 32",
    "de89370400440532013000",
    "NO93 8601 1117 947",
]
NAMED_ID_NUMBERS = [
    "My SSN is |536904399|.",
    "マイナンバーは|１２３４５６７８９０１２|です",
    "Mój PESEL to |44051401359|, dziękuję",
    "Meine Steuer-ID lautet |36 574 261 809|.",
    "T.C. kimlik no: |17291716060|",
    "Passport no. |X1234567| expires soon",
    "My ID number is |7503305044089|",
    "SIN: |123-456-782|",
    "National Insurance number |QQ123456C|",
]


@pytest.mark.parametrize("number", ID_NUMBERS)
def test_an_id_number_of_a_telling_shape_is_masked_anywhere(number):
    assert mask(f"Use {number} from now on. 番号{number}です") == "Use [ID_NUMBER] from now on. 番号[ID_NUMBER]です"


@pytest.mark.parametrize("text", NAMED_ID_NUMBERS)
def test_a_plain_id_number_is_masked_after_its_name(text):
    assert mask(text.replace("|", "")) == re.sub(r"\|.*\|", "[ID_NUMBER]", text)


def test_no_order_number_is_taken_for_an_id_number():
    rng = random.Random(0)
    plain = ["#" * length for length in range(6, 17)] + ["###-#######-#######", "ORD-######-####", "W#######"]
    for _ in range(100):
        texts = [f"{words} {shape}." for shape in plain for words in ("It is", "My order ID number is", "user_id:")]
        texts += [
            f"{words}{shape}" for shape in ("###-##-####", "####-####-####") for words in ("Order ", "伝票番号は")
        ]
        text = re.sub("#", lambda _: str(rng.randrange(10)), "\n".join(texts))
        assert [text[start:end] for start, end, kind in find_sensitive(text) if kind == "ID_NUMBER"] == []


@pytest.mark.parametrize("text", SURVIVORS)
def test_technical_values_survive(text):
    assert mask(text) == text


def test_json_keeps_its_shape_and_layout():
    text = (
        '{"a":  {"address": {"zip": 78750, "lines": ["1 Main St"]}}, "n": 4111111111111111, "s": "x\\n090-1234-5678"}'
    )
    assert (
        mask(text)
        == '{"a":  {"address": {"zip": "[ADDRESS]", "lines": ["[ADDRESS]"]}}, "n": "[CARD]", "s": "x\\n[PHONE]"}'
    )


def test_json_within_a_json_string_is_masked():
    masked = mask(json.dumps({"arguments": json.dumps({"dob": "1990-04-05", "note": "ｋｉｍ＠example.com"})}))
    assert json.loads(json.loads(masked)["arguments"]) == {"dob": "[BIRTH_DATE]", "note": "[EMAIL]"}


def test_a_masker_numbers_each_value_the_same_way_throughout():
    masker = Masker()
    assert masker.mask("a@example.com, b@example.com, 090-1234-5678") == "[EMAIL_1], [EMAIL_2], [PHONE_1]"
    assert (
        masker.mask('{"email": "B@example.com", "tel": "０９０１２３４５６７８"}')
        == '{"email": "[EMAIL_2]", "tel": "[PHONE_1]"}'
    )


def test_values_learned_from_a_record_are_masked_in_prose():
    masker = Masker(numbered=False)
    masker.learn('{"first_name": "Mia", "address": {"street": "975 Sunset Drive", "city": "Austin"}}')
    assert masker.mask("Mia of 975 Sunset Drive flies Austin-Miami") == "[NAME] of [ADDRESS] flies Austin-Miami"


PIECES = st.lists(st.sampled_from([*MASKED, *SURVIVORS, '"', "'", "\\", "{", "]", ":", "7"]), max_size=4).map(" ".join)
KEYS = st.sampled_from(["address", "dob", "note", "token", "it's"]) | PIECES
VALUES = st.recursive(
    PIECES | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.dictionaries(KEYS, VALUES, max_size=3), st.booleans())
def test_json_stays_json(value, ascii_only):
    def assert_alike(given, masked):
        """The same nesting and the same members, of which only scalars may hold a placeholder."""
        if isinstance(given, dict):
            given = [list(pair) for pair in given.items()]
        if isinstance(given, list):
            assert isinstance(masked, list)
            for pair in zip(given, masked, strict=True):
                assert_alike(*pair)
        else:
            assert masked == given or PLACEHOLDER.search(masked)

    text = mask(json.dumps(value, ensure_ascii=ascii_only))
    assert_alike(value, json.loads(text, object_pairs_hook=lambda pairs: list(map(list, pairs))))
    assert "4111111111111111" not in text


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(PIECES)
def test_masking_twice_changes_nothing_more(text):
    assert mask(mask(text)) == mask(text)


def test_the_presidio_sentences_meet_the_targets(public_data):
    figures = measure(presidio(public_data), find_sensitive, BY_SHAPE)
    assert (figures["EMAIL_ADDRESS"], figures["CREDIT_CARD"]) == ((27, 27), (66, 66))
    assert (figures["US_SSN"], figures["IBAN_CODE"]) == ((6, 6), (12, 12))
    assert figures["PHONE_NUMBER"][0] >= 0.9 * 64
    assert figures[OTHERS][0] <= 0.02 * figures[OTHERS][1]
