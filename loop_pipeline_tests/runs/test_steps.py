def call(name, arguments, call_id=None):
    return "tool_call", arguments, {"tool_name": name, "metadata": {"tool_call_id": call_id} if call_id else {}}


def result(content, call_id=None):
    return "tool_result", content, {"metadata": {"tool_call_id": call_id} if call_id else {}}


def test_calls_and_earlier_replies_are_steps_and_the_last_reply_is_the_final_answer(bench):
    bench.log(
        "t",
        ("system", "Be brief."),
        ("user_input", "Weather?"),
        ("llm_response", "Where?"),
        ("user_input", "Oslo"),
        ("llm_response", "Let me look."),
        call("find", '{"city": "Oslo"}'),
        result("4 degrees"),
        ("llm_response", "It is 4 degrees."),
        ("user_input", "Thanks"),
    )
    row = bench.trajectory("t")
    assert (row["task_description"], row["final_answer"], row["signals"]) == ("Weather?", "It is 4 degrees.", [])
    assert row["steps"] == [
        {"type": "message", "thought": "", "action": "Where?", "user_reply": "Oslo"},
        {
            "type": "tool_call",
            "thought": "Let me look.",
            "action": 'find({"city": "Oslo"})',
            "observation": "4 degrees",
        },
    ]


def test_results_find_their_calls_when_ids_repeat_or_results_come_out_of_order(bench):
    calls = [call("a", "{}", "x"), call("b", "{}", "y"), result("B", "y"), result("A", "x")]
    bench.log("t", ("user_input", "Go"), *calls, call("c", "{}", "x"), result("C", "x"))
    row = bench.trajectory("t")
    assert [(step["action"], step["observation"], "parallel" in step) for step in row["steps"]] == [
        ("a({})", "A", False),
        ("b({})", "B", True),
        ("c({})", "C", False),
    ]
    assert row["final_answer"] == ""


def test_a_call_reads_as_one_however_its_tool_is_named_or_logged(bench):
    bench.log("t", ("user_input", "Go"), call("Search the web", '{"q": 1}'), call("find", "find(city='Oslo')"))
    assert [step["action"] for step in bench.trajectory("t")["steps"]] == [
        'Search_the_web({"q": 1})',
        "find(city='Oslo')",
    ]


def test_steps_keep_their_numbers_as_a_conversation_grows(bench):
    bench.weather()
    before = bench.trajectory("w")["steps"]
    bench.log("w", ("user_input", "Try again"), ("llm_response", "Cold."))
    after = bench.trajectory("w")
    assert after["steps"][:1] == before
    assert (after["steps"][1]["action"], after["final_answer"]) == ("I cannot tell.", "Cold.")


def test_signs_of_failure_are_listed(bench):
    bench.weather()
    bench.log("w", ("feedback", "negative", {"turn_id": "1", "metadata": {"reward": 0}}))
    assert bench.trajectory("w")["signals"] == ["negative", "tool_error", "reward_0"]


def test_a_trace_of_searches_and_thumbs_alone_is_no_trajectory(bench):
    bench.log("t", ("retrieval", "port", {"turn_id": "1"}), ("feedback", "positive", {"turn_id": "1"}))
    bench.run()
    assert bench.store.value("SELECT count() FROM trajectories") == 0
