import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loop_pipeline.runs.call_text import Call, parse_call

VALUES = st.recursive(st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.text(), st.lists, max_leaves=5)


@pytest.mark.parametrize(
    "action",
    [
        'find({"city": "Oslo", "exact": true})',
        "find(city='Oslo', exact=True)",
        ' find(\n  city="Oslo",\n  exact=true,\n) ',
        "find({'city': 'Oslo', 'exact': True})",
        '{"tool": "find", "args": {"city": "Oslo", "exact": true}}',
    ],
)
def test_each_spelling_of_a_call_parses_alike(action):
    assert parse_call(action) == Call("find", {"city": "Oslo", "exact": True})


@pytest.mark.parametrize("action", ["", "Open the page", "click('Save')", "f(a=1) or g(b=2)", "f(a={1})", "f(a=g())"])
def test_other_text_is_not_a_call(action):
    assert parse_call(action) is None


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.dictionaries(st.text(), VALUES, max_size=3))
def test_any_logged_arguments_come_back_unchanged(arguments):
    assert parse_call(f"tool.name({json.dumps(arguments)})") == Call("tool.name", arguments)
