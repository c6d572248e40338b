"""Seeded property tests of the file readers."""

import csv
import io
import json
import random
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.files import json_files
from loop_pipeline.ingest.files.opening import read_file
from loop_pipeline.ingest.files.records import Unreadable
from loop_pipeline.ingest.formats.format import well_shaped
from loop_pipeline.ingest.formats.langfuse import read_langfuse
from loop_pipeline.ingest.otel.assembly import assemble
from loop_pipeline.ingest.otel.intake import check_span, read_request
from loop_pipeline.ingest.otel.spans import Span
from loop_pipeline.ingest.writing.validation import Validator
from loop_pipeline.settings import Settings

seeded = settings(derandomize=True, deadline=None, max_examples=60)
SETTINGS = Settings.model_construct()
VALIDATOR = Validator(SETTINGS)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**62), 2**62)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)
RECORDS = st.lists(st.fixed_dictionaries({"value": VALUES}), min_size=1, max_size=4)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def read(name, text):
        (folder / name).write_bytes(text.encode())
        return [record for _, record in read_file(folder / name, SETTINGS)]

    return read


@seeded
@given(RECORDS, st.sampled_from([None, 0, 2]), st.booleans(), st.booleans(), st.integers(1, 9))
def test_json_gives_its_records_in_any_layout_and_wherever_a_read_ends(read, records, indent, array, ascii, chunk):
    text = "\n".join(json.dumps(part, indent=indent, ensure_ascii=ascii) for part in ([records] if array else records))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_files, "_PIECE", chunk)
        assert read("a.json", text) == records


@seeded
@given(RECORDS, st.data())
def test_a_json_array_cut_anywhere_gives_only_true_records_and_says_that_it_is_cut(read, records, data):
    text = json.dumps(records, indent=1)
    *whole, last = read("a.json", text[: data.draw(st.integers(1, len(text) - 1))])
    assert whole == records[: len(whole)]
    assert isinstance(last, Unreadable) and last.cut_short


@seeded
@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\0"), min_size=1), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_csv_gives_back_any_text(read, texts, delimiter, ending):
    file = io.StringIO()
    rows = [["event_type", "content"], *(["document", text] for text in texts)]
    csv.writer(file, delimiter=delimiter, lineterminator=ending).writerows(rows)
    assert [row["content"] for row in read("a.csv", file.getvalue())] == texts


@seeded
@given(st.dictionaries(st.sampled_from(["content", "turn_id", "timestamp", "metadata", "tags", "reward"]), VALUES))
def test_any_row_is_refused_or_fit_to_store(fields):
    try:
        event = VALIDATOR.check({"trace_id": "t", "event_type": "user_input", "content": "", **fields})
    except InvalidInput as error:
        assert any(name in str(error) for name in fields)
    else:
        assert isinstance(json.loads(event.metadata), dict)
        assert isinstance(event.content, str) and isinstance(event.turn_id, str)
        assert event.timestamp is None or 2023 <= event.timestamp.year <= datetime.now(UTC).year + 1


def damaged(value, rng):
    if rng.random() < 0.01:
        return rng.choice([None, 0, -1, "", "x", [], {}, [None], [[]], {"role": 5}, True, 1e300])
    if isinstance(value, dict):
        return {key: damaged(member, rng) for key, member in value.items()}
    if isinstance(value, list):
        return [damaged(member, rng) for member in value]
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            return json.dumps(damaged(json.loads(value), rng))
    return value


def test_the_spans_that_pass_from_a_damaged_export_still_make_storable_events(public_data):
    exports = [json.loads(path.read_text()) for path in sorted(public_data.glob("langfuse/*.json"))]
    runs = [json.loads(path.read_text()) for path in sorted(public_data.glob("otlp/strands-evals/*.json"))]
    made = 0
    for seed in range(40):
        rng = random.Random(seed)
        for sample in exports + runs:
            spans = []
            with suppress(InvalidInput), well_shaped():
                if sample in exports:
                    spans = [
                        check_span(span, VALIDATOR)
                        for span in read_langfuse(damaged(sample, rng))
                        if isinstance(span, Span)
                    ]
                else:
                    spans = [span for raw in sample for span in read_request(damaged(raw, rng), VALIDATOR)[0]]
            for entry in assemble(spans):
                made += bool(VALIDATOR.check({**vars(entry.step), "trace_id": "t", "timestamp": entry.time}))
    assert made > 1000
