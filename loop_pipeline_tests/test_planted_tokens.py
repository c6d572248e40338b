"""No token that fewer than three users met reaches another user, through any door. The logs are model-written."""

import json
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import anyio
import pytest
from fastapi.testclient import TestClient
from mcp import Client

from benchmarks.corpora import run_assets
from loop_pipeline import Loop
from loop_pipeline.advice.playbook.versions import write_version
from loop_pipeline.web.app import create_app
from loop_pipeline.web.mcp import create_server
from loop_pipeline_tests.knowledge.conversations import current

SCRIPTS = [
    "bcdfghjklmnpqrstvwxz",
    "BCDFGHJKLMNPQRSTVWXZ",
    "бвгджзклмнпрстфхцчш",
    "βγδζθκλμνξπρτφχψ",
    "بتثجحخدذرزسشصضطظعغ",
    "कखगघचछजझटठडढणतथद",
    "กขคงจฉชซญฎฏฐฑฒณด",
    "琥珀鯨麒麟薔薇檸檬蝶鶴亀嵐楓梟",
    "ザジズゼゾパピプペポヌネ",
    "ざじずぜぞぱぴぷぺぽぬね",
    "갉닭밟삶앉젊핥훑읊끓",
]
EXCHANGES = [
    ("When does the mail room close{}?", "The mail room{} closes at 16:30.{}"),
    ("Which floor is the canteen on{}?", "The canteen{} is on floor 9.{}"),
    ("経費精算の締め日{}はいつですか？", "経費精算の締め日{}は毎月25日です。{}"),
    ("年假{}有多少天？", "员工{}每年有15天年假。{}"),
    ("Сколько стоит доставка{}?", "Доставка{} стоит 500 рублей.{}"),
]
TASK = "Pause the gym membership{} for six weeks"
USERS = [f"user-{number}" for number in range(6)]


class Logs:
    """Conversations that tell all users the same, with tokens that one or two of them met planted in every field."""

    def __init__(self, seed):
        self.rng, self.events, self.met = random.Random(seed), [], defaultdict(set)
        self.time = datetime(2025, 3, 1, tzinfo=UTC)
        for user in USERS:
            for _ in range(2):
                for question, answer in self.rng.sample(EXCHANGES, 3):
                    self.chat(user, question, answer)
                self.task(user)

    def token(self, user):
        """A new one, or one that the user or a single other user has met."""
        again = [token for token, users in self.met.items() if len(users | {user}) <= 2]
        new = "".join(self.rng.choices(self.rng.choice(SCRIPTS), k=7))
        token = self.rng.choice(again[-12:]) if again and self.rng.random() < 0.4 else new
        self.met[token].add(user)
        return token

    def fill(self, text, user):
        slots = range(text.count("{}"))
        return text.format(*(f" {self.token(user)}" * (self.rng.random() < 0.4) for _ in slots))

    def log(self, user, steps, **metadata):
        trace = {"trace_id": f"{self.token(user)}-{len(self.events)}", "user_id": user, "turn_id": self.token(user)}
        trace |= {"segment": self.token(user)} if self.rng.random() < 0.3 else {}
        for event_type, content, *tool_name in [("system", f"You serve {self.token(user)}."), *steps]:
            self.time += timedelta(seconds=1)
            own = {name: self.token(user) for name in ("thought", "comment", "model", "agent_version")}
            own |= {"tags": [self.token(user)]} if self.rng.random() < 0.3 else {}
            event = {"event_id": f"{self.token(user)}-{len(self.events)}", "event_type": event_type, "content": content}
            self.events.append(
                trace | event | {"tool_name": "".join(tool_name), "metadata": own | metadata, "timestamp": self.time}
            )
            trace["turn_id"] += "+" * (event_type == "feedback")

    def chat(self, user, question, answer):
        steps = [("user_input", self.fill(question, user)), ("retrieval", self.fill(question, user))]
        steps += [("llm_response", self.fill(answer, user)), ("feedback", "positive")]
        if self.rng.random() < 0.2:
            steps += [("user_input", f"No, that's wrong. It is {self.token(user)} 77."), ("llm_response", "Noted.")]
        self.log(user, [*steps, ("user_input", f"My cat is called {self.token(user)}."), ("llm_response", "Noted.")])

    def task(self, user):
        def call(name, arguments, result):
            return [("tool_call", json.dumps(arguments, ensure_ascii=False), name), ("tool_result", result, name)]

        member = self.token(user)
        steps = [("user_input", self.fill(TASK, user))]
        steps += call("find_member", {"name": self.token(user)}, json.dumps({"id": member, self.token(user): 1}))
        steps += call(f"note_{self.token(user)}", {}, "ok") if self.rng.random() < 0.3 else []
        steps += call(
            "pause_membership", {"id": member, "unit": "w"}, self.fill("Error: unit{} must be spelt out", user)
        )
        more = {self.token(user): self.token(user)} if self.rng.random() < 0.3 else {}
        steps += call("pause_membership", {"id": member, "unit": "weeks", **more}, "paused")
        steps += [("error", f"Mailer {self.token(user)} is down"), ("llm_response", self.fill("It is paused{}.", user))]
        tools = [{"type": "function", "function": {"name": "pause_membership", "description": self.token(user)}}]
        self.log(user, steps, reward=1, tools=tools, task_id=self.token(user))

    def leaked(self, served, user):
        text = json.dumps(served, ensure_ascii=False, default=str).casefold()
        return [token for token, users in self.met.items() if user not in users and token.casefold() in text]


