"""What the agent is given in each arm."""

import json
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.agent import workbench
from benchmarks.agent.workbench import Task
from loop_pipeline import Loop

_RESULT_CHARS = 70


class NoHelp:
    def before(self, task: Task) -> str:
        return ""

    def after_error(self, task: Task, name: str, arguments: dict[str, Any], error: str) -> str:
        return ""


class NearestSuccess(NoHelp):
    """The successful run whose request is nearest by TF-IDF, with its own values."""

    def __init__(self, runs: list[dict[str, Any]]) -> None:
        self._runs = [run["messages"] for run in runs if run["reward"]]
        self._terms = TfidfVectorizer()
        self._requests = self._terms.fit_transform(messages[1]["content"] for messages in self._runs)

    def nearest(self, query: str) -> tuple[list[dict[str, Any]], float]:
        cosines = (self._requests @ self._terms.transform([query]).T).toarray()[:, 0]
        return self._runs[cosines.argmax()], cosines.max()

    def before(self, task: Task) -> str:
        messages, _ = self.nearest(task.query)
        calls = [
            f"{name}({json.dumps(arguments)}) -> {result[:_RESULT_CHARS]}"
            for (name, arguments), result in workbench.calls_in(messages)
        ]
        return "\n".join([f"A similar task that was done well: {messages[1]['content']}", *calls])


class Playbooks(NoHelp):
    """One for each domain, as three agents would have."""

    def __init__(self, texts: dict[str, str]) -> None:
        self._texts = texts

    def before(self, task: Task) -> str:
        return self._texts[task.domain]


class Advise:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop

    def before(self, task: Task) -> str:
        return self._loop.advise(task.query).text

    def after_error(self, task: Task, name: str, arguments: dict[str, Any], error: str) -> str:
        return self._loop.advise(task.query, failed_call={"name": name, "arguments": arguments}, error=error).text
