"""The results of `advise` and `playbook`."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from loop_client.results.search import Hit

PlaybookFormat = Literal["markdown", "skills"]


class ExampleCall(BaseModel):
    name: str
    arguments: dict[str, Any]
    result: Any = Field(None, description="The part of its result that later calls use.")
    sources: dict[str, int] = Field({}, description="For an argument that a result gave, that call's number, from 1.")


class Example(BaseModel):
    request: str
    calls: list[ExampleCall]
    invented: bool = Field(description="Whether it is another user's run, whose private values were replaced.")
    judged: bool = Field(False, description="Whether only the judge's verdict says that it succeeded.")

    @property
    def tools(self) -> list[str]:
        return list(dict.fromkeys(call.name for call in self.calls))


class Procedure(BaseModel):
    knowledge_id: str
    text: str = Field(description="When it applies, and its steps.")
    tools: list[str] = Field(description="In the order to call them.")
    successes: int
    failures: int
    score: float = Field(description="How likely its changes are to be just those that the task needs.")


class Advice(BaseModel):
    procedures: list[Procedure] = []
    examples: list[Example] = Field([], description="One for each procedure, and one of rightly doing nothing.")
    pitfalls: list[Hit] = []
    lessons: list[Hit] = []
    held_out: bool = Field(False, description="The trace is in the control group, which gets no advice.")
    text: str = Field("", description="Ready for a prompt. Empty when there is nothing to advise.")


class Playbook(BaseModel):
    version: str = Field(description="Empty until something has been learned that all users may see.")
    text: str = Field("", description="The Markdown, for a system prompt or AGENTS.md.")
    files: dict[str, str] = Field({}, description="The skills: the text of each SKILL.md, by its path.")
    left_out: int = Field(0, description="How many procedures, lessons and pitfalls did not fit the budget.")
