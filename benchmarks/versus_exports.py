"""Our int8 graph beside the exports of the same model, on ONNX Runtime and, if it is installed, on OpenVINO.

Each side embeds one text at a time on one thread, and they take turns. Times are CPU time.
"""

import argparse
import importlib.util
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.corpora import DATA, jsquad, mtrag
from loop_pipeline.models.local.download import find_model
from loop_pipeline.models.local.onnx_backend import Int8Model, onnxruntime

Inputs = dict[str, np.ndarray]
Run = Callable[[Inputs], np.ndarray]


def on_onnx_runtime(path: Path) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [each.name for each in session.get_inputs()]
    return lambda inputs: session.run(None, {name: inputs[name] for name in names})[0]


def on_openvino(path: Path, calibration: list[Inputs]) -> dict[str, Run]:
    """In the precision that it picks for the processor, and in static int8 as sentence-transformers makes it."""
    sys.modules["openvino_telemetry"] = None  # both then do without it
    import nncf
    import openvino

    model = openvino.Core().read_model(path)
    names = [each.any_name for each in model.inputs]
    samples = nncf.Dataset([{name: inputs[name] for name in names} for inputs in calibration])
    quantized = nncf.quantize(
        model.clone(), samples, model_type=nncf.ModelType.TRANSFORMER, subset_size=len(calibration)
    )

    def run(variant: "openvino.Model") -> Run:
        compiled = openvino.compile_model(variant, "CPU", {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False})
        return lambda inputs: compiled({name: inputs[name] for name in names})[0]

    return {"OpenVINO": run(model), "OpenVINO int8": run(quantized)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("exports", type=Path, help="the folder that optimum_side.py wrote")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--limit", type=int, default=24, help="passages and questions of each corpus")
    args = parser.parse_args()
    files = find_model(args.model)
    ours = Int8Model(files)

    def inputs(text: str) -> Inputs:
        ids = np.array([ours.tokenizer.encode(text).ids])
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    def pooled(run: Run) -> Callable[[str], np.ndarray]:
        return lambda text: run(inputs(text))[0][: 1 if files.pooling == "cls" else None].mean(axis=0)

    def sample(texts: list[str], start: int = 0) -> list[str]:
        spread = texts[start :: len(texts) // args.limit][: args.limit]
        return [ours.encoder("document", "").split(text)[0] for text in spread]

    corpora = [jsquad(args.data), mtrag(args.data)]
    kinds = {
        "passages": [text for corpus in corpora for text in sample(list(corpus.documents.values()))],
        "questions": [text for corpus in corpora for text in sample([each[0] for each in corpus.questions])],
    }
    runs = {path.stem: on_onnx_runtime(path) for path in sorted(args.exports.glob("onnx/*.onnx"))}
    if importlib.util.find_spec("openvino"):
        others = [text for corpus in corpora for text in sample(list(corpus.documents.values()), start=1)]
        runs |= on_openvino(args.exports / "onnx/model.onnx", list(map(inputs, others[::2])))
    sides = {name: pooled(run) for name, run in runs.items()} | {"ours": ours.vector}

    print(f"{'':<36}{'ms':>8}{'over ours':>11}{'least cosine':>14}")
    for kind, texts in kinds.items():
        seconds, vectors = dict.fromkeys(sides, 0.0), {name: [] for name in sides}
        for start in range(0, len(texts), 12):
            for name, embed in sides.items():
                embed(texts[start - 1])  # brings its weights back into the processor's cache
                started = time.process_time()
                vectors[name] += [row / np.linalg.norm(row) for row in map(embed, texts[start : start + 12])]
                seconds[name] += time.process_time() - started
        for name, spent in seconds.items():
            least = (np.array(vectors[name]) * vectors["model"]).sum(axis=1).min()
            print(
                f"{kind:<11}{name:<25}{spent / len(texts) * 1000:>8.1f}{spent / seconds['ours']:>11.2f}{least:>14.4f}"
            )


if __name__ == "__main__":
    main()
