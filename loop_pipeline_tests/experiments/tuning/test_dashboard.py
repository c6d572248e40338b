import json
import re

import pytest
from playwright.sync_api import expect

from loop_pipeline import Loop
from loop_pipeline.experiments.alerts import raise_alerts
from loop_pipeline.experiments.evaluation.scheduled import run_evaluations
from loop_pipeline.experiments.tuning.manual import Operator
from loop_pipeline.experiments.tuning.tuner import tune
from loop_pipeline_tests.advice import shop
from loop_pipeline_tests.knowledge.conversations import learn, talk, told
from loop_pipeline_tests.knowledge.topics.test_topics import DATABASES, REFUNDS, add
from loop_pipeline_tests.outcomes.runs import conversation, read_runs
from loop_pipeline_tests.search.conftest import Library

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(browser, settings, serve):
    """A page on the real application. Afterwards, it must have loaded nothing from elsewhere and broken no policy."""
    address, requested, complaints = f"{serve()}/", [], []
    page = browser.new_page(base_url=address)
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    yield page
    page.close()
    assert [url for url in requested if not url.startswith(address)] == []
    assert [text for text in complaints if "Content Security Policy" in text] == []


def test_a_new_store_says_what_to_do_next(page):
    page.goto("/dashboard")
    expect(page.locator("main")).to_contain_text("No runs yet")
    page.goto("/retrieval")
    expect(page.locator("#rates")).to_contain_text("No logged searches")
    page.get_by_role("link", name="Knowledge").click()
    expect(page.locator("main")).to_contain_text("Nothing learned yet")
    assert page.goto("/knowledge/none").status == 404


def test_the_dashboard_shows_rates_versions_scores_and_gaps_per_segment(page, store, settings, traffic):
    traffic(positive=10, days_ago=2)
    traffic(positive=10, negative=15, regenerated=5)
    traffic(silent=6, hits=0, query=MARKUP, segment="jp")
    traffic(silent=2, hits=0, query="Reset 2FA?", segment="jp")
    traffic(silent=2, hits=0, query="reset  ２FA", segment="jp")
    tune(store, settings)
    page.goto("/retrieval")
    expect(page.locator(".figures b")).to_have_text(["50", "40%", "10%", "0%", "80%"])
    earlier, later = (point.bounding_box() for point in page.locator("#rates .accept_rate circle").all())
    assert earlier["x"] < later["x"] and earlier["y"] < later["y"]  # from 100% down to 25%
    expect(page.locator("#rates .change text")).to_have_text("v1.0.1")
    expect(page.locator("#scores rect")).to_have_text(["0.60 to 0.65: 20 accepted", "0.60 to 0.65: 20 rejected"])
    expect(page.locator("#unanswered td.text")).to_have_text(["q", MARKUP, "reset ２FA"])
    expect(page.locator("#versions tr").nth(1)).to_contain_text("top_k 5 → 6")

    page.get_by_label("Segment").select_option("jp")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#total b")).to_have_text("10")


def test_the_first_answer_is_the_gain_over_learning_off_and_an_answered_query_is_no_gap(page, store, settings, traffic):
    for query in ("Which port does staging use?", "Who painted the Mona Lisa?", "Asked again, with success"):
        traffic(silent=1, hits=0, query=query)
    traffic(positive=1, query="Asked again, with success")
    library = Library(store)
    library.add({"port": "Staging listens on port 6543.", "dock": "Unplug the docking station for ten seconds."})
    library.vote("my screen stays black", "dock", True, users=["u1", "u2"])
    (settings.home / "evaluations").mkdir(parents=True)
    (settings.home / "evaluations" / "help.csv").write_text("query,relevant\n" + "my screen stays black,dock\n" * 9)
    run_evaluations(store, settings)
    page.goto("/retrieval")
    expect(page.locator("section").first.locator(".verdict")).to_have_text("Yes: +100 points against learning off")
    expect(page.locator("#progress circle")).to_have_count(2)
    expect(page.locator("#unanswered td.text")).to_have_text(["Who painted the Mona Lisa?"])


def test_decisions_show_with_their_changes_and_a_segments_searches_add_up(page, store, settings, traffic):
    traffic(positive=7, segment="jp")
    operator = Operator(store, settings, "ana", "jp")
    operator.set("Only the FAQ", tag_filter=["faq"])
    traffic(positive=3, segment="jp")
    traffic(positive=2, segment="jp", version="")
    operator.rollback()
    page.goto("/retrieval?segment=jp")
    expect(page.locator("#decisions td.reason").first).to_contain_text("Rolled back by hand from v1.0.2 to v1.0.1")
    expect(page.locator("#decisions td.reason").first).to_contain_text("tag_filter: ['faq'] → []")
    expect(page.locator("#versions td:nth-child(5)")).to_have_text(["3", "0", "7"])
    expect(page.locator("#versions tr").last).to_have_text("Other versions, or none2")


