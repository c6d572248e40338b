"""What the dataset files say."""

import json

import pytest

FIXED = (0, "action", 'find({"city": "Oslo"})')
PROMPT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Weather in Oslo?"}]
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "find", "description": "", "parameters": PARAMETERS}}]


def finding(arguments, content=""):
    call = {"id": "call00001", "type": "function", "function": {"name": "find", "arguments": arguments}}
    return {"role": "assistant", "content": content, "tool_calls": [call]}


def spoken(messages):
    return [(message["role"], message["content"]) for message in messages]


def test_potatos_three_files_have_a_record_for_each_annotator_who_edited(bench):
    steps = [{"thought": "Look.", "action": "find(city='Olso')"}, "say it is kitten"]
    bench.load({"id": "t7", "task_description": "Weather?", "steps": steps, "final_answer": "No."})
    for annotator in ("a1", "a2"):
        edit = {"step_index": 1, "field": "action", "edited_text": "say it was sitting", "reason": "typo"}
        bench.load({"trace_id": "t7", "annotator": annotator, "edits": [edit]})
    bench.correct("t7", (0, "thought", "Look."), annotator="a3")
    bench.run()

    original = {"task": "Weather?", "steps": steps, "final_answer": "No."}
    corrected = original | {"steps": [steps[0], "say it was sitting"]}
    document = bench.read("trajectory_corrections.json")
    records = document.pop("records")
    assert document == {"n_total": 3, "n_edited": 2, "n_unedited": 1}
    assert records[0] == {
        "trace_id": "t7",
        "annotator": "a1",
        "task": "Weather?",
        "original_trace": original,
        "corrected_trace": corrected,
        "edits": [edit | {"original_text": "say it is kitten", "edit_distance_chars": 5, "edit_distance_words": 2}],
        "n_edits": 1,
        "total_edit_distance": 5,
    }
    assert bench.read("trajectory_sft.jsonl") == [{"prompt": "Weather?", "completion": corrected, "trace_id": "t7"}] * 2
    pair = {"prompt": "Weather?", "chosen": corrected, "rejected": original, "trace_id": "t7"}
    assert bench.read("trajectory_dpo.jsonl") == [pair] * 2
    assert len(bench.examples("trl/dpo")) == 1
    assert bench.skipped() == {"duplicate": 2, "unedited": 1}


def test_a_corrected_call_ends_the_example_so_the_old_result_never_follows_it(bench):
    bench.weather()
    bench.correct("w", FIXED, (None, "final_answer", "It is cold."))
    bench.run()
    common = {"prompt": PROMPT, "tools": TOOLS, "trace_id": "w", "origin": "correction"}
    good, bad = finding({"city": "Oslo"}), finding({"city": "Olso"})
    assert bench.examples("trl/sft") == [common | {"completion": [good]}]
    assert bench.examples("trl/dpo") == [common | {"chosen": [good], "rejected": [bad]}]
    assert bench.skipped() == {"after_changed_call": 1}

    good, bad = finding('{"city":"Oslo"}', None), finding('{"city":"Olso"}', None)
    assert bench.examples("openai/sft") == [{"messages": [*PROMPT, good | {"weight": 1}], "tools": TOOLS}]
    assert bench.examples("openai/dpo") == [
        {"input": {"messages": PROMPT, "tools": TOOLS}, "preferred_output": [good], "non_preferred_output": [bad]}
    ]


def test_edits_go_on_past_a_call_whose_thought_alone_changed(bench):
    bench.weather()
    bench.correct("w", (0, "thought", "Checking."), (None, "final_answer", "Did you mean Oslo?"))
    bench.run()
    assert len(bench.examples("trl/dpo")) == 1
    assert bench.examples("openai/sft")[1]["messages"][2:] == [
        finding('{"city":"Olso"}', "Checking.") | {"weight": 0},
        {"role": "tool", "content": "Error: no such city", "tool_call_id": "call00001"},
        {"role": "assistant", "content": "Did you mean Oslo?", "weight": 1},
    ]


def test_edits_go_on_past_a_changed_call_when_its_true_result_is_supplied(bench):
    bench.scheme(editable_fields=["action", "observation"], edit_final_answer=True)
    bench.weather()
    bench.correct("w", FIXED, (0, "observation", "4 degrees"), (None, "final_answer", "It is cold."))
    bench.run()
    example = bench.examples("trl/sft")[1]
    assert example["prompt"][2] == finding({"city": "Oslo"})
    assert spoken(example["prompt"][3:] + example["completion"]) == [
        ("tool", "4 degrees"),
        ("assistant", "It is cold."),
    ]


