import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loop_pipeline.text.terms import identifiers, terms


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The bookings were cancelled", ["book", "cancel"]),
        ("Ｗｉｆｉ ROUTER’S", ["wifi", "router"]),
        ("get_user_details()", ["get_user_details", "get", "user", "detail"]),
        ("in v2.3.1.", ["v2.3.1", "v2", "3", "1"]),
        ("C++ or C#", ["c++", "c", "c#", "c"]),
        ("ｶﾒﾗ", ["カメ", "メラ"]),
        ("東京ですか", ["東", "東京", "京"]),
        ("VPN接続", ["vpn", "接", "接続", "続"]),
        ("हिन्दी", ["हिन्दी"]),
        ("🎉 {} \\ ''", []),
    ],
)
def test_text_gives_its_terms(text, expected):
    assert terms(text) == expected


def test_codes_versions_and_names_from_source_code_are_identifiers():
    text = "ECONNREFUSED from get_user in v2.3.1 or 2.4.0 for order 20481177, flight HAT069"
    assert identifiers(text) == {"econnrefus", "get_user", "v2.3.1", "2.4.0", "20481177", "hat069"}


@pytest.mark.parametrize("text", ["the 3rd e-mail at 10:30am, e.g. 1.5 USD in 2024", "CANCEL MY FLIGHT TICKET NOW"])
def test_ordinary_words_and_numbers_are_not_identifiers(text):
    assert identifiers(text) == set()


@settings(derandomize=True, database=None, deadline=None)
@given(st.text())
def test_any_text_gives_storable_terms_that_include_its_identifiers(text):
    assert all(0 < len(term) <= 64 for term in terms(text))
    assert identifiers(text) <= set(terms(text))
