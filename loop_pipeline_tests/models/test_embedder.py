"""The reference is sentence-transformers itself, in float32."""

import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from loop_pipeline.errors import Outage
from loop_pipeline.models.embedding.embedder import get_embedder, register_embedder
from loop_pipeline.models.local import backends as embedder_backends
from loop_pipeline.models.local.backends import choose_backend
from loop_pipeline.models.local.download import find_model
from loop_pipeline.models.local.embedder import LocalEmbedder
from loop_pipeline.models.local.files import ModelFiles
from loop_pipeline.settings import Settings

DEFAULT = Settings.model_fields["embedding_model"].default
E5 = "intfloat/e5-small-v2"
TEXTS = [
    "Which port does Staging use?",
    "ステージング環境のポートは６４３２に変わりました。",
    "Basic economy flights cannot be modified, but can be cancelled within 24 hours of booking. " * 3,
    'ECONNREFUSED in get_user_details({"id": 7}) \\ 🙂 café',
    "",
]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return Settings(home=tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="module")
def embedder(plain):
    return get_embedder(DEFAULT, plain)


@pytest.fixture(scope="module")
def reference():
    return load(find_model(DEFAULT).folder)


def load(folder):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(folder), device="cpu").float()


def cosines(vectors, model, texts):
    return (vectors * model.encode(texts, normalize_embeddings=True)).sum(axis=1)


@pytest.fixture
def tiny_model(tmp_path):
    """Saves a model of some architecture with seeded weights, the way that a user's own training would."""
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    def save(architecture, pooling="mean", dense=False, dtype=torch.float32, seed=0, **options):
        torch.manual_seed(seed)
        sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 128}
        config = AutoConfig.for_model(architecture, vocab_size=30522, initializer_range=0.1, **sizes)
        AutoModel.from_config(config).to(dtype).save_pretrained(tmp_path / "base")
        AutoTokenizer.from_pretrained(find_model(E5).folder).save_pretrained(tmp_path / "base")
        modules = [Transformer(str(tmp_path / "base"), max_seq_length=80), Pooling(64, pooling)]
        SentenceTransformer(modules=modules + [Dense(64, 16)] * dense, **options).save(
            str(tmp_path / "model"), create_model_card=False
        )
        return str(tmp_path / "model")

    return save


def test_vectors_are_unit_rows_that_agree_with_sentence_transformers(embedder, reference):
    vectors = embedder.embed_passages(TEXTS)
    assert (vectors.dtype, vectors.shape) == (np.float32, (5, 384))
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert cosines(vectors, reference, TEXTS).min() > 0.9995
    assert embedder.embed_passages([]).shape == (0, 384)


def test_a_vector_depends_on_its_text_alone(embedder):
    with ThreadPoolExecutor(4) as pool:
        alone = np.concatenate(list(pool.map(lambda text: embedder.embed_passages([text]), TEXTS)))
    assert np.array_equal(embedder.embed_passages(TEXTS * 2), np.concatenate([alone, alone]))


def test_the_end_of_a_long_text_counts(embedder):
    start = "The quarterly report is due on Monday. " * 60
    about_cats, about_tax = embedder.embed_queries([start + "My cat purrs. " * 99, start + "File your taxes. " * 99])
    assert (about_cats - about_tax) @ embedder.embed_queries(["a kitten"])[0] > 0.03


@pytest.mark.parametrize("sentence", ["Rule {} says that v2.3.1 is fine. ", "規則{}はこの版が正しいと定めている。"])
def test_chunks_end_with_sentences(embedder, sentence):
    chunks = embedder.split("".join(map(sentence.format, range(200))))
    assert 3 < len(chunks) < 40
    assert all(chunk.endswith(sentence.strip()[-4:]) for chunk in chunks)


@hypothesis_settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.tuples(st.text(max_size=12) | st.sampled_from(["語", "㍿", "ﷺ", "ab.", " "]), st.integers(1, 150))))
def test_chunks_fit_the_token_limit_and_lose_nothing(embedder, reference, runs):
    text = "".join(piece * times for piece, times in runs)
    chunks = embedder.split(text)
    assert "".join("".join(chunks).split()) == "".join(text.split())
    assert max(len(reference.tokenizer(chunk).input_ids) for chunk in chunks) <= reference.max_seq_length


def test_e5_gets_its_prefixes_and_they_count_towards_the_limit(plain):
    e5, model = get_embedder(E5, plain), load(find_model(E5).folder)
    queries, passages = e5.embed_queries(TEXTS), e5.embed_passages(TEXTS)
    as_queries, as_passages = ([prefix + text for text in TEXTS] for prefix in ("query: ", "passage: "))
    assert all(cosines(queries, model, as_queries) > np.maximum(cosines(queries, model, TEXTS), 0.997))
    assert all(cosines(passages, model, as_passages) > np.maximum(cosines(passages, model, as_queries), 0.997))
    assert [len(chunk.split()) for chunk in e5.split("word " * 510)] == [508, 2]