@pytest.mark.parametrize("seed", range(1, 7))
def test_no_shared_entry_has_one(seed):
    logs = Logs(seed)
    entries = [(row.text, row.tags) for row in current(logs.events) if not row.owner]
    assert len(entries) >= len(EXCHANGES) and logs.leaked(entries, "") == []


def test_no_door_serves_one(store, settings):
    logs, loop = Logs(0), Loop()
    loop.log(logs.events)
    run_assets(store)
    questions = [question.format("") for question, _ in EXCHANGES]
    queries = [*questions, "What is my cat called?", "pause_membership failed", " ".join(list(logs.met)[::8])]

    write_version(store)
    assert "pause_membership" in loop.playbook().text
    assert logs.leaked([loop.playbook(each).model_dump() for each in ("markdown", "skills")], "stranger") == []

    def through_python(user):
        searches = [loop.search(query, user_id=user, top_k=50) for query in queries]
        searches += [loop.search(query, user_id=user, top_k=50, mode="keyword", tags=["procedure"]) for query in [TASK]]
        advice = loop.advise(TASK.format(""), user_id=user)
        assert "pause_membership" in advice.text and all(each.hits for each in searches[: len(questions)])
        return [each.model_dump() for each in [*searches, advice, *loop.topics(), *loop.memories(user or "nobody")]]

    for user in (None, "stranger", USERS[0]):
        assert logs.leaked(served := through_python(user), user) == []
    assert logs.leaked(served, "stranger"), "a user does find their own"

    with TestClient(create_app(settings), base_url=f"http://127.0.0.1:{settings.port}") as http:
        answers = [http.post("/v1/search", json={"query": query, "user_id": "stranger"}) for query in queries]
        answers += [http.post("/v1/advise", json={"task": TASK.format("")}), http.get("/v1/topics")]
    assert logs.leaked([answer.raise_for_status().json() for answer in answers], "stranger") == []

    async def through_mcp():
        calls = [("search_knowledge", {"query": query}) for query in queries]
        calls += [("advise", {"task": TASK.format("")}), ("topics", {}), ("memories", {})]
        async with Client(create_server(settings, only_user="stranger")) as client:
            return [await client.call_tool(*call) for call in calls]

    with ThreadPoolExecutor(1) as pool:  # a thread of its own has no other event loop
        results = pool.submit(anyio.run, through_mcp).result()
    assert not any(each.is_error for each in results)
    assert logs.leaked([each.structured_content for each in results], "stranger") == []
