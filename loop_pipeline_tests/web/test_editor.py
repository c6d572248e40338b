"""The editor, in a real Chromium against a real server."""

import json
import random
from functools import cache

import httpx
import pytest
from playwright.sync_api import expect
from rapidfuzz.distance import Levenshtein

from loop_pipeline import Loop
from loop_pipeline.annotation.stages import trajectory_stages
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline_tests.datasets.test_sources import told
from loop_pipeline_tests.models.test_judge import cancelling, judge, labelled
from loop_pipeline_tests.outcomes.runs import conversation, read_runs

expect.set_options(timeout=20_000)


@pytest.fixture
def visit(bench, browser, serve):
    """Opens a page as an annotator with a browser profile of their own. The server starts on first use."""
    contexts, errors = [], []
    url = cache(lambda: serve(editor_scheme=bench.settings.editor_scheme))

    def watch(page):
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))

    def open_page(path="/trace?id=w", name="a1"):
        contexts.append(browser.new_context(viewport={"width": 1280, "height": 900}))
        contexts[-1].on("page", watch)
        page = contexts[-1].new_page()
        page.goto(f"{url()}/editor{path}")
        page.get_by_label("Your name").fill(name)
        page.keyboard.press("Enter")
        expect(page.locator("#page")).to_be_visible()
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


def another_window(page):
    """Of the same browser, with which it shares its drafts."""
    other = page.context.new_page()
    other.goto(page.url)
    return other


def status(page):
    return expect(page.get_by_role("status"))


def box(page, label="Final answer"):
    return page.get_by_role("textbox", name=label, exact=True)


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def save(page, button="Save"):
    click(page, button)
    status(page).to_have_text("Saved")


def test_a_failed_tau_bench_run_is_corrected_from_the_queue_and_reaches_the_trainer_files(
    bench, visit, public_data, tmp_path
):
    runs = json.loads((public_data / "tau-bench" / "gpt-4o-airline.json").read_text())
    failed, passed = (next(run for run in runs if run["reward"] == reward) for reward in (0, 1))
    (tmp_path / "runs.json").write_text(json.dumps([passed, failed]))
    ingest_file(bench.store, bench.settings, tmp_path / "runs.json")
    bench.run()

    page = visit("")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("#signals")).to_contain_text("Low reward")
    card = page.get_by_role("region").filter(has_text="search_direct_flight").first
    action = card.locator(".code textarea").first
    action.fill(action.input_value().replace("JFK", "LGA"))
    expect(card.locator("del")).to_have_text(["JFK"])
    expect(card.locator("ins")).to_have_text(["LGA"])
    card.get_by_role("button", name="Wrong").click()
    card.get_by_role("combobox").select_option("wrong arguments")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".task")).to_contain_text(passed["traj"][1]["content"])
    page.keyboard.press("q")
    expect(page.locator("#done")).to_have_text("1 of 2 done")

    assert bench.run()["new_versions"] == 1
    [pair], [lineage] = bench.examples("trl/dpo"), bench.read("lineage.jsonl")
    origins = [pair[side][0]["tool_calls"][0]["function"]["arguments"]["origin"] for side in ("chosen", "rejected")]
    assert origins == ["LGA", "JFK"]
    assert [m["role"] for m in pair["prompt"]] == [m["role"] for m in failed["traj"][: len(pair["prompt"])]]
    assert [(label["verdict"], label["category"]) for label in lineage["labels"]] == [("wrong", "wrong arguments")]


def compose(page, text):
    """Leaves `text` in the focused box as an input method does before it is confirmed. `insert_text` confirms."""
    place = {"text": text, "selectionStart": len(text), "selectionEnd": len(text)}
    page.context.new_cdp_session(page).send("Input.imeSetComposition", place)


