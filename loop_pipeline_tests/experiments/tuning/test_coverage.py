import json
import random

import pytest

from loop_pipeline.experiments.coverage import used_entries

ENGLISH = {
    "a": "Staging uses port 6432.",
    "b": "Production uses port 5432.",
    "c": "Restart the connection pooler with systemctl after any change to its configuration file.",
}
JAPANESE = {
    "a": "ステージングのポートは6432番です。",
    "b": "本番のポートは5432番です。",
    "c": "設定ファイルを変更した後は、接続プーラーを再起動してください。",
}


@pytest.mark.parametrize(
    ("answer", "used"),
    [
        ("Staging uses port 6432.", "a"),
        ("It's 6432", "a"),
        ("Use port 6432. After you change the configuration, restart the pooler.", "ac"),
        ("Staging is on port 6432 and production on 5432.", "ab"),
        ("Sorry, I don't know which port staging uses.", ""),
        ("", ""),
        ("See [1] and [3].", "ac"),
        ("See [1, 2].", "ab"),
        ("See [1-3].", "abc"),
        ("See [Source 2], not [7].", "b"),
        ("Read `ports[1]`.", ""),
    ],
)
def test_english_answers_use_what_they_cite_or_restate(answer, used):
    assert used_entries("Which port does staging use?", answer, "abc", ENGLISH) == list(used)


@pytest.mark.parametrize(
    ("answer", "used"),
    [
        ("ステージングでは６４３２番を使っています。", "a"),
        ("ポートは6432番です。設定の変更後はプーラーの再起動が必要です。", "ac"),
        ("申し訳ありませんが、ステージングのポートは分かりません。", ""),
        ("こちらをご覧ください【２】［３］", "bc"),
    ],
)
def test_japanese_answers_do_too(answer, used):
    assert used_entries("ステージングのポートは何番ですか？", answer, "abc", JAPANESE) == list(used)


def test_an_entry_can_be_cited_by_its_id_when_its_text_is_gone():
    assert used_entries("q", "Source: 3f9a2c71d0", ["77aa88bb99", "3f9a2c71d0"], {}) == ["3f9a2c71d0"]


def test_human_answers_are_traced_to_their_passages_and_not_to_others_of_the_collection(public_data):
    lines = (public_data / "mtrag-un" / "reference.jsonl").read_text("utf-8").splitlines()
    tasks = [task for task in map(json.loads, lines) if task["contexts"]]
    rng, traced, wrongly = random.Random(0), 0, 0
    for task in tasks:
        own = {passage["document_id"]: passage["text"] for passage in task["contexts"]}
        others = rng.sample([other for other in tasks if other["Collection"] == task["Collection"]], 3)
        texts = {other["contexts"][0]["document_id"]: other["contexts"][0]["text"] for other in others} | own
        used = set(used_entries(task["input"][-1]["text"], task["targets"][0]["text"], list(texts), texts))
        traced += bool(used & own.keys())
        wrongly += len(used - own.keys())
    assert traced / len(tasks) > 0.9
    assert wrongly / (3 * len(tasks)) < 0.05