@pytest.mark.parametrize(
    "architecture, options, backend",
    [
        ("bert", {"pooling": "cls"}, "int8"),
        ("roberta", {}, "int8"),
        ("mpnet", {}, "int8"),
        ("mpnet", {"pooling": "cls"}, "int8"),
        ("xlm-roberta", {"dtype": "float16"}, "int8"),
        ("bert", {"pooling": "max"}, "float32"),
        ("bert", {"dense": True}, "float32"),
        ("electra", {}, "float32"),
    ],
)
def test_a_model_in_a_folder_runs_on_a_backend_that_can_compute_it(
    tiny_model, plain, monkeypatch, architecture, options, backend
):
    import torch

    monkeypatch.setattr(embedder_backends, "has_gpu", lambda: False)
    monkeypatch.setattr(embedder_backends, "processor_flags", set)  # so int8 has unsigned weights here
    options = options | {"dtype": getattr(torch, options.get("dtype", "float32"))}
    folder = tiny_model(architecture, **options, prompts={"query": "find: ", "document": "note: "})
    own, model = LocalEmbedder(folder, plain), load(folder)
    assert choose_backend("auto", find_model(folder), queries=False) == backend
    assert cosines(own.embed_queries(TEXTS), model, ["find: " + text for text in TEXTS]).min() > 0.9995
    assert cosines(own.embed_passages(TEXTS), model, ["note: " + text for text in TEXTS]).min() > 0.9995
    assert [len(chunk.split()) for chunk in own.split("word " * 80)] == [76, 4]


def test_mpnet_distances_fall_in_the_classes_that_it_was_trained_with():
    import torch
    from transformers.models.mpnet.modeling_mpnet import MPNetEncoder

    from loop_pipeline.models.local.onnx_backend import _distance_bias

    expected = MPNetEncoder.relative_position_bucket(torch.arange(200) - torch.arange(200)[:, None])
    assert np.array_equal(_distance_bias(np.arange(32)[:, np.newaxis], 200)[0, 0], expected.numpy())


def test_bfloat16_agrees_with_float32(tiny_model, plain):
    folder = tiny_model("electra")
    own = LocalEmbedder(folder, plain.model_copy(update={"embedding_backend": "bfloat16"}))
    assert cosines(own.embed_passages(TEXTS), load(folder), TEXTS).min() > 0.999


def test_prefixes_can_be_set_for_one_model(tiny_model, monkeypatch, tmp_path):
    folder = tiny_model("bert")
    monkeypatch.setenv("LOOP_EMBEDDING_PREFIXES", json.dumps({folder: {"query": "find: "}}))
    own = get_embedder(folder, Settings(home=tmp_path))
    assert np.array_equal(own.embed_queries(["a port"]), own.embed_passages(["find: a port"]))


def test_a_model_retrained_into_its_folder_is_another_model(tiny_model, plain, tmp_path):
    folder = tiny_model("bert")
    old = get_embedder(folder, plain)
    before, fingerprint = old.embed_passages(TEXTS), old.fingerprint
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "README.md").write_text("Tuned on tickets.")
    assert get_embedder(folder, plain) is old
    assert get_embedder(str(copy), plain).fingerprint == fingerprint

    unread = LocalEmbedder(folder, plain)
    new = get_embedder(tiny_model("bert", seed=1), plain)
    assert new.fingerprint != fingerprint
    assert (
        cosines(new.embed_passages(TEXTS), load(folder), TEXTS).min()
        > 0.9995
        > (new.embed_passages(TEXTS) * before).sum(1).max()
    )
    with pytest.raises(Outage, match="changed while it was read"):
        unread.embed_passages(TEXTS)


def test_the_fingerprint_follows_the_prefixes_and_not_the_backend_or_the_place(plain, tmp_path):
    def fingerprint(model=E5, **changes):
        return get_embedder(model, Settings(home=tmp_path, **changes)).fingerprint

    copy = shutil.copytree(find_model(E5).folder, tmp_path / "e5-small-v2")
    assert fingerprint() == fingerprint(embedding_backend="float32") == fingerprint(str(copy))
    assert fingerprint() != fingerprint(embedding_prefixes={E5: {"passage": "text: "}})


