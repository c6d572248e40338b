import pytest

from loop_pipeline.errors import InvalidInput
from loop_pipeline.experiments.evaluation.questions import Question, read_questions

MEANT = [Question(query="Port, please?", relevant=["a", "7"], user_id="12"), Question(query="天気は", relevant=[])]
SAME = {
    "a.jsonl": '{"query": "Port, please?", "relevant": ["a", 7], "user_id": 12}\n\n{"Query": "天気は", "relevant": []}',
    "a.json": '[{"query": "Port, please?", "relevant": "a;7", "userId": "12"},\n{"query": "天気は", "relevant": ""}]',
    "json.csv": 'query,relevant,user_id\n"Port, please?","[""a"", ""7""]",12\n天気は,[],\n',
    "pandas.csv": ',query,relevant,user_id\n0,"Port, please?","[\'a\', 7]",12.0\n1,天気は,[],\n',
    "excel.csv": "\ufeffOur questions;;\r\n;;\r\nQuery;Relevant;User ID\r\nPort, please?;a, 7;12\r\n;;\r\n天気は;;\r\n",
    "typed.csv": 'query, relevant, user-id\n"Port, please?", a | 7, 12\n天気は\n',
    "pasted.csv": '```csv\nquery,relevant,user_id\n"Port, please?",a|7,12\n天気は,,\n```\n',
    "lines.tsv": 'relevant\tquery\tnote\tuser_id\n"a\n7"\tPort, please?\tchecked\t12\n\t天気は\t\t\n',
}
BAD = {
    "question,answer\nWhy?,a\n": "no row names the columns query and relevant",
    "query,relevant\nWhy?,a,b\n": "line 2 has more cells",
    'query,relevant\n"Why?,a\nHow?,b\n': "Check its quotes",
    "query,relevant\nWhy?,1.23457E+11\n": "line 2: relevant: a spreadsheet rounded",
    "query,relevant\n,a\n": "line 2: query",
    "query,relevant\n": "holds no questions",
    '{"query": "a", "relevant": []}\n{"query": "b"}': "line 2 has no relevant",
    '{"query": "a", "relevant": []}\n{"query": "b", ': "line 2 is not valid JSON",
    '{"query": "a", "relevant": {"x": 1}}': "line 1: relevant",
}


@pytest.mark.parametrize("name", SAME)
def test_a_set_reads_the_same_however_it_was_saved(tmp_path, name):
    (tmp_path / name).write_bytes(SAME[name].encode())
    assert read_questions(tmp_path / name) == MEANT


@pytest.mark.parametrize("text", BAD, ids=BAD.values())
def test_a_bad_row_is_named(tmp_path, text):
    (tmp_path / "set").write_text(text)
    with pytest.raises(InvalidInput, match=BAD[text]):
        read_questions(tmp_path / "set")
