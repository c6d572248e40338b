import pytest

from loop_pipeline.annotation.call_checks import call_faults
from loop_pipeline.runs.corrections import Edit
from loop_pipeline.runs.trajectory import Trajectory

STEPS = [{"action": 'get_weather({"city": "Olso"})'}, {"type": "message", "action": "Which city?"}, "click('Save')"]
CALL, REPLY, OWN_SYNTAX = range(3)
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer"}, "unit": {"enum": ["C", "F"]}},
    "required": ["city"],
}


def faults(text, step=CALL, schema=None):
    tools = [{"name": "get_weather", "input_schema": schema}] if schema else []
    trajectory = Trajectory(id="t", source="file", task_description="Weather?", steps=STEPS, tools=tools)
    field = "final_answer" if step is None else "action"
    edit = Edit(step_index=step, field=field, original_text=trajectory.action(step), edited_text=text)
    return " ".join(call_faults(trajectory, edit))


@pytest.mark.parametrize("step", [CALL, REPLY, None])
@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('get_weather（{"city": "東京（本社）、西"}）', "replace （ ） with plain ASCII"),
        ('get_weather({"city"："東京"})', "replace ： with plain ASCII"),
        ("get_weather({“city”: “Oslo”})", "replace “ ” with plain ASCII"),
        ("ｇｅｔ＿ｗｅａｔｈｅｒ（ｃｉｔｙ＝'東京'）", "with plain ASCII"),
        ('get_weather({"city": "Oslo"}', "closing parenthesis"),
        ('get_weather({"city": "Oslo")', "not valid JSON"),
        ('get_weather("city": "Oslo"})', "neither a JSON object"),
        ("get_weather(city=Oslo)", "quoted text"),
        ('get_weather{"city": "Oslo"})', "write it as"),
        ('get_weather"city": "Oslo"})', "write it as"),
        ('get_weather ({"city": "Oslo"})', "write it as"),
        ('get_time({"city": "Oslo"}', "closing parenthesis"),
    ],
)
def test_a_call_that_does_not_parse_is_told_why(step, text, named):
    assert named in faults(text, step)


@pytest.mark.parametrize("text", ['({"city": "Oslo"})', '`get_weather({"city": "Oslo"})`', "Now get_weather(city='a')"])
def test_over_a_call_even_part_of_one_is_not_taken_for_words(text):
    assert "write it as" in faults(text)


@pytest.mark.parametrize(
    ("step", "text"),
    [
        (CALL, "Which city (or town) do you mean?"),
        (CALL, "東京（とうきょう）のことですか？"),
        (CALL, "get_weather(city='東京（本社）')"),
        (REPLY, "Dear {name}, it is cold."),
        (REPLY, '設定は{"unit": "C"}です。'),
        (REPLY, "Call get_weather(city=...) to see."),
        (OWN_SYNTAX, "click('Cancel')"),
    ],
)
def test_words_and_a_files_own_syntax_are_no_fault(step, text):
    assert faults(text, step, SCHEMA) == ""


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("get_weather(days=2)", "'city' is a required property"),
        ("get_weather(city='Oslo', days='2')", "days: '2' is not of type 'integer'"),
        ("get_weather(city='Oslo', unit='K')", "unit: 'K' is not one of ['C', 'F']"),
        ("get_weather(city='Oslo', day=2)", "no argument 'day'. Did you mean 'days'?"),
        ('get_wether({"city": "Oslo"})', "no tool 'get_wether'. Did you mean 'get_weather'?"),
    ],
)
def test_a_call_is_held_to_the_logged_definition_if_there_is_one(text, named):
    assert named in faults(text, CALL, SCHEMA)
    assert named in faults(text, None, SCHEMA)
    assert faults(text) == ""


@pytest.mark.parametrize("schema", [{"type": "dict"}, {"$ref": "#/$defs/missing"}, "text"])
def test_a_definition_that_is_no_schema_is_named(schema):
    assert "not checked" in faults("get_weather(city='Oslo')", CALL, schema)
