"""Whether two answers say the same, and the words that they have in common. It goes by overlap, in any language."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import combinations
from zlib import crc32

from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.statements import entry_text, split_entry
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.comparison import all_sentences, question_key, sentences
from loop_pipeline.text.overlap import GAP, LIGHT_TERMS, NOT, Terms, are_swapped, keep_only, terms_of

FRAME = "frame:"
"""Starts the key of what an answer says of its subject, whatever the value."""
_KEY_TERMS = 7


@dataclass(frozen=True)
class Wording:
    """One way in which something was told: an answer, with its question if it has one."""

    question: str
    answer: str

    @classmethod
    @lru_cache(maxsize=20_000)
    def of(cls, entry: str) -> "Wording":
        return cls(*split_entry(entry))

    @property
    def text(self) -> str:
        return entry_text(self.question, self.answer)

    @cached_property
    def asked(self) -> Terms:
        return terms_of(self.question)

    @cached_property
    def asking(self) -> str:
        """The sentences of the question that ask."""
        return dialogue.join(list(filter(dialogue.is_question, all_sentences(self.question)))) or self.question

    @cached_property
    def told(self) -> Terms:
        return terms_of(self.answer)

    @cached_property
    def content(self) -> frozenset[str]:
        return self.asked.content | self.told.content

    @cached_property
    def sentences(self) -> list[str]:
        """With no question it is one statement, such as an error with its fix, which is not taken apart."""
        return all_sentences(self.answer) if self.question else [self.answer]

    @cached_property
    def main(self) -> str:
        """The sentence that answers the question. Empty if none adds anything to it."""

        def fit(sentence: str) -> int:
            said = terms_of(sentence)
            return min(len(said.content & self.asked.content), 2) + 2 * bool(self.news(sentence) & said.values)

        return max(filter(self.news, self.sentences), key=fit, default="")

    def news(self, sentence: str) -> frozenset[str]:
        """What a sentence of the answer adds to the question."""
        said = terms_of(wording.AFFIRMATION.sub(" ", sentence))
        return (said.content - self.asked.content) | ({NOT} if said.negated and not self.asked.negated else set())

    @cached_property
    def subject(self) -> frozenset[str]:
        """What the main sentence is about."""
        said = terms_of(self.main)
        asked = self.asked.content - LIGHT_TERMS - set(said.units.values()) or self.asked.content
        return said.content & asked or asked or said.content - said.values

    @cached_property
    def frame(self) -> frozenset[str]:
        """The main sentence without the values that it tells, if it names its subject: "canteen floor"."""
        said = terms_of(self.main)
        frame = said.content - (self.news(self.main) & said.values)
        return frame if frame < said.content and len(frame) > 1 and self.subject <= frame else frozenset()

    def questions(self) -> list[str]:
        """The keys by which it meets other answers to its question, however that was put."""
        keys = (
            question_id(self.asking),
            self.frame and FRAME + content_id(sorted(self.frame)),
        )
        return [key for key in keys if isinstance(key, str) and key]

    def pair_keys(self) -> list[str]:
        """Hashes of pairs of its weightiest terms. Wordings that say the same are very likely to share one."""
        said = terms_of(self.main)

        def weight(term: str) -> tuple[bool, bool, int]:
            return term not in said.numbers, term not in self.subject, crc32(term.encode())

        subject = sorted(self.subject, key=weight)[: _KEY_TERMS // 2]
        terms = [*subject, *sorted(said.content - set(subject), key=weight), *sorted(self.asked.content - said.content)]
        chosen = sorted(list(dict.fromkeys(terms))[:_KEY_TERMS])
        return [content_id(pair)[:16] for pair in combinations(chosen, min(2, len(chosen)))]


def question_id(question: str) -> str:
    """Equal for questions that ask the same. Empty for one that leans on the turns before it."""
    asked = terms_of(question)
    if len(asked.content) < 2 or not dialogue.stands_alone(question):
        return ""
    return content_id("question", question_key(question), sorted(asked.signs | asked.values))


def are_alike(first: Wording, second: Wording) -> bool:
    return confirms(first, second) or confirms(second, first)


def supersedes(new: Wording, old: Wording) -> bool:
    """Whether a later reply is another answer. One that is beside the point, or only says less, is not."""
    news, before = new.news(new.answer), old.news(old.answer)
    is_to_the_point = (
        new.told.content & old.content
        or (new.told.numbers and old.told.numbers and len(news) <= len(before) + 2)
        or len(news) <= 2
    )
    return bool(is_to_the_point) and not (news < before and new.told.negated == old.told.negated)


def confirms(other: Wording, base: Wording) -> bool:
    """Whether `other` tells what the main sentence of `base` tells, of the same subject."""
    if not base.main or 2 * len(base.subject & other.content) < max(len(base.subject) - 1, 1):
        return False
    if have_other_subjects(base, other):
        return False
    if base.question and other.question and _ask_apart(base, other):
        return False
    return _tells(other, base, base.main)


def in_common(base: Wording, others: Sequence[Wording]) -> Wording:
    """`base`, in the words that all the others have too. A sentence that one of them does not tell is left out."""
    if not others:
        return base
    vocabulary = frozenset.intersection(*(each.asked.vocabulary | each.told.vocabulary for each in others))

    def shared(sentence: str) -> str:
        kept, said = keep_only(sentence, vocabulary), terms_of(sentence)
        left = terms_of(kept).content
        is_whole = said.values <= left and 3 * len(left) >= 2 * len(said.content)
        if sentence == base.main or (is_whole and all(_tells(each, base, sentence) for each in others)):
            return kept
        return GAP

    lines = [_joined(list(map(shared, sentences(line)))) for line in base.answer.splitlines()]
    answer = "\n".join(_without_repeated_gaps(lines)) if base.question else shared(base.answer)
    asked = [keep_only(sentence, vocabulary) for sentence in all_sentences(base.question)]
    return Wording(dialogue.join([each for each in asked if terms_of(each).content]), answer)


def _joined(parts: list[str]) -> str:
    return dialogue.join(_without_repeated_gaps(parts))


def _without_repeated_gaps(parts: list[str]) -> list[str]:
    return [part for part, before in zip(parts, ["", *parts], strict=False) if not part == before == GAP]


def have_other_subjects(first: Wording, second: Wording) -> bool:
    """Whether they are one exchange about two things: "Staging uses port 80" and "Production uses port 80".

    The thing may stand in the question alone. A synonym in just that place counts as another thing too.
    """
    if not _differ_in_one_place(terms_of(first.main), terms_of(second.main)):
        return False
    pairs = (first, second), (second, first)
    if all(each.subject - rival.content for each, rival in pairs):
        return True
    asks_its_own = all(terms_of(each.asking).content - rival.content for each, rival in pairs)
    return asks_its_own and _differ_in_one_place(terms_of(first.asking), terms_of(second.asking))


def _differ_in_one_place(first: Terms, second: Terms) -> bool:
    """Or in none, and at least half of their words are the same."""
    matcher = SequenceMatcher(None, first.order, second.order)
    return sum(opcode[0] != "equal" for opcode in matcher.get_opcodes()) <= 1 and matcher.ratio() >= 0.5


def _ask_apart(first: Wording, second: Wording) -> bool:
    one, other = first.asked, second.asked
    other_numbers = one.numbers - second.content and other.numbers - first.content
    are_opposed = _are_opposed(one, other) and _are_opposed(terms_of(first.text), terms_of(second.text))
    return bool(one.signs != other.signs or other_numbers or are_swapped(one, other) or are_opposed)


def _tells(other: Wording, base: Wording, sentence: str) -> bool:
    """Whether `other` has the values that the sentence adds to its question or, failing those, most of the words."""
    said, news = terms_of(sentence), base.news(sentence)
    if not news:
        return said.content <= other.told.content
    near = max(
        map(terms_of, other.sentences), key=lambda each: (len(each.content & news), len(each.content & said.content))
    )
    if said.negated != near.negated or are_swapped(said, near) or _are_opposed(said, near):
        return False
    common = news & (other.told.content | {NOT})
    if numbers := news & said.numbers:
        in_other_units = any(_is_in_other_units(number, said, near) for number in numbers)
        changed = numbers - common and near.numbers - base.content
        return 2 * len(numbers & common) >= len(numbers) and not in_other_units and not changed
    values = news & said.values
    if values and 2 * len(values & common) > len(values):
        return True
    if values and near.values - base.content:  # each has a name or a code of its own
        return len(common) > 2 * len(values - common)
    return 2 * len(common) > len(news) or (2 * len(common) == len(news) and not _differ_in_one_word(said, near))


def _is_in_other_units(number: str, first: Terms, second: Terms) -> bool:
    one, other = first.units.get(number), second.units.get(number)
    if not one or not other or (one in first.signs) != (other in second.signs):
        return False
    return one[:3] != other[:3] and one not in second.content and other not in first.content


def _differ_in_one_word(first: Terms, second: Terms) -> bool:
    """Such a word is as likely to be an opposite as a synonym."""
    return len(first.order) == len(second.order) and sum(map(str.__ne__, first.order, second.order)) == 1


def _are_opposed(first: Terms, second: Terms) -> bool:
    only_first, only_second = first.vocabulary - second.vocabulary, second.vocabulary - first.vocabulary
    return any(wording.OPPOSITES[word] in only_second for word in only_first & wording.OPPOSITES.keys())