def test_the_queue_puts_failures_first_keeps_its_page_and_searches_finished_traces(bench, visit):
    bench.load(*({"id": f"t{n:02}", "task_description": "Hello", "steps": []} for n in range(50)))
    bench.log("disliked", ("user_input", "東京の天気は？"), ("llm_response", "不明"), ("feedback", "negative"))
    bench.weather()
    run_stage(bench.store, bench.stages()[0])
    page = visit("")
    ids = page.locator("#rows small")
    assert ids.all_inner_texts()[:3] == ["disliked", "w", "t00"]
    click(page, "Next page")
    expect(ids).to_have_text(["t48", "t49"])
    page.get_by_role("link", name="Hello").last.click()
    expect(box(page)).to_be_visible()
    page.keyboard.press("q")
    expect(ids).to_have_text(["t48", "t49"])
    expect(page.get_by_role("link", name="Hello").last).to_be_focused()

    bench.correct("disliked")
    searches = []
    page.on("request", lambda request: searches.append(request.url))
    page.keyboard.press("/")
    compose(page, "てんき")
    page.wait_for_timeout(300)
    assert not searches
    page.keyboard.insert_text("天気 東京")
    expect(ids).to_have_text(["disliked"])
    page.get_by_label("Search").fill("")
    page.get_by_label("Signal").select_option("tool_error")
    expect(ids).to_have_text(["w"])
    ids.click(force=True)
    click(page, "Save and next")
    expect(page.locator("#empty")).to_have_text("All done.")


def test_japanese_is_composed_undisturbed_and_then_compared_word_by_word(bench, visit):
    bench.log("w", ("user_input", "天気は？"), ("llm_response", "明日の東京は晴れです。\r\n以上"))
    page = visit()
    expect(page.locator("#totals")).to_have_text("0 fields edited · 0 words · 0 characters")
    box(page).fill("今日の大阪は晴れです。\n以上")
    expect(page.locator("del")).to_have_text(["明日", "東京"])
    expect(page.locator("#totals")).to_have_text("1 field edited · 2 words · 3 characters")

    compose(page, "よてい")
    for key in ("Escape", "Control+Enter"):  # these belong to the input method now
        page.keyboard.press(key)
    expect(box(page)).to_be_focused()
    status(page).to_contain_text("Not saved yet")
    page.keyboard.insert_text("予定🌞")
    expect(page.locator("ins")).to_have_text(["今日", "大阪", "予定🌞"])
    assert bench.store.value("SELECT count() FROM correction_log") == 0

    click(page, "Reset Final answer")
    expect(box(page)).to_have_value("明日の東京は晴れです。\n以上")
    expect(page.locator(".badge.edited")).to_be_hidden()

    # The page must go on while the comparison hangs, as that of a long rewrite does.
    page.route("**/diff.js", lambda route: route.fulfill(content_type="text/javascript", body="onmessage = () => {}"))
    page.reload()
    box(page).press_sequentially("abc", delay=120)
    save(page)
    expect(page.locator("ins")).to_have_count(0)


def test_the_browsers_diff_rebuilds_both_texts_and_its_distances_are_levenshteins(visit):
    chance = random.Random(0)

    def text(length):
        return "".join(chance.choices(["a", "b", "cd", " ", " ", " 東京 ", "🌧", "(", "\n"], k=chance.randrange(length)))

    pairs = [(text(length), text(length)) for length in [8] * 150 + [200] * 50 + [4000]]
    script = """async (pairs) => {
        const [worker, results] = [new Worker("/static/editor/diff.js", { type: "module" }), []];
        for (const pair of pairs) {
            worker.postMessage(pair);
            const { data } = await new Promise((resolve) => (worker.onmessage = resolve));
            const side = (kind) => data.runs.map((run) => run.same + run[kind]).join("");
            results.push([side("del"), side("ins"), data.size]);
        }
        return results;
    }"""
    distance = Levenshtein.distance
    expected = [[a, b, {"chars": distance(a, b), "words": distance(a.split(), b.split())}] for a, b in pairs]
    assert visit("").evaluate(script, pairs) == expected