def test_a_running_trial_shows_its_interval_and_an_alert_its_message(page, store, settings, traffic):
    traffic(positive=300, days_ago=3)
    traffic(positive=300, negative=400)
    tune(store, settings)
    raise_alerts(store, settings)
    page.goto("/retrieval")
    expect(page.get_by_role("alert")).to_contain_text("accept rate fell from 1.00 to 0.43")
    expect(page.locator("#trials")).to_contain_text("Too few ratings")
    traffic(positive=50, negative=50, version="v1.0.0")
    traffic(positive=55, negative=45, version="v1.0.1")
    page.reload()
    expect(page.locator("#trials")).to_contain_text("from 100 and 100 users")
    interval, zero = (page.locator(f"#trials .{name}").bounding_box() for name in ("interval", "zero"))
    assert interval["x"] < zero["x"] < interval["x"] + interval["width"] / 2


def test_a_version_is_rolled_back_to_and_pinned_from_its_row(page, store, settings):
    Operator(store, settings, "ana").set(top_k=9)
    page.goto("/retrieval")
    for button, state in (("Roll back to this", "active"), ("Pin this", "pinned"), ("Unpin", "active")):
        row = page.locator("#versions tr", has_text="v1.0.0")
        row.get_by_text("Change").click()
        row.get_by_label("Your name").fill("bo")
        row.get_by_label("Why").fill("Too many hits")
        row.get_by_label("Why").press("Enter")  # decides nothing
        row.get_by_role("button", name=button).click()
        expect(row.locator(".badge")).to_have_text(state)
    decided = ["unpin by bo", "pin by bo", "rollback by bo"]
    expect(page.locator("#decisions td:nth-child(2)")).to_contain_text(decided)
    expect(page.locator("#decisions td.reason").nth(2)).to_contain_text("to v1.0.0. Too many hits")
    assert Loop().config().top_k == 5


def test_the_largest_gap_stands_first_and_is_filled_from_the_page(page, traffic):
    traffic(silent=3, hits=0, query="How do I reset my password?")
    for query in ("Where can I park my car?", "Is there parking for visitors?"):
        traffic(silent=2, hits=0, query=query)
    page.goto("/retrieval")
    expect(page.locator("#unanswered tbody:has(td)").first).to_contain_text(re.compile("park.* 4 searches"))
    page.locator("#unanswered tr", has_text="password").get_by_role("link", name="Answer").click()
    page.get_by_label("Text").fill("Choose Forgot password on the login page.")
    page.get_by_role("button", name="Add").click()
    expect(page.locator("#entry .verbatim")).to_contain_text("Q: How do I reset my password? A: Choose Forgot")
    page.goto("/retrieval")
    expect(page.locator("#unanswered td.text")).to_have_text([re.compile("park")] * 2)


def test_a_gap_stays_when_a_loose_match_is_returned_and_goes_when_the_rejected_entry_is_rewritten(page, traffic):
    knowledge, asked = Loop().knowledge, "How long does a refund to a gift card take?"
    knowledge.add("A gift card can be bought at any till.")
    wrong = knowledge.add("Staging uses port 5432.").knowledge_id
    traffic(silent=1, hits=0, query=asked, days_ago=1)
    traffic(silent=1, query=asked)
    traffic(negative=1, hits=1, query="Which port does staging use?", retrieved_ids=[wrong])
    assert Loop().search(asked).hits
    page.goto("/retrieval")
    expect(page.locator("#unanswered td.text")).to_have_count(2)
    knowledge.edit(wrong, "Staging uses port 6432.")
    page.reload()
    expect(page.locator("#unanswered td.text")).to_have_text([asked])