def test_a_users_reaction_follows_the_reply_that_they_saw(bench):
    turns = [("user_input", "2+2?"), ("llm_response", "5"), ("user_input", "Wrong"), ("llm_response", "6")]
    bench.log("t", *turns)
    bench.correct("t", (0, "action", "4"), (None, "final_answer", "Sorry, 4"))
    bench.run()
    assert [[text for _, text in spoken(e["prompt"] + e["completion"])] for e in bench.examples("trl/sft")] == [
        ["2+2?", "4"],
        ["2+2?", "5", "Wrong", "Sorry, 4"],
    ]


def test_reused_call_ids_become_distinct_and_parallel_calls_share_a_message(bench):
    same_id = {"metadata": {"tool_call_id": "x"}}
    calls = [("tool_call", "{}", same_id | {"tool_name": name}) for name in ("fs.a", "b", "c")]
    results = [("tool_result", text, same_id) for text in "ABC"]
    bench.log("t", ("user_input", "Go"), *calls[:2], *results[:2], calls[2], results[2], ("llm_response", "No"))
    bench.correct("t", (None, "final_answer", "Yes"))
    bench.run()
    messages = bench.examples("openai/sft")[0]["messages"]
    assert [m["role"] for m in messages] == ["user", "assistant", "tool", "tool", "assistant", "tool", "assistant"]
    names = {call["id"]: call["function"]["name"] for m in messages for call in m.get("tool_calls", [])}
    answers = {names[m["tool_call_id"]]: m["content"] for m in messages if m["role"] == "tool"}
    assert answers == {"fs_a": "A", "b": "B", "c": "C"}


def test_logged_tool_definitions_are_kept_even_where_a_parameter_has_a_personal_name(bench):
    parameters = {"type": "object", "properties": {"phone": {"type": ["string", "null"]}}}
    tools = [{"type": "function", "function": {"name": "find", "description": "Weather", "parameters": parameters}}]
    bench.weather()
    bench.log("w", ("user_input", "Well?", {"metadata": {"tools": tools}}))
    bench.correct("w", FIXED)
    bench.run()
    assert bench.examples("trl/sft")[0]["tools"] == tools


def test_bare_string_steps_give_calls_where_they_parse_and_words_where_they_do_not(bench):
    steps = ["Open the map", "find(city='Olso')"]
    bench.load({"id": "t", "task_description": "Weather?", "steps": steps, "final_answer": "No."})
    bench.correct("t", (1, "action", "find(city='Oslo')"), (None, "final_answer", "Cold."))
    bench.run()
    [pair], [_, answer] = bench.examples("trl/dpo"), bench.examples("trl/sft")
    history = [("user", "Weather?"), ("assistant", "Open the map"), ("user", "Observation: (no result recorded)")]
    assert (spoken(pair["prompt"]), pair["chosen"]) == (history, [finding({"city": "Oslo"})])
    assert answer["prompt"][3] == finding({"city": "Oslo"})
    assert spoken(answer["prompt"][4:] + answer["completion"]) == [
        ("tool", "(no result recorded)"),
        ("assistant", "Cold."),
    ]


def test_a_reply_stays_words_even_if_it_looks_like_a_call(bench):
    bench.log("t", ("user_input", "How do I print?"), ("llm_response", 'show({"a": 1})'))
    bench.correct("t", (None, "final_answer", 'print({"a": 1})'))
    bench.run()
    assert bench.examples("trl/sft")[0]["completion"] == [{"role": "assistant", "content": 'print({"a": 1})'}]


def test_a_call_written_over_a_reply_becomes_a_real_call(bench):
    bench.weather()
    bench.correct("w", (None, "final_answer", "find(city='Oslo')"))
    bench.run()
    [pair] = bench.examples("trl/dpo")
    assert pair["chosen"][0]["tool_calls"][0]["function"] == {"name": "find", "arguments": {"city": "Oslo"}}
    assert spoken(pair["chosen"] + pair["rejected"]) == [("assistant", ""), ("assistant", "I cannot tell.")]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ((None, "final_answer", "I  cannot\ntell. "), "white_space_only"),
        ((0, "action", "find(city='Olso')"), "no_change_in_format"),
        ((0, "action", 'find({"city": "Oslo")'), "broken_call"),
        ((None, "final_answer", ""), "empty_message"),
    ],
)
def test_an_edit_that_teaches_nothing_makes_no_example_and_the_manifest_says_why(bench, edit, reason):
    bench.weather()
    bench.correct("w", edit)
    bench.run()
    assert [bench.examples(name) for name in ("trl/sft", "trl/dpo", "openai/sft", "openai/dpo")] == [[]] * 4
    assert bench.skipped() == {reason: 1}


