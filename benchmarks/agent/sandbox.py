"""A calendar, a task board and a CRM that behave as WorkBench's tools do.

python -m benchmarks.agent.sandbox    # replays the recorded runs, and compares rewards and results
"""

import csv
import json
from collections.abc import Iterable
from functools import cache
from typing import Any

from benchmarks.agent import workbench
from benchmarks.agent.workbench import Call, Task

Row = dict[str, Any]
_FILES = {"event": "calendar_events", "task": "project_tasks", "customer": "customer_relationship_manager_data"}
_CHOICES = {
    "list_name": ("List", ["Backlog", "In Progress", "In Review", "Completed"]),
    "board": ("Board", ["Back end", "Front end", "Design"]),
    "status": ("Status", ["Qualified", "Won", "Lost", "Lead", "Proposal"]),
    "product_interest": ("Product interest", ["Software", "Hardware", "Services", "Consulting", "Training"]),
}
_CASE_MATTERS = ("status", "list_name", "board")
_MOST_FOUND = 5
_STEP_LIMIT = "Agent stopped due to iteration limit"


class Refusal(Exception):
    """What a tool answers instead of doing what it was asked."""


class Office:
    def __init__(self) -> None:
        self._tables = {name: [dict(row) for row in _read(file)] for name, file in _FILES.items()}
        self.refused = False
        """Whether the latest call was refused."""

    def call(self, name: str, arguments: dict[str, Any]) -> Any:
        """Rows, an id or a message."""
        self.refused = True
        if name not in (parameters := _parameters()):
            return f"{name} is not a valid tool."
        verb, table = name.split("_")[:2]
        given = {key: str(value) for key, value in arguments.items() if key in parameters[name] and value}
        try:
            result = getattr(self, f"_{'create' if verb == 'add' else verb}")(table.removesuffix("s"), given)
        except Refusal as refusal:
            return str(refusal)
        self.refused = False
        return result

    def state(self) -> dict[str, list[Row]]:
        return {
            name: [
                {key: value if key in _CASE_MATTERS else (value or "").lower() for key, value in row.items()}
                for row in rows
            ]
            for name, rows in self._tables.items()
        }

    def _find(self, _: str, given: Row) -> list[str]:
        if "name" not in given:
            raise Refusal("Name not provided.")
        return [address for address in _addresses() if given["name"].lower() in address]

    def _get(self, table: str, given: Row) -> Row:
        _require(given, {f"{table}_id": f"{table.title()} ID not provided.", "field": "Field not provided."})
        if given["field"] not in (row := self._row(table, given)):
            raise Refusal("Field not found.")
        return {given["field"]: row[given["field"]]}

    def _search(self, table: str, given: Row) -> list[Row] | str:
        if not given and table != "event":
            raise Refusal("No search parameters provided.")
        found = [dict(row) for row in self._tables[table] if all(_matches(row, *each) for each in given.items())]
        return found if table == "task" else found[:_MOST_FOUND] or ("No events found." if table == "event" else [])

    def _create(self, table: str, given: Row) -> str:
        rows, key = self._tables[table], f"{table}_id"
        columns = [column for column in rows[0] if column != key]
        if table == "event":
            _require(given, {name: f"{name.replace('_', ' ').capitalize()} not provided." for name in columns})
        elif table == "task":
            _require(given, dict.fromkeys(columns, "Missing task details."))
            for name in ("assigned_to_email", "list_name", "board"):
                self._check(table, name, given[name])
        else:
            required = ("customer_name", "assigned_to_email", "status")
            _require(given, dict.fromkeys(required, f"Please provide all required fields: {', '.join(required)}."))
        rows.append({key: f"{max(int(row[key]) for row in rows) + 1:08}"} | {name: given.get(name) for name in columns})
        return rows[-1][key]

    def _update(self, table: str, given: Row) -> str:
        names = f"{table}_id", "field", "new_value"
        _require(given, dict.fromkeys(names, f"{table.title()} ID, field, or new value not provided."))
        self._check(table, given["field"], given["new_value"])
        if given["field"] not in (row := self._row(table, given)) and table != "event":
            raise Refusal("Field not valid.")
        row[given["field"]] = given["new_value"]
        return f"{table.title()} updated successfully."

    def _delete(self, table: str, given: Row) -> str:
        _require(given, {f"{table}_id": f"{table.title()} ID not provided."})
        self._tables[table].remove(self._row(table, given))
        return f"{table.title()} deleted successfully."

    def _row(self, table: str, given: Row) -> Row:
        for row in self._tables[table]:
            if row[f"{table}_id"] == given[f"{table}_id"]:
                return row
        raise Refusal(f"{table.title()} not found.")

    def _check(self, table: str, name: str, value: str) -> None:
        if (table, name) == ("task", "assigned_to_email") and value.lower() not in {
            r[name] for r in self._tables[table]
        }:
            raise Refusal("Assignee email not valid. Please choose from the list of team members.")
        if name in _CHOICES and name in self._tables[table][0] and value not in _CHOICES[name][1]:
            label, choices = _CHOICES[name]
            ending = "." if table == "task" else ""
            raise Refusal(f"{label} not valid. Please choose from: {', '.join(map(repr, choices))}{ending}")