def test_the_first_page_leads_from_a_rate_to_its_runs_their_failures_and_the_editor(page, store):
    find, cancel = ("get_order", {"id": 1}), ("cancel_order", {"id": 1})
    for number in range(3):
        Loop().log(conversation(find, cancel, reward=1, model="small"))
        Loop().log(conversation(find, reward=0, model=MARKUP, trace_id=f"a&b {number}"))
    Loop().log(conversation(find, model="small"))
    read_runs(store)
    page.goto("/")
    expect(page.locator(".figures b")).to_have_text(["7", "50%", "3", "1", "–"])
    page.get_by_label("Group by").select_option("model")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#groups td.text")).to_have_text(["small", MARKUP])
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#comparison .verdict")).to_have_text("No clear difference: -100 points")
    page.locator("#groups").get_by_role("link", name="100%").click()
    expect(page.locator("#runs .badge")).to_have_text(["success"] * 3)
    page.goto("/dashboard")
    page.locator("#groups td.text a").click()
    expect(page.locator("#failures summary")).to_have_text(["Stopped before calling cancel_order"])
    page.get_by_text("Rename or merge").click()
    page.get_by_label("Name", exact=True).fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text(MARKUP)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as a dataset").click()
    cases = list(map(json.loads, download.value.path().read_text().splitlines()))
    assert [case["messages"] for case in cases] == [[{"role": "user", "content": "Please cancel my order."}]] * 3
    page.get_by_role("link", name="Write a lesson").click()
    page.get_by_label("Text").fill("Finish by cancelling.")
    page.get_by_role("button", name="Add").click()
    expect(page.locator("#entry")).to_contain_text("Finish by cancelling.")
    assert "Finish by cancelling." in Loop().advise("Please cancel my order.").text
    page.go_back()
    page.go_back()
    page.get_by_role("link", name="Correct a run").click()
    page.get_by_label("Your name").fill("a1")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("Please cancel my order.")
    assert page.goto("/dashboard?since=soon").status == 422


def test_an_entry_shows_its_own_events_and_the_queries_that_found_it(page, store, traffic):
    asked, said = "Which port does staging use?", f"Staging uses port 6432, {MARKUP}."
    other = ("Hello", "Hi, write to ana@example.com")
    talks = [(asked, said, *other), (*other, asked, said), other]
    talks = [talk(f"t{number}", *steps, user_id="ann") for number, steps in enumerate(talks)]
    learn(store, *([event | {"event_id": str(n)} for n, event in enumerate(events)] for events in talks))
    entry = store.value("SELECT knowledge_id FROM knowledge WHERE text LIKE '%6432%'")
    traffic(positive=1, query="Which port?", retrieved_ids=[entry], retrieved_scores=[0.7])
    traffic(positive=1, query="Not this one")
    page.goto(f"/knowledge/{entry}")
    expect(page.locator("#events h2")).to_contain_text("4 of 4 events")
    expect(page.locator("#events .verbatim")).to_have_text([asked, said] * 2)
    expect(page.locator("#searches td.text")).to_have_text(["Which port?"])
    expect(page.locator("#searches")).to_contain_text("accepted")


def test_find_takes_words_in_any_order_case_and_width_and_any_entrys_id(page, store):
    entries = [
        {"knowledge_id": "port", "text": "The port of Staging is 6432.", "tags": ["Infra"]},
        {"knowledge_id": "leave", "text": "有給の休暇はポータルで申請します"},
        {"knowledge_id": "old", "text": "Staging had port 1.", "status": "replaced", "replaced_by": "forgotten"},
        {"knowledge_id": "own", "text": "I am vegetarian.", "owner": "u7", "source_type": "user_fact"},
    ]
    store.insert("knowledge_entries", entries + [{"knowledge_id": f"k{n}", "text": "Invoices"} for n in range(48)])
    page.goto("/knowledge")
    page.get_by_role("link", name="Older").click()
    expect(page.locator("a.entry")).to_have_count(1)
    expect(page.locator("h1 small")).to_have_text("51 entries")
    for typed, entry in {" staging PORT": 0, "infra": 0, "有給\u3000休暇": 1, "ﾎﾟｰﾀﾙ": 1, "old": 2}.items():
        page.get_by_role("searchbox").fill(typed)
        page.keyboard.press("Enter")
        page.wait_for_load_state()
        expect(page.locator("a.entry")).to_have_text([entries[entry]["text"]])
    page.locator("a.entry").click()
    expect(page.locator("#entry")).to_contain_text("by an entry that is gone")
    page.goto("/knowledge?user=u7")
    expect(page.locator("a.entry")).to_have_text(["I am vegetarian."])
    for path in ("/knowledge?page=0", "/knowledge?topic=none", "/retrieval?days=x", "/review?page=-1"):
        assert page.goto(path).status == 422
        expect(page.get_by_role("alert")).to_contain_text(re.search(r"\?(\w+)", path)[1])


def test_a_very_long_list_is_not_counted_to_its_end(page, store):
    store.execute("INSERT INTO knowledge_entries (knowledge_id, text) SELECT toString(number), 'A' FROM numbers(10050)")
    page.goto("/knowledge?page=201")
    expect(page.locator("h1 small")).to_have_text("over 10,000 entries")
    expect(page.locator("a.entry")).to_have_count(50)
    expect(page.get_by_role("link", name="Older")).to_have_count(0)