def test_a_router_sends_queries_and_passages_their_own_ways(tiny_model, plain, tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Router

    for_queries = load(shutil.copytree(tiny_model("bert"), tmp_path / "queries"))
    for_passages = load(tiny_model("bert", seed=1))
    for_passages.max_seq_length = 60
    router = Router.for_query_document(list(for_queries), list(for_passages))
    SentenceTransformer(modules=[router]).save(str(tmp_path / "router"), create_model_card=False)

    own = get_embedder(str(tmp_path / "router"), plain.model_copy(update={"embedding_backend": "float32"}))
    assert cosines(own.embed_queries(TEXTS), for_queries, TEXTS).min() > 0.9999
    assert cosines(own.embed_passages(TEXTS), for_passages, TEXTS).min() > 0.9999
    assert [len(chunk.split()) for chunk in own.split("word " * 60)] == [58, 2]
    assert sum(name.endswith(".safetensors") for name in find_model(own.model).digests()) == 2


def test_a_model_with_a_japanese_tokenizer_loads_or_names_the_package(tiny_model, plain, tmp_path, monkeypatch):
    from transformers import BertJapaneseTokenizer

    folder, text = Path(tiny_model("bert")), "規則はこの版が正しいと定めている。"
    (folder / "tokenizer.json").unlink()
    (tmp_path / "vocab.txt").write_text(
        "\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(text))]), "utf-8"
    )
    options = {"subword_tokenizer_type": "character", "model_max_length": 80}
    BertJapaneseTokenizer(str(tmp_path / "vocab.txt"), **options).save_pretrained(folder)
    own = get_embedder(str(folder), plain)
    assert cosines(own.embed_queries([text]), load(folder), [text]).min() > 0.999
    assert own.split(text * 6) == [text * 4, text * 2]  # of 17 tokens each, and 80 fit

    config = folder / "tokenizer_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"word_tokenizer_type": "mecab"}))
    monkeypatch.setitem(sys.modules, "fugashi", None)
    with pytest.raises(Outage, match="pip install fugashi"):
        get_embedder(str(folder), plain).embed_queries([text])


def test_a_download_that_was_cut_short_is_completed(plain, tmp_path, monkeypatch):
    whole = find_model(E5).folder
    cut = shutil.copytree(whole.parents[1], tmp_path / whole.parents[1].name, symlinks=True)
    shutil.rmtree(cut / "trees", ignore_errors=True)
    for path in list((cut / "snapshots").rglob("*")):
        if path.is_symlink() and path != cut / "snapshots" / whole.name / "config.json":
            path.unlink()  # and not its content, which would be a large download
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", str(tmp_path))
    assert np.array_equal(LocalEmbedder(E5, plain).embed_queries(TEXTS), get_embedder(E5, plain).embed_queries(TEXTS))
    assert (cut / "snapshots" / whole.name / "model.safetensors").is_file()


def test_a_users_own_embedder_stands_for_its_name(plain):
    own = SimpleNamespace(model="acme:search-v2")
    register_embedder(own)
    assert get_embedder("acme:search-v2", plain) is own


@pytest.mark.parametrize(
    "gpu, flags, bert, passages, queries",
    [
        (True, set(), True, "gpu", "int8"),
        (True, set(), False, "gpu", "gpu"),
        (False, {"avx512_bf16"}, True, "int8", "int8"),
        (False, {"avx512_bf16"}, False, "bfloat16", "bfloat16"),
        (False, {"avx2"}, False, "float32", "float32"),
    ],
)
def test_the_backend_follows_the_machine(monkeypatch, tmp_path, gpu, flags, bert, passages, queries):
    monkeypatch.setattr(embedder_backends, "has_gpu", lambda: gpu)
    monkeypatch.setattr(embedder_backends, "processor_flags", lambda: flags)
    files = find_model(DEFAULT) if bert else ModelFiles("other", tmp_path)
    assert [choose_backend("auto", files, queries=kind) for kind in (False, True)] == [passages, queries]


@pytest.mark.parametrize("backend, cause", [("int8", "not a BERT"), ("gpu", "no GPU")])
def test_a_backend_that_cannot_be_had_is_refused(monkeypatch, tmp_path, backend, cause):
    monkeypatch.setattr(embedder_backends, "has_gpu", lambda: False)
    with pytest.raises(Outage, match=f"{cause}.*LOOP_EMBEDDING_BACKEND"):
        choose_backend(backend, ModelFiles("other", tmp_path), queries=False)


def test_a_damaged_model_is_an_outage(plain, tmp_path):
    folder = shutil.copytree(find_model(E5).folder, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    with (find_model(E5).folder / "model.safetensors").open("rb") as weights:
        (folder / "model.safetensors").write_bytes(weights.read(100_000))
    with pytest.raises(Outage, match="Fetch or save it again"):
        LocalEmbedder(str(folder), plain).embed_queries(["a port"])


@pytest.mark.parametrize("name", ["./no/such/folder", "not a name"])
def test_a_name_of_no_model_is_an_outage(plain, name):
    with pytest.raises(Outage, match="LOOP_EMBEDDING_MODEL"):
        LocalEmbedder(name, plain).embed_queries(["a port"])


def test_a_downloaded_model_needs_no_network_or_torch_and_prints_nothing(tmp_path):
    find_model(E5)
    program = f"""
import sys
from loop_pipeline.errors import Outage
from loop_pipeline.models.embedding.embedder import get_embedder
from loop_pipeline.settings import Settings
connections = []
sys.addaudithook(lambda event, _: event == "socket.connect" and connections.append(event))
get_embedder({E5!r}, Settings()).embed_queries(["a port"])
assert not connections and "torch" not in sys.modules
try:
    get_embedder("nobody/nothing", Settings()).embed_queries(["a port"])
except Outage as error:
    print(error)
"""
    with socket.create_server(("127.0.0.1", 0)) as closed:
        hub = f"http://127.0.0.1:{closed.getsockname()[1]}"
    environment = os.environ | {"HF_ENDPOINT": hub, "LOOP_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    [line] = done.stdout.splitlines()
    assert "nobody/nothing" in line and "LOOP_EMBEDDING_MODEL" in line
