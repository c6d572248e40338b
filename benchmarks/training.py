"""Whether a model gets better on our files: SmolLM2-135M learns from the logs of an agent that routes requests.

The requests and their true intents are CLINC150's. The agent, its outcomes and its corrections are simulated.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from loop_pipeline.cli.app import print_table
from loop_pipeline.datasets.examples import Row, functions
from loop_pipeline.datasets.stages import dataset_stages
from loop_pipeline.datasets.training.measures import measure
from loop_pipeline.datasets.training.model import TrainableModel
from loop_pipeline.datasets.training.scores import Results, by_task, compare, rate
from loop_pipeline.datasets.training.tuned_model import TunedModel, read_examples, tune_model
from loop_pipeline.datasets.versions import Destination
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store
from loop_pipeline.store.embedded.engine import Engine

DATA = Path(__file__).parents[2] / "shared" / "data" / "clinc150" / "data_full.json"
BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
ACTIONS = {
    "bank": ["balance", "transfer", "transactions", "pay_bill"],
    "card": ["credit_limit", "credit_score", "report_lost_card", "rewards_balance"],
    "travel": ["book_flight", "book_hotel", "flight_status", "exchange_rate"],
    "car": ["gas", "mpg", "tire_pressure", "directions"],
    "home": ["calendar", "reminder", "shopping_list", "todo_list"],
}
TOOL_OF = {action: tool for tool, actions in ACTIONS.items() for action in actions}
TOOLS = [
    {
        "type": "function",
        "function": {"name": tool, "parameters": {"type": "object", "properties": {"action": {"enum": actions}}}},
    }
    for tool, actions in ACTIONS.items()
]
WRONG_REWARDS, CORRECTED = 0.05, 0.25
# The tools' definitions would be nine tenths of each example, so this template leaves them out.
SHORT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}"
    "{% for call in message.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}<|im_end|>{{ '\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
Request = tuple[str, str]


def weak_agent(known: list[Request], requests: list[Request]) -> KNeighborsClassifier:
    """Goes by the nearest of a few known requests, as many as make it wrong about a third of the time.

    Its mistakes follow from the wording, as a real agent's do. Random ones would cancel out in training.
    """
    texts, actions = zip(*requests, strict=True)
    by_action = [[request for request in known if request[1] == action] for action in TOOL_OF]
    agents = []
    for count in range(1, 11):
        few = [request for group in by_action for request in group[:count]]
        agents.append(make_pipeline(TfidfVectorizer(), KNeighborsClassifier(1)).fit(*zip(*few, strict=True)))
    return min(agents, key=lambda agent: abs(agent.score(texts, actions) - 2 / 3))


def call_of(action: str) -> Row:
    call = {"name": TOOL_OF[action], "arguments": {"action": action}}
    return {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": call}]}


def simulate(requests: list[Request], routed: list[str], rng: random.Random) -> tuple[list[Row], list[Row]]:
    runs, corrections = [], []
    for number, ((text, action), chosen) in enumerate(zip(requests, routed, strict=True)):
        reward = int((chosen == action) != (rng.random() < WRONG_REWARDS))
        messages = [{"role": "user", "content": text}, call_of(chosen)]
        runs.append({"id": f"run{number}", "messages": messages, "tools": TOOLS, "reward": reward})
        if not reward and chosen != action and rng.random() < CORRECTED:
            edit = {"step_index": 0, "field": "action", "edited_text": f"{TOOL_OF[action]}(action='{action}')"}
            corrections.append({"trace_id": f"run{number}", "annotator": "simulated", "edits": [edit]})
    return runs, corrections


def learn(home: Path, base: Path, records: list[Row], epochs: float) -> tuple[TunedModel, list[Row]]:
    """From `loop ingest` to the tuned model. Gives its training examples too."""
    home.mkdir(exist_ok=True)
    (home / "logs.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    recipe = {"training_epochs": epochs, "training_learning_rate": 1e-3, "training_base_model": str(base)}
    settings = Settings(home=home, clickhouse_url=None, datasets_sources="corrections,outcomes", **recipe)
    try:
        command = [sys.executable, "-m", "loop_pipeline.cli", "ingest", home / "logs.jsonl"]
        subprocess.run(command, env={"LOOP_HOME": str(home), "PYTHONPATH": str(Path(__file__).parents[1])}, check=True)
        store, destination = open_store(settings), Destination(settings)
        for stage in dataset_stages(store, settings):
            run_stage(store, stage)
        tuned = tune_model(store, settings, progress=lambda message: print(message, flush=True))
        return tuned, read_examples(destination, destination.find("latest"))["sft_train"]
    finally:
        Engine(home).stop()


def examine(model: TrainableModel, tests: list[Request]) -> Results:
    lines = [
        {"task": text, "prompt": [{"role": "user", "content": text}], "completion": [call_of(action)], "tools": TOOLS}
        for text, action in tests
    ]
    return measure(model, lines, [], batch_size=50)


def judge(tests: list[Request], routed: list[str]) -> Results:
    pairs = list(zip(tests, routed, strict=True))
    return {
        "right_tool": [(text, TOOL_OF[action] == TOOL_OF[chosen]) for (text, action), chosen in pairs],
        "right_arguments": [(text, action == chosen) for (text, action), chosen in pairs],
    }


def main() -> None:
    from peft import PeftModel

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=1000)
    parser.add_argument("--tests", type=int, default=450)
    parser.add_argument("--epochs", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, help="Keep the work here. A run that was stopped goes on.")
    arguments = parser.parse_args()
    rng, data = random.Random(arguments.seed), json.loads(DATA.read_bytes())
    known, logged, tests = ([(t, a) for t, a in data[split] if a in TOOL_OF] for split in ("val", "train", "test"))
    known, logged = rng.sample(known, len(known)), rng.sample(logged, arguments.logs)
    tests = rng.sample(tests, arguments.tests)
    tests = [request for request in tests if request[0] not in dict(logged)]

    agent = weak_agent(known, logged)
    routed = agent.predict([text for text, _ in logged]).tolist()
    runs, corrections = simulate(logged, routed, rng)
    wrong = sum(chosen != action for chosen, (_, action) in zip(routed, logged, strict=True))
    print(f"{len(runs)} runs, {wrong} of them wrong, {len(corrections)} corrected", flush=True)

    results = {"the agent": judge(tests, agent.predict([text for text, _ in tests]).tolist())}
    with tempfile.TemporaryDirectory() as scratch:
        folder, model = (arguments.folder or Path(scratch)).resolve(), TrainableModel.load(BASE)
        with_tools = examine(model, tests[::10])
        model.tokenizer.chat_template, model.tokenizer.response_template = SHORT_TEMPLATE, None
        for piece in (model.network, model.tokenizer):
            piece.save_pretrained(folder / "base")
        results["base model"] = examine(model, tests)
        # Unfiltered: every run counts as a success, and there are no corrections.
        for name, records in (("unfiltered", [run | {"reward": 1} for run in runs]), ("ours", runs + corrections)):
            tuned, examples = learn(folder / name, folder / "base", records, arguments.epochs)
            print(name, tuned.as_metadata(), f"{time.process_time():.0f} CPU seconds so far", flush=True)
            model = TrainableModel.load(str(folder / "base"))
            model.network = PeftModel.from_pretrained(model.network, tuned.adapter).merge_and_unload()
            results[name] = examine(model, tests)

    labelled = [(e["prompt"][0]["content"], functions(e["completion"][0])[0]["arguments"]["action"]) for e in examples]
    classifier = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)).fit(*zip(*labelled, strict=True))
    results["TF-IDF on our files"] = judge(tests, classifier.predict([text for text, _ in tests]).tolist())
    report(results, with_tools)


def report(results: dict[str, Results], with_tools: Results) -> None:
    measures = ("right_tool", "right_arguments")
    print_table(
        {"model": name, "requests": len(each["right_tool"]), **{m: f"{rate(by_task(each[m])):.3f}" for m in measures}}
        for name, each in (results | {"base model, shown the tools": with_tools}).items()
    )
    gains = {name: compare(each, results["ours"]) for name, each in results.items() if name != "ours"}
    print_table({"ours over": name, **{m: f"{each[m].gain:+.3f}" for m in measures}} for name, each in gains.items())
    print(f"{time.process_time():.0f} CPU seconds")
    if any(gains[name][m].gain.low <= 0 for name in ("base model", "unfiltered") for m in measures):
        raise SystemExit("The gain is not beyond the interval.")


if __name__ == "__main__":
    main()
