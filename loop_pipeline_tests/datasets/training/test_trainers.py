"""The recipe in the docs, run with TRL's real trainers and a tiny model."""

import math
import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[3] / "docs" / "training.md"
CALL = '<tool_call>\n{"name": "find", "arguments": {"city": "%s"}}\n</tool_call>'


@pytest.mark.filterwarnings("ignore:.*pin_memory")
def test_the_documented_recipe_trains_four_trainers_on_their_files(bench, monkeypatch, tmp_path, tiny_model):
    bench.configure(datasets_validation_share=0, datasets_sources="corrections,outcomes,feedback,step_labels")
    bench.weather()
    bench.log("w", ("feedback", "negative"))
    labels = [{"step_index": 0, "verdict": "wrong"}, {"step_index": None, "verdict": "right"}]
    edits = [{"step_index": 0, "edited_text": "find(city='Oslo')"}]
    bench.load({"trace_id": "w", "annotator": "a1", "edits": edits, "labels": labels})
    for answer, thumb in (("3", "positive"), ("4", "negative")):
        adding = [("tool_call", '{"a": 1, "b": 2}', {"tool_name": "add"}), ("tool_result", "3")]
        bench.log(answer, ("user_input", "1+2?"), *adding, ("llm_response", answer), ("feedback", thumb))
    bench.run()

    monkeypatch.chdir(bench.settings.home)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    [recipe] = [code for code in re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL) if "KTO" in code]
    names = {}
    exec(recipe.replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(tiny_model)), names)

    sft, dpo, kto, decode = names["sft"], names["dpo"], names["kto"], names["tokenizer"].decode
    for trainer, examples in ((sft, 3), (dpo, 2), (kto, 3), (names["reward"], 2)):
        assert (trainer.state.global_step, len(trainer.train_dataset)) == (2, examples)
        assert 0 < trainer.state.log_history[-1]["train_loss"] < math.inf
    batch = sft.data_collator([sft.train_dataset[0]])
    learned = decode([token for token in batch["labels"][0].tolist() if token >= 0])
    assert learned == CALL % "Oslo" + "<|im_end|>\n"
    pair = dpo.train_dataset[0]
    assert '"name": "find"' in decode(pair["prompt_ids"])
    assert CALL % "Oslo" in decode(pair["chosen_ids"])
    assert CALL % "Olso" in decode(pair["rejected_ids"])
    thumbs = {decode(row["completion_ids"]).partition("<")[0]: row["label"] for row in kto.train_dataset}
    assert thumbs == {"3": True, "4": False, "I cannot tell.": False}

    [steps] = names["examples"]("stepwise")
    assert (steps["completions"][0], steps["labels"]) == ('find({"city": "Olso"})', [False, True])
