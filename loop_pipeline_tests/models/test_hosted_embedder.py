"""Real Ollama serves E5, by its own API and by OpenAI's. The reference is the same model, run locally."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ollama
import pytest

from loop_pipeline.errors import Outage
from loop_pipeline.models.embedding import ollama as hosted_ollama
from loop_pipeline.models.embedding.batcher import Batcher
from loop_pipeline.models.embedding.embedder import get_embedder
from loop_pipeline.models.local.download import find_model
from loop_pipeline.models.servers.faults import Refused
from loop_pipeline.settings import Settings
from loop_pipeline_tests.models.conftest import ONE_THREAD

E5 = "intfloat/e5-small-v2"
TEXTS = ["Which port does staging use?", "Refunds are paid to the original card within five days.", ""]


@pytest.fixture(scope="module")
def real(ollama_url):
    client, folder = ollama.Client(ollama_url), find_model(E5).folder
    paths = [path for path in folder.rglob("*") if path.suffix in (".json", ".safetensors")]
    files = {path.relative_to(folder).as_posix(): client.create_blob(path) for path in paths}
    client.create("e5-small", files=files, parameters=ONE_THREAD)
    return ollama_url


@pytest.fixture
def hosted(monkeypatch, tmp_path):
    def open_at(url, model, **settings):
        monkeypatch.setenv("OLLAMA_HOST", url)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
        return get_embedder(model, Settings(home=tmp_path, **settings))

    return open_at


def by_length(request):
    return [[1, len(text)] for text in request["input"]]


def lengths(vectors):
    return np.rint(vectors[:, 1] / vectors[:, 0]).tolist()


def test_real_vectors_agree_with_the_local_model_prefixes_and_all(interface, hosted, real):
    served, local = hosted(real, f"{interface}:e5-small"), hosted(real, E5)
    queries, passages = served.embed_queries(TEXTS), served.embed_passages(TEXTS)
    assert queries.dtype == np.float32
    assert (queries * local.embed_queries(TEXTS)).sum(axis=1).min() > 0.997
    assert (passages * local.embed_passages(TEXTS)).sum(axis=1).min() > 0.997 > queries[0] @ passages[0]


def test_real_vectors_have_the_dimensions_in_the_name(interface, hosted, real):
    [short] = hosted(real, f"{interface}:e5-small?dimensions=64").embed_queries(TEXTS[:1])
    start = hosted(real, f"{interface}:e5-small").embed_queries(TEXTS[:1])[0, :64]
    assert short == pytest.approx(start / np.linalg.norm(start), abs=1e-4)


def test_the_end_of_a_text_counts_also_where_the_real_limit_is_lower_than_stated(hosted, real):
    embedder, start = hosted(real, "ollama:e5-small?max_tokens=2000"), "It is due on Monday. " * 86  # 516 tokens
    assert [len(hosted(real, name).split(start)) for name in ("ollama:e5-small", embedder.model)] == [2, 1]
    cats, taxes = embedder.embed_passages([start + "My cat purrs.", start + "File your taxes."])
    assert cats @ taxes < 0.9999


def test_a_real_model_that_is_replaced_gets_another_fingerprint(hosted, real, monkeypatch):
    monkeypatch.setattr(hosted_ollama, "_VERSION_SECONDS", 0)
    ollama.Client(real).copy("e5-small", "tuned")
    embedder = hosted(real, "ollama:tuned")
    assert (before := embedder.fingerprint) == embedder.fingerprint
    ollama.Client(real).copy("smollm2", "tuned")
    assert embedder.fingerprint != before


def test_a_missing_model_or_server_is_an_outage_that_names_the_cure(interface, hosted, real):
    nobody = os.environ["OLLAMA_HOST"]
    with pytest.raises(Outage, match="LOOP_EMBEDDING_MODEL"):
        hosted(real, f"{interface}:absent").embed_passages(TEXTS)
    with pytest.raises(Outage, match={"ollama": "`ollama serve`", "openai": "LOOP_OPENAI_BASE_URL"}[interface]):
        hosted(nobody, f"{interface}:e5-small").embed_queries(TEXTS)


@pytest.mark.parametrize("model", ["openai:", "openai:m?dimension=3", "ollama:m?dimensions=none"])
def test_a_name_that_is_written_wrongly_is_refused(hosted, script, model):
    with pytest.raises(Outage, match="LOOP_EMBEDDING_MODEL"):
        hosted(script.url, model)


def test_requests_keep_to_openais_limits_and_rows_to_the_order_of_the_texts(hosted, script):
    script.replies = [by_length]
    texts = ["", *map(str, range(2100)), *(f"{number}{'語' * 2000}" for number in range(60))]
    embedder = hosted(script.url, "openai:text-embedding-3-small")
    assert lengths(embedder.embed_passages(texts)) == [len(text) or 1 for text in texts]
    embedder.embed_passages(["語" * 9000])

    sizes = [[len(text.encode()) for text in request["input"]] for request in script.requests]  # no token is smaller
    assert len(sizes) < 20
    assert all(len(size) <= 2048 and sum(size) <= 300_000 and 0 < min(size) <= max(size) <= 8192 for size in sizes)


def test_a_batch_that_is_too_large_for_the_server_is_halved(interface, hosted, script):
    script.replies = [lambda request: (413, {"error": "no"}) if len(request["input"]) > 2 else by_length(request)]
    assert lengths(hosted(script.url, f"{interface}:m").embed_passages(["a" * n for n in range(1, 8)])) == [
        *range(1, 8)
    ]


def test_a_text_that_the_server_fails_on_is_no_outage(interface, hosted, script, waits):
    embedder, fault = hosted(script.url, f"{interface}:m"), (500, {"error": "unsupported value: NaN"})
    script.replies = [lambda request: fault if "bad" in request["input"] else by_length(request)]
    with pytest.raises(Refused, match="NaN"):
        embedder.embed_passages(["good", "bad"])
    script.replies = [fault]
    with pytest.raises(Outage, match="NaN"):
        embedder.embed_passages(["good", "bad"])


def test_a_stage_waits_out_a_rate_limit_and_a_search_does_not(hosted, script, waits):
    embedder, limited = hosted(script.url, "openai:m"), (429, {"error": "Slow down"}, {"Retry-After": "20"})
    script.replies = [limited, limited, by_length]
    with pytest.raises(Outage, match="Slow down"):
        embedder.embed_queries(["port"])
    assert lengths(embedder.embed_passages(["port"])) == [4]
    assert waits == [20]


@pytest.mark.parametrize(
    "options, replies, cause",
    [
        ("?dimensions=3", [[[1, 0]]], "2 dimensions, not 3"),
        ("", [[[1, 0], [0, 1]]], "a vector for each text"),
        ("", [(200, {"hello": "world"})], "expected form"),
    ],
)
def test_vectors_that_are_not_what_was_asked_for_are_an_outage(interface, hosted, script, options, replies, cause):
    script.replies = replies
    with pytest.raises(Outage, match=cause):
        hosted(script.url, f"{interface}:m{options}").embed_passages(["port"])


def test_each_key_goes_to_its_own_endpoint(hosted, script, monkeypatch):
    script.replies, url = [by_length], f"{script.url}/v1"
    monkeypatch.setenv("OPENAI_API_KEY", "own")
    llms = {"openai_base_url": url, "openai_api_key": "llms"}
    for settings in ({}, llms, llms | {"embedding_base_url": url}, llms | {"embedding_api_key": "ours"}):
        hosted(script.url, "openai:m", **settings).embed_queries(["port"])
    sent = [request["authorization"] for request in script.requests]
    assert sent == ["Bearer own", "Bearer llms", None, "Bearer ours"]


def test_searches_that_wait_share_a_call_and_a_bad_one_fails_alone():
    calls, started, released = [], threading.Event(), threading.Event()

    def embed(texts):
        calls.append(sorted(texts))
        started.set()
        released.wait(60)
        return np.array([[int(text)] for text in texts])

    def together(*searches):
        calls.clear(), started.clear(), released.clear()
        with ThreadPoolExecutor(4) as pool:
            pool.submit(batcher, ["0"])
            started.wait(60)
            results = [pool.submit(batcher, texts) for texts in searches]
            while len(batcher._waiting) < len(searches):
                released.wait(0.01)
            released.set()
        return [type(result.exception()) if result.exception() else result.result().tolist() for result in results]

    batcher = Batcher(embed, places=1)
    assert together(["1"], ["2", "3"], ["4"]) == [[[1]], [[2], [3]], [[4]]]
    assert calls == [["0"], ["1", "2", "3", "4"]]
    assert together(["1"], ["bad"], ["4"]) == [[[1]], ValueError, [[4]]]