def test_personal_data_has_one_placeholder_throughout_and_is_in_no_file(bench):
    bench.log(
        "t",
        ("user_input", "Mail kim@example.com, not lee@example.com. Card 4111 1111 1111 1111."),
        ("tool_call", '{"to": "lee@example.com", "body": "Hi\\nkim@example.com"}', {"tool_name": "mail"}),
    )
    edit = {"step_index": 0, "edited_text": "mail(to='kim@example.com')", "reason": "not lee@example.com"}
    bench.load({"trace_id": "t", "annotator": "a1", "edits": [edit]})
    bench.run()
    [pair] = bench.examples("trl/dpo")
    assert pair["prompt"][0]["content"] == "Mail [EMAIL_1], not [EMAIL_2]. Card [CARD_1]."
    arguments = [pair[side][0]["tool_calls"][0]["function"]["arguments"] for side in ("chosen", "rejected")]
    assert arguments == [{"to": "[EMAIL_1]"}, {"to": "[EMAIL_2]", "body": "Hi\n[EMAIL_1]"}]
    everything = "".join(path.read_text() for path in (bench.datasets / "latest").rglob("*.json*"))
    assert "[CARD_1]" in everything
    assert "example.com" not in everything
    assert "4111 1111" not in everything


def test_the_split_keeps_a_task_together_and_in_place_as_data_grows(bench):
    def add(numbers):
        tasks = {f"{n}-{copy}": task for n in numbers for copy, task in enumerate([f"Task {n}", f"task  {n} "])}
        bench.load(*({"id": key, "task_description": task, "steps": []} for key, task in tasks.items()))
        edits = [{"step_index": None, "edited_text": "Done"}]
        bench.load(*({"trace_id": key, "annotator": "a1", "edits": edits} for key in tasks))
        bench.run()
        return {example["trace_id"] for example in bench.read("trl/sft_validation.jsonl")}

    first, second = add(range(100)), add(range(100, 300))
    assert first == {key for key in second if int(key.split("-")[0]) < 100}
    assert {key[:-2] for key in second if key.endswith("-0")} == {key[:-2] for key in second if key.endswith("-1")}
    assert 30 <= len(second) <= 90


@pytest.mark.parametrize("asks_again", [[], [("user_input", "Port?")]])
def test_a_regenerated_answer_pairs_with_the_accepted_one_only_when_opted_in(bench, asks_again):
    first_try = [("user_input", "Port?"), ("llm_response", "80"), ("feedback", "regenerated")]
    bench.log("t", *first_try, *asks_again, ("llm_response", "8443"), ("feedback", "positive"))
    bench.log("unconfirmed", *first_try, ("llm_response", "22"))
    bench.run()
    assert not bench.datasets.exists()

    bench.configure(datasets_sources="corrections,regenerated")
    bench.run()
    [pair] = bench.examples("trl/dpo")
    assert spoken(pair["prompt"] + pair["chosen"] + pair["rejected"]) == [
        ("user", "Port?"),
        ("assistant", "8443"),
        ("assistant", "80"),
    ]
    assert (pair["origin"], bench.examples("trl/sft"), bench.read("trajectory_dpo.jsonl")) == ("regenerated", [], [])

    bench.log("t", ("feedback", "negative"))
    bench.run()
    assert bench.examples("trl/dpo") == []


def test_lineage_leads_from_each_line_back_to_its_correction(bench):
    for trace_id in ("v", "w"):
        bench.weather(trace_id)
        bench.correct(trace_id, (None, "final_answer", f"Answer {trace_id}"), annotator=f"by {trace_id}")
    bench.run()
    row = bench.read("lineage.jsonl")[1]
    name = f"openai/dpo_{row['split']}.jsonl"
    [line] = row["lines"][name]
    assert (row["trace_id"], row["annotator"]) == ("w", "by w")
    assert "Answer w" in json.dumps(bench.read(name)[line - 1])


def test_potatos_files_call_the_final_answer_what_the_scheme_calls_it(bench):
    bench.scheme(edit_final_answer=True, final_answer_key="reply")
    bench.load({"id": "t", "task_description": "2+2?", "steps": [], "reply": "5"})
    bench.correct("t", (None, "reply", "4"))
    bench.run()
    [record] = bench.read("trajectory_corrections.json")["records"]
    assert record["corrected_trace"] == {"task": "2+2?", "steps": [], "reply": "4"}
    assert (record["original_trace"]["reply"], record["edits"][0]["field"]) == ("5", "reply")
    assert bench.load({"records": [record]}, format="potato-corrections").duplicates == 1
