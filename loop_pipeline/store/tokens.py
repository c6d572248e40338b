"""Tokens, each for one project and a role. The project's database keeps only a hash of each."""

import re
from datetime import datetime
from hashlib import sha256
from secrets import token_hex
from typing import Literal

from pydantic import BaseModel

from loop_pipeline.errors import InvalidInput
from loop_pipeline.store.client import Store

Role = Literal["agent", "operator"]
_TOKEN = re.compile(r"loop\.([a-z0-9_-]{1,40})\.[0-9a-f]{48}")
_VALID = "SELECT token_id, role, name, created_at FROM access_tokens FINAL WHERE secret_hash != '' ORDER BY created_at"
_ROLE = "SELECT role FROM access_tokens FINAL WHERE secret_hash = {hash:String}"


class TokenRecord(BaseModel):
    token_id: str
    role: Role
    name: str
    created_at: datetime


class IssuedToken(TokenRecord):
    project: str
    token: str


def issue_token(store: Store, role: Role, name: str = "") -> IssuedToken:
    token = f"loop.{store.settings.project}.{token_hex(24)}"
    record = TokenRecord(token_id=token_hex(6), role=role, name=name, created_at=store.now())
    store.insert("access_tokens", [dict(record, secret_hash=_hash(token), revision=record.created_at)])
    return IssuedToken(**dict(record), project=store.settings.project, token=token)


def list_tokens(store: Store) -> list[TokenRecord]:
    return store.rows(TokenRecord, _VALID)


def revoke_token(store: Store, token_id: str) -> TokenRecord:
    if not (record := next((each for each in list_tokens(store) if each.token_id == token_id), None)):
        raise InvalidInput(f"This project has no token with the id {token_id:.20}. `loop tokens list` shows them.")
    store.insert("access_tokens", [dict(record, revision=store.now())])
    return record


def project_of(token: str) -> str:
    """The one that a token names, or '' for other text. It says nothing of whether the token is valid."""
    return found[1] if (found := _TOKEN.fullmatch(token)) else ""


def role_of(store: Store, token: str) -> Role | None:
    return store.value(_ROLE, hash=_hash(token))


def _hash(token: str) -> str:
    return sha256(token.encode()).hexdigest()
