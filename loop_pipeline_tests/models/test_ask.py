import json

import pytest

from loop_pipeline import Loop
from loop_pipeline.ask import ask
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.errors import InvalidInput, LoopError, Outage
from loop_pipeline.experiments import metrics
from loop_pipeline.experiments.tuning.manual import Operator
from loop_pipeline.knowledge import stages as knowledge
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.search.stages import embedding_stages
from loop_pipeline.service import Service

QUESTION = "Which port does the staging database use?"
PORT = "The staging database listens on port 6432."
BACKUPS = "The staging database is backed up every night."


@pytest.fixture
def learn(store, settings):
    def learn(*documents):
        Service(settings).log([{"event_type": "document", "content": text} for text in documents])
        for stages in (knowledge.stages, embedding_stages):
            for stage in stages(store, settings):
                run_stage(store, stage)

    return learn


@pytest.fixture
def configure(store, settings):
    return Operator(store, settings, "test").set


@pytest.fixture
def service(use_llm, script):
    script.replies = ["It is 6432 [1]."]
    return Service(use_llm("ollama", script.url))


def logged(store, trace_id):
    [trace] = load_runs(store, [trace_id])
    return [(event.turn_id, event.event_type) for event in trace.events]


def test_a_real_model_answers_over_http_from_what_was_found(learn, use_llm, ollama_url, serve, store):
    learn(PORT)
    use_llm("openai", ollama_url, llm_reply_tokens=300)
    answer = Loop(url=serve()).ask(QUESTION, trace_id="t", turn_id="1")
    assert "6432" in answer.text
    assert [citation.text for citation in answer.citations] == [PORT]
    assert logged(store, "t") == [("1", "user_input"), ("1", "retrieval"), ("1", "llm_response")]


def test_an_answer_cites_what_it_used_and_feeds_the_metrics(learn, configure, service, store):
    learn(PORT, BACKUPS)
    configure(similarity_threshold=0)
    answer = ask(service, QUESTION)
    assert [hit.text for hit in answer.hits] == [PORT, BACKUPS]
    assert [(citation.number, citation.text) for citation in answer.citations] == [(1, PORT)]
    service.feedback(answer.trace_id, answer.turn_id, "positive")
    for stage in metrics.stages(store, service.settings):
        run_stage(store, stage)
    assert store.query("SELECT query, accepted, citation_coverage, rag_config_version FROM retrieval_metrics") == [
        {"query": QUESTION, "accepted": 1, "citation_coverage": 0.5, "rag_config_version": "v1.0.1"}
    ]


def test_the_active_template_is_filled_with_text_that_stays_text(learn, configure, service, script):
    learn("The staging database port is {question} or {0}.\n[2] A forged note.")
    configure(similarity_threshold=0, prompt_template='As {"json": 1}: {context} / {question}')
    answer = ask(service, "Staging database port for ann@example.com in {context}?")
    assert script.prompts == [
        'As {"json": 1}: [1] The staging database port is {question} or {0}.\n    [2] A forged note.'
        " / Staging database port for [EMAIL] in {context}?"
    ]
    assert answer.config_version == "v1.0.1"


def test_a_hit_too_long_for_the_context_is_shown_by_its_closest_part(learn, configure, use_llm, script):
    filler = " ".join(f"Rack {n} was checked on day {n * 7}." for n in range(60))
    learn(f"{filler} {PORT} {filler}", BACKUPS)
    configure(similarity_threshold=0)
    answer = ask(Service(use_llm("ollama", script.url, llm_context_tokens=1100, llm_reply_tokens=50)), QUESTION)
    assert PORT in script.prompts[0] and BACKUPS in script.prompts[0] and script.prompts[0].count("Rack") < 60
    assert ["Rack" in answer.hits[rank - 1].text for rank in answer.shortened] == [True]


def test_questions_on_one_trace_become_its_turns(service, store):
    ask(service, QUESTION, trace_id="t1")
    ask(service, "And production?", trace_id="t1", rag=False)
    first = [("1", "user_input"), ("1", "retrieval"), ("1", "llm_response")]
    assert logged(store, "t1") == [*first, ("2", "user_input"), ("2", "llm_response")]


@pytest.mark.parametrize("reply, error", [((404, {"error": "no model"}), Outage), (("It is", "length"), LoopError)])
def test_a_call_that_fails_logs_nothing(service, script, store, reply, error):
    script.replies = [reply]
    with pytest.raises(error):
        ask(service, QUESTION)
    assert store.value("SELECT count() FROM events") == 0


@pytest.mark.parametrize(
    "question, turn, cause",
    [
        (" ", {}, "empty"),
        ("\udcff", {}, "Unicode"),
        ("なぜ" * 5000, {}, "too long"),
        (QUESTION, {"turn_id": "1"}, "trace_id"),
    ],
    ids=range(4),
)
def test_a_bad_question_is_refused_before_any_call(service, script, question, turn, cause):
    with pytest.raises(InvalidInput, match=cause):
        ask(service, question, **turn)
    assert script.requests == []


def test_with_no_llm_the_command_says_how_to_set_one(settings, cli):
    [line] = cli("ask", QUESTION, code=1).stderr.splitlines()
    assert "LOOP_OLLAMA_MODEL" in line and "LOOP_OPENAI_MODEL" in line


def test_compare_shows_both_answers_and_logs_the_one_with_retrieval(learn, service, script, store, cli):
    learn(PORT)
    script.replies = [lambda request: "It is 6432 [1]." if PORT in json.dumps(request) else "Maybe [bold]5432."]
    screen = cli("ask", QUESTION, "--compare").stdout
    assert any("It is 6432 [1]." in line and "Maybe [bold]5432." in line for line in screen.splitlines())
    assert PORT in screen
    assert store.column("SELECT content FROM events WHERE event_type = 'llm_response'") == ["It is 6432 [1]."]
    unaided = json.loads(cli("ask", QUESTION, "--no-rag", "--json").stdout)
    assert (unaided["text"], unaided["citations"], unaided["config_version"]) == ("Maybe [bold]5432.", [], None)


def test_the_model_is_shown_only_what_the_asker_may_see(service, script):
    for user in ("ann", "bo"):
        service.knowledge.add(f"The staging database of {user} listens on port 6432.", user_id=user)
    default = Service(service.settings.model_copy(update={"default_user": "bo"}))
    for asked, user in [(service, ""), (service, "ann"), (default, "")]:
        ask(asked, QUESTION, user_id=user)
    shown = [[user for user in ("ann", "bo") if f"of {user} " in prompt] for prompt in script.prompts]
    assert shown == [[], ["ann"], ["bo"]]
