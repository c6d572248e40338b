"""Speed and recall of the embedder's backends against plain float32 `SentenceTransformer.encode`, on the same texts."""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.corpora import DATA, Corpus, jsquad, mtrag
from loop_pipeline.models.embedding.embedder import get_embedder
from loop_pipeline.models.local.download import find_model
from loop_pipeline.settings import Settings

Encode = Callable[[list[str]], np.ndarray]
ROUND = 32  # texts that each side embeds in turn, so that a change in load meets all alike


def recall_at_5(corpus: Corpus, passages: np.ndarray, questions: np.ndarray) -> float:
    ids = np.array(list(corpus.documents))
    found = ids[np.argsort(-questions @ passages.T)[:, :5]]
    return np.mean(
        [len(wanted & set(top)) / len(wanted) for top, (_, wanted) in zip(found, corpus.questions, strict=True)]
    )


def sides(settings: Settings, backends: list[str]) -> dict[str, Encode]:
    from sentence_transformers import SentenceTransformer

    model = settings.embedding_model
    plain = SentenceTransformer(str(find_model(model).folder), device="cpu").float()
    encoders: dict[str, Encode] = {"plain float32": lambda texts: plain.encode(texts, normalize_embeddings=True)}
    for backend in backends:
        encoders[backend] = get_embedder(
            model, settings.model_copy(update={"embedding_backend": backend})
        ).embed_passages
    return encoders


def race(encoders: dict[str, Encode], texts: list[str]) -> dict[str, tuple[np.ndarray, float]]:
    """Each side's vectors, and its texts per second."""
    vectors, seconds = defaultdict(list), defaultdict(float)
    for start in range(0, len(texts), ROUND):
        for name, encode in encoders.items():
            started = time.perf_counter()
            vectors[name].append(encode(texts[start : start + ROUND]))
            seconds[name] += time.perf_counter() - started
    return {name: (np.concatenate(vectors[name]), len(texts) / seconds[name]) for name in encoders}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--corpus", choices=["jsquad", "mtrag"], action="append", help="default: both")
    parser.add_argument("--backend", action="append", help="default: bfloat16 and int8")
    parser.add_argument("--limit", type=int, help="take this many passages and questions; recall is then left out")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        settings = Settings(home=home, embedding_model=Settings.model_fields["embedding_model"].default)
    encoders = sides(settings, args.backend or ["bfloat16", "int8"])
    split = get_embedder(settings.embedding_model, settings).split
    race(encoders, ["Load the models.", "And warm them up."])

    print(f"{'':<24}{'passages/s':>12}{'ratio':>7}{'questions/s':>13}{'ratio':>7}{'cosine':>9}{'recall@5':>10}")
    for name in args.corpus or ["jsquad", "mtrag"]:
        corpus = {"jsquad": jsquad, "mtrag": mtrag}[name](args.data)
        # First chunks, because plain `encode` would drop the rest of a text, and so do less work.
        passages = race(encoders, [split(text)[0] for text in list(corpus.documents.values())[: args.limit]])
        questions = race(encoders, [split(text)[0] for text, _ in corpus.questions[: args.limit]])
        (exact, slow), (_, slow_questions) = passages["plain float32"], questions["plain float32"]
        for side in encoders:
            (vectors, rate), (asked, question_rate) = passages[side], questions[side]
            recall = "" if args.limit else f"{recall_at_5(corpus, vectors, asked):.4f}"
            print(
                f"{name:<8}{side:<16}{rate:>12.1f}{rate / slow:>7.2f}{question_rate:>13.1f}"
                f"{question_rate / slow_questions:>7.2f}{(vectors * exact).sum(axis=1).mean():>9.4f}{recall:>10}",
                flush=True,
            )


if __name__ == "__main__":
    main()
