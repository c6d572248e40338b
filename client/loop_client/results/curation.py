"""What the curation calls return, in Python, over HTTP and as JSON."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

Action = Literal["add", "edit", "retire", "restore", "pin", "unpin", "approve", "reject"]


class Entry(BaseModel):
    knowledge_id: str
    text: str
    tags: list[str]
    source_type: str
    user_id: str = Field(description="The one user who can find it, or empty for all.")
    status: str = Field(description="Search finds only `current`. Or `held`, `retired`, `replaced`, `withdrawn`.")
    replaced_by: str
    pinned: bool
    date: datetime = Field(description="When it was last said, or edited.")
    conversations: int = Field(description="How many support it.")


class Decision(BaseModel):
    knowledge_id: str
    action: Action
    text: str = Field(description="As the decision left it, as are the tags.")
    tags: list[str]
    source_type: str
    user_id: str
    previous_text: str = Field(description="Where an edit changed it.")
    previous_status: str
    by: str
    reason: str
    decided_at: datetime


class ReviewItem(BaseModel):
    kind: Literal["correction", "instruction", "unshared", "proposal", "contradiction"]
    entry: Entry = Field(description="Its id is the one to approve or reject.")
    others: list[Entry] = Field(description="What it would replace, or what it contradicts.")
    users: int = Field(description="How many known users are behind it.")


class ReviewQueue(BaseModel):
    total: int
    items: list[ReviewItem]
