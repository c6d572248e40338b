"""Withholds a change that a request does not ask for. Words are compared by their vectors, so any language serves."""

import re
from collections.abc import Sequence

import numpy as np

from loop_pipeline.advice.centred_vectors import CentredVectors, words_in
from loop_pipeline.text import wording

_SYNONYM, _RELATED = 0.4, 0.2  # cosines: "cancel" and "remove" pass the first for "delete", and "folder" neither
_MOST_WORDS = 60
_COMMON_VERBS = "create", "update", "delete", "send", "cancel", "rename"
_CLAUSE_END = re.compile(r"[.!?;:,。、，！？\n]|\bbut\b")


class VerbCheck:
    def __init__(self, vectors: CentredVectors) -> None:
        self._vectors = vectors

    def allows(self, request: str, verbs: Sequence[str], past: Sequence[str]) -> bool:
        """`verbs` are those of a procedure's changes, and `past` the requests that rightly led to them."""
        return not (
            self.rules_out(request, verbs, past)
            or self._lacks(request, verbs, past)
            or self._asks_otherwise(request, verbs, past)
        )

    def rules_out(self, request: str, verbs: Sequence[str], past: Sequence[str]) -> bool:
        """A negated clause is what names one of the verbs, unless that was so in all the past requests too."""
        if not wording.RULES_OUT.search(request):
            return False
        return bool(
            (self._denied(request, verbs) & ~np.all([self._denied(each, verbs) for each in past], axis=0)).any()
        )

    def _lacks(self, request: str, verbs: Sequence[str], past: Sequence[str]) -> bool:
        """Every past request named a verb, and this one has no word near it but those that stood beside that name."""
        usual = np.min([self._closeness(each, verbs) for each in past], axis=0)
        for verb in (verb for verb, closeness in zip(verbs, usual, strict=True) if closeness >= _SYNONYM):
            names = {max(words_in(each)[:_MOST_WORDS], key=lambda w: self._closeness(w, [verb])[0]) for each in past}
            beside = set(words_in(" ".join(past))) - names  # "invoice" is near "pay", and does not ask for it
            if self._closeness(" ".join(set(words_in(request)[:_MOST_WORDS]) - beside), [verb])[0] < _RELATED:
                return True
        return False

    def _asks_otherwise(self, request: str, verbs: Sequence[str], past: Sequence[str]) -> bool:
        """It names a change that no past request named, and none of these verbs."""
        named = self._closeness(request, _COMMON_VERBS) >= _SYNONYM
        usual = np.max([self._closeness(each, _COMMON_VERBS) for each in (*past, *verbs)], axis=0) >= _SYNONYM
        return bool((named & ~usual).any() and self._closeness(request, verbs).max() < _SYNONYM)

    def _denied(self, text: str, verbs: Sequence[str]) -> np.ndarray:
        asked, denied = [], []
        for clause in _CLAUSE_END.split(text):
            negation = wording.RULES_OUT.search(clause)
            start = len(clause) if not negation else negation.start() if len(words_in(clause[negation.end() :])) else 0
            asked.append(clause[:start])
            denied.append(clause[start:])
        forbids_any = any(map(wording.CHANGING_VERB.fullmatch, words_in(" ".join(denied))))
        closeness = np.maximum(self._closeness(" ".join(denied), verbs), _SYNONYM * forbids_any)
        return (closeness >= _SYNONYM) & (closeness >= self._closeness(" ".join(asked), verbs))

    def _closeness(self, text: str, verbs: Sequence[str]) -> np.ndarray:
        """For each verb, the cosine of the text's nearest word."""
        words = self._vectors.of_words(words_in(text)[:_MOST_WORDS])
        return (words @ self._vectors.of_words(verbs).T).max(axis=0, initial=0)