def test_calls_are_checked_as_they_are_typed_and_each_edit_says_what_it_becomes(bench, visit):
    tools = [{"name": "find", "input_schema": {"type": "object", "properties": {"city": {"type": "string"}}}}]
    bench.weather()
    bench.log("w", ("feedback", "negative", {"metadata": {"tools": tools}}))
    page = visit()
    call, fault, uses = box(page, "Step 0 action"), page.get_by_role("alert"), page.locator(".use:visible")
    call.fill('find（{"city": "東京"}）')
    expect(fault).to_have_text("This call does not parse: replace （ ） with plain ASCII.")
    expect(uses).to_contain_text("Reaches no trainer's file")
    click(page, "Save")
    status(page).to_have_text("Not saved. Step 0 action has a fault.")
    save(page, "Save anyway")
    call.fill("find(city=7)")
    expect(fault).to_have_text("city: 7 is not of type 'string'.")

    call.fill("find(city='Oslo')")
    box(page).fill("x" * 200_001)
    click(page, "Save")
    status(page).to_contain_text("the final answer has 200,001 characters, and the limit is 200,000")
    box(page).fill("It is 4 degrees.")
    expect(uses).to_contain_text(["a supervised example and a preference pair", "follows a changed call"])
    box(page, "Step 0 observation").fill("4 °C")
    expect(uses).to_contain_text(["a preference pair", "a supervised example (", "a supervised example ("])
    save(page)
    bench.run()
    last = bench.examples("trl/sft")[-1]
    assert [message["content"] for message in last["prompt"][-1:] + last["completion"]] == ["4 °C", "It is 4 degrees."]


def test_keys_move_the_focus_and_open_a_long_result(bench, visit):
    steps = [{"action": "a()", "observation": "line\n" * 40}, {"action": "b()", "output": "Error: no"}]
    bench.load({"id": "w", "task_description": "Go", "steps": steps})
    page = visit()
    for key, name in [("x", "Step 1"), ("j", "Final answer"), ("k", "Step 1"), ("k", "Step 0")]:
        page.keyboard.press(key)
        expect(page.get_by_role("region", name=name)).to_be_focused()
    is_cut = "(node) => node.scrollHeight > node.clientHeight"
    assert page.locator(".result").first.evaluate(is_cut)
    page.keyboard.press("o")
    assert not page.locator(".result").first.evaluate(is_cut)


def test_a_failed_save_loses_no_typing_and_one_whose_answer_was_lost_is_no_conflict(bench, visit):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    bench.weather()
    page = visit()
    page.route("**/api/saved", lambda route: route.abort())
    for failure, answer in [(lambda route: route.abort(), "It is cold."), (lose_the_answer, "It is wet.")]:
        box(page).fill(answer)
        page.route("**/api/corrections", failure, times=1)
        click(page, "Save and next")
        status(page).to_contain_text("not confirmed")
        box(page, "Reason for Final answer").fill(answer)
        page.reload()
        expect(box(page, "Reason for Final answer")).to_have_value(answer)
        status(page).to_contain_text("Not saved yet")
    page.route("**/api/corrections", lose_the_answer, times=1)
    click(page, "Save")
    status(page).to_contain_text("not confirmed")
    box(page).fill("It is dry.")
    page.unroute("**/api/saved")
    save(page)
    assert bench.edited_texts() == {"a1": ["It is dry."]}


def test_two_windows_keep_their_own_drafts_and_a_conflict_is_settled_field_by_field(bench, visit):
    bench.weather()
    bench.correct("w", (None, "final_answer", "Other"), annotator="佐藤")
    first = visit()
    box(first).fill("One")
    box(first, "Step 0 thought").fill("Look it up.")
    second = another_window(first)
    expect(second.locator("#drafts")).to_contain_text("unsaved work")
    box(second).fill("Two")
    second.get_by_role("button", name="Wrong").first.click()
    save(second)
    first.reload()
    expect(box(first)).to_have_value("One")

    click(first, "Save")
    answers = first.get_by_role("group", name="Final answer", exact=True)
    expect(answers.locator(".text")).to_have_text(["One", "Two"])
    click(first, "Save these")
    expect(answers).to_be_visible()  # both wrote there, so neither is chosen yet
    answers.get_by_text("Two").click()
    save(first, "Save these")
    status(second).to_contain_text("saved in another window")
    assert bench.edited_texts() == {"a1": ["Look it up.", "Two"], "佐藤": ["Other"]}
    assert '"wrong"' in bench.store.value("SELECT labels FROM corrected_trajectories WHERE annotator = 'a1'")

    box(first).fill("Three")
    first.goto("about:blank")
    expect(box(another_window(second))).to_have_value("Three")


