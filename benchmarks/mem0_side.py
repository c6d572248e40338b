"""Mem0's half of `versus_mem0`, run by the Python of Mem0's own environment: `mem0_side.py FOLDER MODEL DTYPE`.

Each line of its input is JSON: passages by id to add, or a question. It answers each with a line of the ids found.
"""

import json
import os
import sys
from pathlib import Path


def main(folder: str, model: str, dtype: str) -> None:
    os.environ.update(MEM0_TELEMETRY="False", HF_HUB_DISABLE_TELEMETRY="1", MEM0_DIR=folder)
    answers, sys.stdout = sys.stdout, sys.stderr
    from fastembed import SparseTextEmbedding
    from mem0 import Memory
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    qdrant = {"path": f"{folder}/qdrant", "on_disk": True, "embedding_model_dims": 384}
    embedder = {"model": model, "model_kwargs": {"model_kwargs": {"dtype": dtype}}}
    memory = Memory.from_config(
        {
            "embedder": {"provider": "huggingface", "config": embedder},
            "vector_store": {"provider": "qdrant", "config": qdrant},
            "llm": {"provider": "openai", "config": {"api_key": "never used, with infer=False"}},
        }
    )
    # Mem0 goes without keyword search if it cannot download this model, which is only a list of stop words.
    Path(folder, "english.txt").write_text("\n".join(ENGLISH_STOP_WORDS))
    memory.vector_store._bm25_encoder = SparseTextEmbedding("Qdrant/bm25", specific_model_path=folder)
    for request in map(json.loads, sys.stdin):
        hits = []
        if isinstance(request, str):
            hits = memory.search(request, top_k=5, filters={"user_id": "reader"})["results"]
        else:
            for passage_id, text in request.items():
                memory.add(text, user_id="reader", metadata={"passage_id": passage_id}, infer=False)
        print(json.dumps([hit["metadata"]["passage_id"] for hit in hits]), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