@pytest.mark.parametrize("retired", [1, 140])
def test_a_very_long_list_opens_with_the_latest_that_are_still_current(page, store, retired):
    fill = """INSERT INTO knowledge_entries (knowledge_id, text, status, updated_at)
    SELECT toString(number), concat('No. ', toString(number)), {status:String}, now() - number
    FROM numbers({rows:UInt32})"""
    store.execute(fill, status="current", rows=10_200)
    store.execute(fill, status="retired", rows=retired)
    page.goto("/knowledge")
    expect(page.locator("a.entry")).to_have_text([f"No. {number}" for number in range(retired, retired + 50)])


def test_an_entry_is_edited_retired_and_restored_on_its_page_in_the_operators_name(page, settings):
    loop = Loop()
    entry = loop.knowledge.add("Staging uses port 5432.").knowledge_id
    page.goto(f"/knowledge/{entry}")
    page.get_by_text("Edit", exact=True).click()
    page.get_by_label("Text").fill(text := f"Staging uses port 6432.\n</textarea>{MARKUP}")
    page.locator("#edit").get_by_label("Your name").fill("佐藤")
    page.locator("#edit").get_by_label("Why").fill("It moved")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#decisions")).to_contain_text("It read: Staging uses port 5432.")
    for button, found in (("Retire", []), ("Restore", [text]), ("Pin", [text])):
        page.get_by_role("button", name=button).click()
        expect(page.locator("#decisions b").first).to_have_text(button.lower())
        assert [hit.text for hit in loop.search("staging port").hits] == found
    decided = [(each.action, each.by, each.reason) for each in loop.knowledge.decisions(entry)]
    assert decided[1:4] == [("restore", "佐藤", ""), ("retire", "佐藤", ""), ("edit", "佐藤", "It moved")]


def test_a_stale_page_overwrites_no_newer_decision(page, store):
    knowledge, asked, old = Loop().knowledge, "Which port does staging use?", "Staging uses port 5432."
    learn(store, talk("b", asked, old, user_id="ann"))
    Loop().feedback("b", "1", "negative", user_id="ann", comment="It is 6432.")
    learn(store)
    page.goto("/review")
    entry = knowledge.approve(knowledge.review().items[0].entry.knowledge_id, by="ops").knowledge_id
    page.get_by_role("button", name="Reject").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was changed: ops chose to approve")

    page.goto(f"/knowledge/{entry}")
    knowledge.edit(entry, "Staging uses port 7432.", by="ops")
    page.get_by_text("Edit", exact=True).click()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("ops chose to edit")
    assert [hit.text for hit in Loop().search(asked, user_id="ann", mode="keyword").hits] == ["Staging uses port 7432."]

    page.goto(f"/knowledge/{entry}")
    page.get_by_role("button", name="Retire").click()
    expect(page.locator("#entry")).to_contain_text("retired")
    assert Loop().search(asked, user_id="ann", mode="keyword").hits == []


def test_a_held_correction_is_approved_in_the_queue_and_a_tried_search_shows_why_it_hits(page, store):
    asked, old = "Which port does staging use?", "Staging uses port 5432."
    learn(store, told("a", asked, old), talk("b", asked, old, "No, it is 6432.", day=2, user_id="ann"))
    page.goto("/review")
    expect(page.locator(".review a.entry")).to_contain_text(["6432", "5432"])
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("main")).to_contain_text("Nothing waits")
    page.get_by_role("link", name="Try a search").click()
    page.get_by_label("Query").fill(asked)
    page.keyboard.press("Enter")
    expect(page.locator("#hits a.entry")).to_contain_text(["6432"])
    expect(page.locator("#hits td.keywords")).to_have_text(re.compile(r"\+\d"))
    assert not store.value("SELECT count() FROM events WHERE event_type = 'retrieval'")
    Loop().knowledge.add("My locker code is kept in the drawer.", user_id="ann")
    page.goto("/search?q=locker+code")
    expect(page.locator("#withheld tr").last).to_have_text(re.compile("kept in the drawer.*ann"))
    expect(page.locator("#hits h2")).to_contain_text("No hits")


def test_entries_are_browsed_by_topic_and_procedures_show_their_outcomes(page, store):
    shop.learn(store, *map(shop.cancelling, range(3)))
    add(store, *REFUNDS, *DATABASES)
    page.goto("/knowledge")
    page.get_by_label("Browse").get_by_role("link", name=re.compile("postgres", re.IGNORECASE)).click()
    expect(page.locator("a.entry")).to_have_text([re.compile("Postgres")] * 4)
    page.get_by_role("link", name="Procedures").click()
    page.locator("tr", has_text="3 succeeded").locator("a.entry").click()
    expect(page.locator("#entry")).to_contain_text("cancel_order")
    expect(page.locator("#events a")).to_have_count(3)