def keys(page, *pressed):
    """A key's name, or a list with text to type."""
    for key in pressed:
        page.keyboard.insert_text(*key) if isinstance(key, list) else page.keyboard.press(key)


def test_a_conflict_over_a_changed_call_is_settled_by_keyboard_and_withdrawn_edits_stay_withdrawn(bench, visit):
    bench.weather()
    bench.correct("w", (0, "thought", "Withdrawn there"), (None, "final_answer", "Withdrawn here"))
    page = visit()
    expect(box(page)).to_have_value("Withdrawn here")
    theirs = [(0, "action", "find(city='Bergen')"), (0, "observation", "wet"), (None, "final_answer", "Withdrawn here")]
    bench.correct("w", *theirs)
    keys(page, "e", "Control+a", ["find(city='Oslo'"], "Escape", "j", "e", "Shift+Tab", "Enter", "Control+s")
    status(page).to_have_text("Not saved. Step 0 action has a fault.")
    keys(page, "End", [")"], "Control+s")
    calls = page.get_by_role("group", name="Step 0 action")
    expect(calls.locator(".text")).to_have_text(["find(city='Oslo')", "find(city='Bergen')", "wet"])
    keys(page, "Space", "Control+Enter")
    status(page).to_have_text("Saved")
    assert bench.edited_texts() == {"a1": ["find(city='Oslo')"]}

    expect(page.get_by_role("region", name="Step 0")).to_be_focused()
    keys(page, "e", "Tab", "Tab", "Control+a", ["4 °C"], "Escape", "e", "Shift+Tab", "Enter", "Control+s")
    status(page).to_contain_text("This result is for a call that is unchanged")
    expect(box(page, "Step 0 observation")).to_have_value("4 °C")
    keys(page, "Escape", "e", "Control+a", ["find("], "Control+s")
    status(page).to_contain_text("has a fault")
    keys(page, "Escape", "a")
    status(page).to_have_text("Saved")
    assert bench.edited_texts() == {"a1": ["find(", "4 °C"]}


def test_steps_are_inserted_deleted_and_moved_with_undo_and_the_rows_follow_the_corrected_run(bench, visit):
    steps = [{"action": f"{tool}(id=7)", "observation": "ok"} for tool in ("notify", "refund", "cancel")]
    bench.load({"id": "w", "task_description": "Cancel 7", "steps": steps, "final_answer": "Done."})
    page = visit()
    expect(box(page)).to_be_visible()
    keys(page, "d", "z", "]", "]", "k", "k", "d", "j", "i", ['find({"id": 7'], "Control+s")
    status(page).to_have_text("Not saved. New step action has a fault.")
    keys(page, ["})"])
    box(page, "New step observation").fill("order 7")
    page.reload()
    expect(page.locator(".badge.change:visible")).to_have_text(["Inserted", "Moved", "Deleted"])
    expect(page.locator("#totals")).to_contain_text("1 step inserted · 1 step deleted · 1 step moved")
    expect(page.locator(".use:visible")).to_contain_text(["a supervised example and a preference pair"])
    box(page, "Step 2 action").fill("cancel(id=7, quiet=True)")
    page.get_by_label("The corrected call has this same result").locator("visible=true").check()
    page.get_by_role("button", name="Insert a step before").last.click()
    click(page, "Undo")
    save(page)
    bench.run()
    taught = [told(row["completion"]) for row in bench.examples("trl/sft")]
    [pair] = bench.examples("trl/dpo")
    assert (taught, told(pair["chosen"] + pair["rejected"])) == (
        [["find"], ["cancel"], ["notify"], ["Done."]],
        ["find", "notify"],
    )


