"""With real models. The largest of the defaults is left to the benchmark."""

import pytest

from loop_pipeline.errors import Outage
from loop_pipeline.knowledge.leaks import find_leaks
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store
from loop_pipeline.text.masking import Masker, mask, mask_names
from loop_pipeline.text.names.recognizer import Recognizer
from loop_pipeline.text.sensitive import TextSpan
from loop_pipeline_tests.forget.stores import correct, files_holding, run_all
from loop_pipeline_tests.knowledge.conversations import learn, retrieval, talk, texts

MODELS, NOT_NAMES = ("dslim/bert-base-NER", "ja_ginza"), frozenset({"Jenkins", "のぞみ"})


@pytest.fixture(scope="module", autouse=True)
def _unload():
    yield
    mask_names(())


@pytest.fixture
def names():
    mask_names(MODELS, NOT_NAMES)


@pytest.mark.parametrize(
    "text, masked",
    [
        ("Hi, this is Priya Raghavan, I live at 42 Elm Street apt 3", "Hi, this is [NAME], I live at [ADDRESS]"),
        ("Ship to 9 Mill Lane\nLeeds LS1 4AP\nThanks for the help.", "Ship to [ADDRESS]\nThanks for the help."),
        ("山田太郎です。住所は東京都千代田区丸の内１－２－３です。", "[NAME]です。住所は[ADDRESS]です。"),
        ("昨日、渡辺部長に報告しました。", "昨日、[NAME]部長に報告しました。"),
        ('{"id": "A7", "note": "Call Omar Haddad back"}', '{"id": "A7", "note": "Call [NAME] back"}'),
        ("Ask Jenkins to deploy PostgreSQL 16 to Frankfurt.", None),
        ("京都から名古屋までのぞみで行きます。", None),
    ],
)
def test_names_and_addresses_go_and_products_and_places_stay(names, text, masked):
    assert mask(text) == (masked or text)


def test_a_name_past_the_first_window_is_found_and_keeps_its_number(names):
    filler, masker = "ok, " * 200, Masker()
    assert masker.mask(f"{filler}and my name is Ingrid Solberg.") == f"{filler}and my name is [NAME_1]."
    assert masker.mask("I am Tom Okafor, and Ingrid Solberg sent me.") == "I am [NAME_2], and [NAME_1] sent me."


@pytest.mark.parametrize(
    "text, marked, whole",
    [
        ("Visit 12 Elm St. Please call first.", "Elm", "12 Elm St"),
        ("It is Rua do Ouro 5, 1100-060 Lisboa, Portugal. Thanks", "Ouro", "Rua do Ouro 5, 1100-060 Lisboa, Portugal"),
        ("Write to P.O. Box 77, Tulsa OK 74101 by Monday", "", "P.O. Box 77, Tulsa OK 74101"),
        ("送り先は〒530-0001 大阪市北区梅田三丁目1番3号まで", "", "530-0001 大阪市北区梅田三丁目1番3号"),
        ("Post it to Lindenstraße 12, 10969 Berlin today", "", "Lindenstraße 12, 10969 Berlin"),
        ("We fly to Lisbon in May", "Lisbon", None),
        ("Use Windows 11 Home on 2 drives, or the Test Suite 4", "", None),
    ],
)
def test_an_address_is_completed_from_a_part(text, marked, whole):
    recognizer = Recognizer([lambda text: [TextSpan(at := text.index(marked), at + len(marked), "ADDRESS")]])
    assert [text[start:end] for start, end, _ in recognizer.find(text)] == [whole] * bool(whole)


def test_the_setting_reaches_knowledge_logged_queries_and_datasets(settings):
    mask_names(())
    store = open_store(Settings(mask_names=True, name_models=MODELS, not_names="Jenkins"))
    [search] = retrieval()
    steps = ["Who approves refunds?", [search | {"content": "refund for Omar Haddad"}], "Ingrid Solberg approves them."]
    learn(store, talk("t", *steps, user_id="u1"))
    correct(store, "t", "Refunds are approved by Tom Okafor.")
    run_all(store)
    assert texts(store) == ["Q: Who approves refunds?\nA: Refunds are approved by [NAME]."]
    assert store.column("SELECT query FROM retrieval_metrics") == ["refund for [NAME]"]
    assert files_holding(settings, "approved by [NAME_") == {"datasets", "dataset-shards"}
    assert not files_holding(settings, "Solberg", "Okafor", "Haddad")
    assert not find_leaks(store)


@pytest.mark.parametrize("model", ["./no/such/folder", "intfloat/e5-small-v2"])
def test_a_model_that_is_missing_or_of_another_kind_stops_the_work(settings, model):
    store = open_store(Settings(mask_names=True, name_models=model))
    open_store(settings)
    with pytest.raises(Outage, match="LOOP_NAME_MODELS"):
        learn(store, talk("t", "Who approves refunds?", "Ingrid Solberg approves them."))
    assert texts(store) == []
