"""Does a small model do more of WorkBench's held-out tasks when tuned on our files than on all runs?

python -m benchmarks.training     # each model and its episodes are saved, and a stopped run goes on
"""

import argparse
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import PeftModel

from benchmarks.agent import workbench
from benchmarks.agent.report import paired_difference
from benchmarks.agent.sandbox import Office, verdict
from benchmarks.agent.workbench import Call, Task
from loop_pipeline.datasets.stages import dataset_stages
from loop_pipeline.datasets.training.model import TrainableModel
from loop_pipeline.datasets.training.tuned_model import read_examples, tune_model
from loop_pipeline.datasets.versions import Destination
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.outcomes.intervals import wilson
from loop_pipeline.runs.values import parse
from loop_pipeline.service import Service
from loop_pipeline.settings import Settings
from loop_pipeline.store.embedded.engine import Engine

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
ARMS = "untuned", "all runs", "ours"
# So that two cores can train on it, the model sees no definitions of tools and no system prompt, and writes no prose.
TEMPLATE = (
    "{% for message in messages if message.role != 'system' %}<|im_start|>{{ message.role }}\n"
    "{% for call in message.tool_calls or [] %}{{ call.function.name }} {{ call.function.arguments | tojson }}"
    "{% else %}{{ 'done' if message.role == 'assistant' else message.content }}{% endfor %}<|im_end|>"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_MOST_STEPS, _MOST_REPLY_TOKENS, _MOST_RESULT_CHARS, _AT_ONCE = 6, 90, 120, 18


def shortened(result: Any) -> str:
    """A list of records is shown as their ids."""
    if isinstance(result, list):
        return json.dumps([next(iter(each.values())) if isinstance(each, dict) else each for each in result[:5]])
    return str(result)[:_MOST_RESULT_CHARS]


def logs(arm: str) -> list[dict[str, Any]]:
    """For `all runs`, every run counts as a success."""
    runs = workbench.runs_of(workbench.LEARN)
    for message in (message for run in runs for message in run["messages"] if message["role"] == "tool"):
        message["content"] = shortened(parse(message["content"]))
    return [run | {"reward": 1} for run in runs] if arm == "all runs" else runs


def train(arm: str, folder: Path, examples: int) -> Path:
    """From the logs to the adapter, as the assets do it. Each arm is trained on the same number of examples."""
    recipe = {"learning_rate": 2e-3, "batch_size": 2, "base_model": str(folder / "base"), "checkpoint_steps": 20}
    options = {"clickhouse_url": None, "datasets_sources": "outcomes", "datasets_validation_share": 0}
    settings = Settings(home=folder / arm, **options, **{f"training_{name}": each for name, each in recipe.items()})
    try:
        service, destination = Service(settings), Destination(settings)
        service.log(logs(arm))
        for stage in dataset_stages(service.store, settings):
            run_stage(service.store, stage)
        rows = len(read_examples(destination, destination.find("latest"))["sft_train"])
        print(f"{arm}: {rows} examples", flush=True)
        settings = settings.model_copy(update={"training_epochs": examples / rows})
        return tune_model(service.store, settings, progress=lambda message: print(message, flush=True)).adapter
    finally:
        Engine(settings.home).stop()


@dataclass
class Episode:
    """Addresses reach the model as placeholders, as they do in its training files."""

    task: Task
    messages: list[dict[str, Any]]
    office: Office = field(default_factory=Office)
    calls: list[Call] = field(default_factory=list)
    placeholders: dict[str, str] = field(default_factory=dict)

    def take(self, reply: str) -> bool:
        """Makes the call, and says whether the episode goes on."""
        name, _, arguments = reply.partition(" ")
        for address, placeholder in self.placeholders.items():
            arguments = arguments.replace(placeholder, address)
        if not isinstance(given := parse(arguments), dict) or (name, given) in self.calls[-1:]:
            return False
        self.calls.append((name, given))
        result = re.sub(r"[\w.]+@[\w.]+", self._placeholder, shortened(self.office.call(name, given)))
        call = {"function": {"name": name, "arguments": parse(reply.partition(" ")[2])}}
        self.messages += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": result}]
        return True

    def _placeholder(self, address: re.Match[str]) -> str:
        return self.placeholders.setdefault(address[0], f"[EMAIL_{len(self.placeholders) + 1}]")


@torch.inference_mode()
def replies(model: TrainableModel, episodes: list[Episode]) -> list[str]:
    prompts = [model.tokens({"prompt": each.messages, "tools": None}) for each in episodes]
    inputs = model.tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
    written = model.network.generate(**inputs, max_new_tokens=_MOST_REPLY_TOKENS, do_sample=False)
    return model.tokenizer.batch_decode(written[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


def play(model: TrainableModel, tasks: list[Task]) -> list[dict[str, Any]]:
    going = episodes = [Episode(task, [{"role": "user", "content": task.query}]) for task in tasks]
    for _ in range(_MOST_STEPS):
        batches = [going[start : start + _AT_ONCE] for start in range(0, len(going), _AT_ONCE)]
        going = [e for some in batches for e, reply in zip(some, replies(model, some), strict=True) if e.take(reply)]
    return [dict(zip(("done", "wrong"), verdict(e.task, e.calls), strict=True), calls=e.calls) for e in episodes]


def report(results: dict[str, list[dict[str, Any]]], tasks: list[Task]) -> None:
    needs_change = np.array([bool(task.expected) for task in tasks])
    done = {arm: np.array([each["done"] for each in episodes]) for arm, episodes in results.items()}
    print(f"{len(tasks)} tasks, of which {needs_change.sum()} need a change")
    for arm, each in done.items():
        interval = "{:.0%} to {:.0%}".format(*wilson(each.sum(), len(each)))
        wrong = sum(episode["wrong"] for episode in results[arm])
        print(f"{arm}: done {each.sum()} ({interval}), {each[needs_change].sum()} with a change; wrong changes {wrong}")
        if arm != "ours" and "ours" in done:
            print(f"    ours against it: {paired_difference(each, done['ours'])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--examples", type=int, default=500, help="How many each model is trained on.")
    parser.add_argument("--out", type=Path, default=Path(".benchmarks/training"))
    args = parser.parse_args()
    folder, tasks = args.out.resolve(), workbench.tasks(workbench.REPORT)
    if not (folder / "base").exists():
        base = TrainableModel.load(BASE)
        base.tokenizer.chat_template, base.tokenizer.response_template = TEMPLATE, None
        for piece in (base.network, base.tokenizer):
            piece.save_pretrained(folder / "base")
    saved = {arm: folder / f"{arm}.json" for arm in ARMS}
    for arm in (arm for arm in args.arms if not saved[arm].exists()):
        adapter = None if arm == "untuned" else train(arm, folder, args.examples)
        model = TrainableModel.load(str(folder / "base"))
        assert model.template == "own"
        if adapter:
            model.network = PeftModel.from_pretrained(model.network, adapter).merge_and_unload()
        saved[arm].write_text(json.dumps(play(model, tasks)))
    report({arm: json.loads(path.read_bytes()) for arm, path in saved.items() if path.exists()}, tasks)


if __name__ == "__main__":
    main()