def test_a_call_is_written_in_a_form_from_its_schema_by_keyboard(bench, visit):
    reason = {"type": "string", "enum": ["late", "broken"], "description": "Why."}
    properties = {"id": {"type": "integer"}, "reason": reason, "note": {"type": "string"}}
    tools = [{"name": "find", "parameters": {"properties": {"id": {"type": "integer"}}}}]
    tools += [{"name": "refund", "parameters": {"properties": properties, "required": ["id", "reason"]}}]
    bench.load({"id": "w", "task_description": "Refund 7", "steps": [{"action": "find(id=7)"}], "tools": tools})
    page = visit()
    keys(page, "f", "ArrowDown")
    expect(page.get_by_role("alert").filter(visible=True)).to_contain_text("'reason' is a required property")
    keys(page, "Tab", "Tab", "ArrowDown", "ArrowDown", "Tab", ["12"], "Control+s")
    status(page).to_have_text("Saved")
    assert bench.edited_texts() == {"a1": ['refund({"id":7,"reason":"broken","note":"12"})']}


def test_the_queue_leads_to_the_commonest_failure_beside_a_success_from_which_a_step_is_copied(bench, visit):
    find, cancel = ("get_order", {"order_id": "A1"}), ("cancel_order", {"order_id": "A1"})
    runs = [conversation(find, cancel, reward=1, trace_id=f"good-{n}", user_id=f"u{n}") for n in range(3)]
    runs += [conversation(find, reward=0, trace_id=f"stopped-{n}") for n in range(2)]
    runs += [conversation(cancel, reward=0, trace_id="blind")]
    runs += [conversation(("print_page", {}, "Error: jam"), request="Print my ticket", reward=0, trace_id="rare")]
    for run in runs:
        Loop().log(run)
    read_runs(bench.store)
    bench.run()
    page = visit("")
    listed = page.locator("#rows small")
    expect(listed).to_contain_text([*["3 failed runs like it"] * 3, "rare"])
    page.get_by_label("Kind of task").select_option(index=1)
    expect(listed).to_contain_text(["stopped", "stopped", "blind"])
    page.get_by_label("Way of failing").select_option(label="Never called get_order (1)")
    expect(listed).to_have_text(["blind"])

    page.locator("#rows a").click()
    expect(page.locator("#success")).to_contain_text("good-")
    keys(page, "s", "Enter")
    box(page, "New step action").fill('get_ordr({"order_id": "A1"})')
    fault = page.get_by_role("alert").filter(visible=True)
    expect(fault).to_have_text("No recent run has called 'get_ordr'. Did you mean 'get_order'?")
    box(page, "New step action").fill('get_order({"order": "A1"})')
    expect(fault).to_contain_text("get_order has no argument 'order'. Did you mean 'order_id'?")
    page.get_by_role("button", name="Copy over").first.click()
    box(page, "New step observation").fill("pending")
    save(page)
    bench.run()
    assert [told(row["completion"]) for row in bench.examples("trl/sft")][:2] == [["get_order"], ["cancel_order"]]


def test_edits_to_a_field_that_the_scheme_no_longer_has_stay_with_their_annotator(bench, visit):
    bench.weather()
    bench.correct("w", (0, "thought", "Look it up."), (None, "final_answer", "Cold."))
    bench.scheme(editable_fields=["action"])
    page = visit()
    expect(box(page, "Step 0 thought")).to_have_value("Look it up.")
    box(page, "Step 0 action").fill("find(city='Oslo')")
    save(page)
    assert bench.edited_texts() == {"a1": ["find(city='Oslo')", "Look it up.", "Cold."]}
    expect(visit(name="a2").locator("textarea")).to_have_count(1)


