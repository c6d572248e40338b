import json
import random
from importlib import metadata
from unittest import mock

import pytest

from loop_pipeline.datasets.training.scores import compare, is_better, rate
from loop_pipeline.datasets.training.tuned_model import tune_model
from loop_pipeline.errors import InvalidInput, Outage


class Killed(BaseException):
    pass


@pytest.fixture
def configure(bench, tiny_model):
    """Twenty tasks, each with a run that cancels and succeeds, and one that refunds and fails."""

    def configure(**options):
        recipe = {"base_model": str(tiny_model), "epochs": 8, "learning_rate": 0.02, "batch_size": 2} | options
        training = {f"training_{name}": value for name, value in recipe.items()}
        bench.configure(datasets_sources="outcomes", datasets_validation_share=0.6, **training)

    for task in range(20):
        for tool, reward in (("cancel", 1), ("refund", 0)):
            called = ("tool_call", "{}", {"tool_name": tool, "metadata": {"reward": reward}})
            bench.log(f"{tool}{task}", ("user_input", f"Order {task * 37}"), called)
    bench.log("long", ("user_input", "Order " * 600), ("llm_response", "No.", {"metadata": {"reward": 1}}))
    configure()
    bench.run()
    return configure


@pytest.mark.filterwarnings("ignore:.*pin_memory")
def test_a_stopped_training_goes_on_to_the_same_adapter_and_only_a_real_gain_is_marked(bench, configure):
    def die_at_step_20(message):
        if message.startswith("Step 20 "):
            raise Killed

    def tune(progress=print):
        return tune_model(bench.store, bench.settings, progress=progress)

    configure(checkpoint_steps=6)
    with pytest.raises(Killed):
        tune(die_at_step_20)
    [checkpoints] = bench.settings.home.glob("tuned/*/checkpoints")
    (checkpoints / "checkpoint-24").mkdir()  # as if the kill had come while it was written
    messages = []
    with (
        mock.patch("loop_pipeline.datasets.training.lora.shutil", **{"rmtree.side_effect": Killed}),
        pytest.raises(Killed),
    ):
        tune(messages.append)
    tuned = tune()
    assert not checkpoints.exists()
    assert messages[0] == "Resuming from step 18"
    assert tuned.better
    assert tuned.examples["longer_than_context"] == 1
    for name in ("right_tool", "right_arguments"):
        assert (tuned.scores[name].base.value, tuned.scores[name].tuned.value) == (0, 1)
    assert tuned.scores["preference_accuracy"].tuned.value == 1
    assert tune(pytest.fail) == tuned

    resumed = (tuned.adapter / "adapter_model.safetensors").read_bytes()
    tuned.adapter.parent.rename(bench.settings.home / "resumed")
    assert (tune().adapter / "adapter_model.safetensors").read_bytes() == resumed

    configure(epochs=0.1, learning_rate=1e-9)
    assert not tune().better
    assert (bench.settings.home / "tuned/better").resolve().name == tuned.model_id
    rows = bench.store.query("SELECT * FROM tuned_models ORDER BY trained_at")
    version = bench.read("manifest.json")["version"]
    assert [(row["dataset_version"], row["better"]) for row in rows] == [(version, True), (version, False)]
    assert json.loads(rows[0]["scores"])["right_tool"]["gain"]["low"] > 0


def test_what_stands_in_the_way_of_training_is_named(bench, monkeypatch, tmp_path):
    def missing(name):
        raise metadata.PackageNotFoundError(name)

    with pytest.raises(InvalidInput, match="Set LOOP_TRAINING_BASE_MODEL"):
        tune_model(bench.store, bench.settings)
    bench.configure(training_base_model=str(tmp_path), datasets_validation_share=0)
    with pytest.raises(InvalidInput, match="no dataset version 'latest'"):
        tune_model(bench.store, bench.settings)
    bench.weather()
    bench.correct("w", (None, "final_answer", "Cold."))
    bench.run()
    with pytest.raises(Outage, match="Cannot load the model"):
        tune_model(bench.store, bench.settings)
    monkeypatch.setattr(metadata, "version", missing)
    with pytest.raises(Outage, match=r"pip install '\.\[train\]'"):
        tune_model(bench.store, bench.settings)


def test_calls_are_read_from_any_text_and_nested_objects_are_not_calls():
    from loop_pipeline.datasets.training.measures import calls_in

    inner = {"name": "b", "arguments": {}}
    text = f'Sure {{ {json.dumps({"name": "a", "arguments": inner})} and {{"name": "c", "parameters": {{}}}} {{"name"'
    assert calls_in(text) == [{"name": "a", "arguments": inner}, {"name": "c", "arguments": {}}]


def test_a_rate_has_wilsons_interval():
    estimate = rate([1] * 81 + [0] * 182)  # Newcombe (1998), the first example
    assert (round(estimate.low, 4), round(estimate.high, 4)) == (0.2553, 0.3662)


def test_luck_one_long_task_or_a_loss_elsewhere_does_not_make_a_model_better():
    def results(**rights):
        return {name: list(enumerate(each)) for name, each in rights.items()}

    def guesses():
        return results(**{name: [rng.random() < 0.6 for _ in range(30)] for name in "abc"})

    rng = random.Random(0)
    assert sum(is_better(compare(guesses(), guesses())) for _ in range(200)) <= 10
    assert not is_better(compare({"a": [("task", False)] * 50}, {"a": [("task", True)] * 50}))
    assert not is_better(compare(results(a=[0] * 30, b=[1] * 30), results(a=[1] * 30, b=[0] * 30)))
    assert not is_better(compare({"a": []}, {"a": []}))
    assert is_better(compare(results(a=[0] * 30, b=[1] * 30), results(a=[1] * 30, b=[1] * 30)))