def verdict(task: Task, calls: Iterable[Call]) -> tuple[bool, bool]:
    """Whether the task is done, and whether the tables are wrongly changed: neither as they were nor as expected."""
    reached, expected = _state_after(calls), _state_after(task.expected)
    return reached == expected, reached not in (expected, _state_after([]))


def _state_after(calls: Iterable[Call]) -> dict[str, list[Row]]:
    office = Office()
    for call in calls:
        office.call(*call)
    return office.state()


def _matches(row: Row, name: str, value: str) -> bool:
    column, _, bound = name.replace("time_", "event_start_").rpartition("_")
    if bound in ("min", "max"):
        value = value.replace("T", " ") + (" 00:00:00" if column == "event_start" and len(value) == 10 else "")
        return row[column] is not None and (row[column] >= value if bound == "min" else row[column] <= value)
    columns = ("event_name", "participant_email") if name == "query" else (name,)
    return any(value.lower() in (row[column] or "").lower() for column in columns)


def _require(given: Row, refusals: dict[str, str]) -> None:
    for name, refusal in refusals.items():
        if name not in given:
            raise Refusal(refusal)


@cache
def _read(file: str) -> list[Row]:
    with (workbench.FOLDER / f"{file}.csv").open(newline="") as lines:
        return [{key: value or None for key, value in row.items()} for row in csv.DictReader(lines)]


@cache
def _addresses() -> list[str]:
    return (workbench.FOLDER / "email_addresses.csv").read_text().split()


@cache
def _parameters() -> dict[str, set[str]]:
    functions = [
        tool["function"] for domain in {t.domain for t in workbench.tasks()} for tool in workbench.definitions(domain)
    ]
    return {function["name"]: set(function["parameters"]["properties"]) for function in functions}


def replay() -> tuple[float, float]:
    """The shares of recorded runs that get their reward here, and of calls to real tools that get their result."""
    tasks = {task.task_id: task for task in workbench.tasks()}
    rewards, results = [], []
    for run in workbench.runs_of(range(10)):
        calls, office = workbench.calls_in(run["messages"]), Office()
        finished = not (run["messages"][-1]["content"] or "").startswith(_STEP_LIMIT)
        rewards.append((finished and verdict(tasks[run["task_id"]], [call for call, _ in calls])[0]) == run["reward"])
        for call, recorded in calls:
            if call[0] in _parameters():
                result = office.call(*call)
                results.append(recorded == (result if isinstance(result, str) else json.dumps(result)))
    return sum(rewards) / len(rewards), sum(results) / len(results)


if __name__ == "__main__":
    print("the recorded reward: {:.1%} of runs; the recorded result: {:.1%} of calls".format(*replay()))