def test_an_edit_stays_with_its_text_when_the_trace_grows_and_when_its_events_expire(bench, visit):
    bench.weather()
    page = visit()
    box(page).fill("It is cold.")
    bench.log("w", ("user_input", "And Bergen?"), ("llm_response", "Wet."))
    save(page)
    bench.run()
    assert bench.read("trajectory_dpo.jsonl")[0]["rejected"]["final_answer"] == "I cannot tell."

    page.reload()
    click(page, "Move my edits to the newest text")
    expect(box(page, "Step 1 action")).to_have_value("It is cold.")
    expect(box(page)).to_have_value("Wet.")
    save(page)

    for table in ("events", "trajectory_rows", "queue_rows", "opened_trajectories"):
        bench.store.execute("TRUNCATE TABLE {table:Identifier}", table=table)
    page.keyboard.press("q")
    page.get_by_label("Status").select_option("done")
    page.get_by_role("link", name="Weather in Oslo?").click()
    expect(box(page, "Step 1 action")).to_have_value("It is cold.")


def test_markup_in_a_trace_is_shown_as_text(bench, visit):
    markup = "<b class=injected>bold</b>"
    step = {"thought": markup, "action": markup, "observation": markup, "user_reply": markup, markup: markup + "!"}
    bench.load({"id": f"a/{markup}?", "task_description": markup, "system": markup, "steps": [step]})
    bench.run()
    page = visit("", name=markup)
    assert page.locator(".injected").count() == 0
    page.get_by_role("link", name=markup).click()
    box(page).fill(markup)
    expect(page.locator("ins")).to_have_text([markup])
    assert page.locator(".injected").count() == 0


def test_the_schemes_options_shape_the_page(bench, visit):
    hidden = {"show_diff": False, "show_edit_distance": False, "allow_reset": False}
    answer = {"edit_final_answer": True, "final_answer_key": "reply"}
    bench.scheme(require_reason_on_edit=True, label_requirement={"required": True}, **hidden, **answer)
    bench.weather()
    page = visit()
    expect(page.locator("textarea")).to_have_count(2)
    click(page, "Save")
    status(page).to_have_text("Edit or mark something first.")
    box(page, "Step 0 action").fill('find({"city": "Oslo"})')
    expect(page.locator("#totals")).to_have_text("1 field edited")
    for absent in (page.locator(".diff"), page.locator(".counts"), page.get_by_text("Reset")):
        expect(absent.first).to_be_hidden()
    click(page, "Save")
    expect(box(page, "Reason for Step 0 action")).to_be_focused()
    page.keyboard.type("typo")
    box(page).fill("Cold.")
    save(page)
    bench.run()
    [record] = bench.read("trajectory_corrections.json")["records"]
    assert (record["corrected_trace"]["reply"], record["edits"][-1]["field"]) == ("Cold.", "reply")


def test_the_server_checks_edits_and_computes_their_distances(bench, url):
    bench.weather()

    def post(trace_id="w", annotator="a1", **edit):
        edits = [{"step_index": None, "edited_text": "I can tell.", "edit_distance_chars": 99} | edit]
        body = {"trace_id": trace_id, "annotator": annotator, "edits": edits}
        return httpx.post(f"{url}/editor/api/corrections", json=body)

    refused = [post(step_index=9), post(step_index=0, field="observation"), post(annotator=" "), post("unknown")]
    assert [response.is_client_error for response in refused] == [True] * 4
    assert "no step 9" in refused[0].text
    assert [post().json()["total_edit_distance"] for _ in range(2)] == [3, 3]
    assert bench.store.value("SELECT count() FROM correction_log") == 1


def test_a_run_with_no_outcome_shows_its_verdict_and_takes_a_label_and_the_dashboard_shows_the_agreement(store, visit):
    judge(store, cancelling(900, 1), *labelled(range(60)), then=[trajectory_stages])
    page = visit("")
    page.get_by_label("Signal").select_option("No outcome")
    expect(page.locator("#rows tr")).to_have_count(1)
    page.locator("#rows a").click()
    expect(page.locator("#verdict")).to_contain_text("Judged a success")
    page.keyboard.press("t")
    expect(page.locator("#verdict")).to_have_text("Recorded as a failure.")
    judge(store)
    page.goto(page.url.partition("/editor")[0] + "/dashboard")
    expect(page.locator("#judge")).to_contain_text("It agrees with 98% of 61 known outcomes")
