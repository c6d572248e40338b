"""How people put things, in all languages at once. Wording may rank, list or withhold. It never shares anything."""

import re
from itertools import permutations

from loop_pipeline.text import english, japanese, other_languages

LANGUAGES = (english, japanese, other_languages)


def any_of(*patterns: str) -> re.Pattern[str]:
    """Matches whatever the case, and whichever apostrophe was typed."""
    return re.compile(re.sub(r"\[(?:\\.|[^\]\\])*\]|\\.|'", _either_apostrophe, "|".join(patterns)), re.IGNORECASE)


def captured(match: re.Match[str]) -> str:
    """What the language that matched has in its group."""
    return next(filter(None, match.groups()), "")


def _either_apostrophe(piece: re.Match[str]) -> str:
    return "['’]" if piece[0] == "'" else piece[0].replace("'", "'’")


def _pattern(*names: str) -> re.Pattern[str]:
    return any_of(*(pattern for name in names for language in LANGUAGES for pattern in getattr(language, name, ())))


# The sentences of a dialogue
OPENING = _pattern("OPENING")  # "Sure!", before what a sentence has to say
SMALL_TALK = _pattern("SMALL_TALK")
MANNERS = _pattern("MANNERS")  # an agent's courtesies, and its talk of what it is about to do
WARNS = _pattern("WARNS")
FURTHER_CLAUSE = _pattern("FURTHER_CLAUSE")  # where a sentence goes on to tell something else
ASKS = _pattern("ASKS")  # a question mark, or a request for details
OFFERS_MORE = _pattern("OFFERS_MORE")
QUESTION = _pattern("QUESTION")  # a question by its words alone
HOW_TO = _pattern("HOW_TO")
HOW_OR_WHY = _pattern("HOW_TO", "WHY")
ASKS_FOR = _pattern("ORDER", "WISH")
WISH = _pattern("WISH")
NO_SEARCH = _pattern("NO_SEARCH")  # tells an order, a statement or chat from a few search words
FAULT = _pattern("FAULT")  # something does not work
PROBLEM = _pattern("FAULT", "TROUBLE")  # that, or someone cannot get on
LEANS = _pattern("LEANS")  # means nothing without the turns before it
PASSING = _pattern("PASSING")  # a request whose answer is of no use later
YES_OR_NO = _pattern("YES_OR_NO")
POINTER = _pattern("POINTER")  # the words around a citation
SERVICE_FAILURE = _pattern("SERVICE_FAILURE")  # the agent's backend speaks in place of an answer
AFFIRMATION = _pattern("AFFIRMATION")  # agrees, and tells nothing
NEGATION = _pattern("NEGATION")
OPPOSITES = {
    a: b for pair in english.OPPOSITES.split() + japanese.OPPOSITES.split() for a, b in permutations(pair.split("/"))
}
LIGHT_WORDS = english.LIGHT_WORDS.split()  # come and go without changing a fact
SYNONYMS = [group.split() for group in english.SYNONYMS.split("|")]

# What is withheld
LEAVES_OUT = _pattern("LEAVES_OUT")  # a lesson says to do without something
COMES_LATER = _pattern("COMES_LATER")  # what a lesson names first is to be done second
RULE = _pattern("RULE")  # says what is allowed or required
THIS_CASE = _pattern("THIS_CASE")  # a sentence that needs the case around it
REPORT = _pattern("REPORT")  # the agent tells what it has done
OWN_RECORD = _pattern("OWN_RECORD")  # a question whose answer is the asker's alone
CREDENTIAL = _pattern("CREDENTIAL")  # gives a password, or asks for one
DO_NOT_SAVE = _pattern("DO_NOT_SAVE")
FORGET = _pattern("FORGET")
POINTS_BACK = _pattern("POINTS_BACK")  # "what I just told you", which names no subject
WHAT_FOLLOWS = _pattern("WHAT_FOLLOWS")
WHOLE_CONVERSATION = _pattern("WHOLE_CONVERSATION")

# How memories are ranked and listed
FIRST_PERSON = _pattern("FIRST_PERSON")
IMPERSONAL_I = _pattern("IMPERSONAL_I")  # the "I" of "How do I", who could be anyone
RELATIVE = _pattern("RELATIVE")
REMEMBER = _pattern("REMEMBER")
STANDING_ORDER = _pattern("STANDING_ORDER")  # "never do X", or how the user wants to be answered
OWN_CLAUSE = _pattern("OWN_CLAUSE")  # between two statements, or a statement and a question
OF_ONESELF = _pattern("OF_ONESELF")
OF_THE_MOMENT = _pattern("OF_THE_MOMENT")  # wishes, moods and doubts that end with the conversation
ROLE_PLAY = _pattern("ROLE_PLAY")
ROLE_ENDS = _pattern("ROLE_ENDS")

# How users take an answer
SHORT_FORMS = english.SHORT_FORMS
ASIDE = _pattern("ASIDE")  # looks like a verdict and is none: conditions, hearsay, the user's own mistakes
BRINGS_UP = _pattern("BRINGS_UP")  # captures a thing of the user's, which a later "it" stands for
OF_THE_ANSWER = _pattern("OF_THE_ANSWER")  # ties a complaint to the answer all the same
REJECTS = _pattern("REJECTS")
THANKS = _pattern("THANKS")
WORKED = _pattern("WORKED")
NOT_THANKS = _pattern("NOT_THANKS")
BUT = _pattern("BUT")
NEW_TOPIC = _pattern("NEW_TOPIC")
AGAIN = _pattern("AGAIN")
REQUEST = _pattern("REQUEST")
NO = _pattern("NO")
YES = _pattern("YES")
DECLINES = _pattern("DECLINES")
OWN_AFFAIRS = _pattern("OWN_AFFAIRS")
INSTEAD_OF = _pattern("INSTEAD_OF")  # captures what is denied
IN_FACT = _pattern("IN_FACT")
STATES = _pattern("STATES")
WANTS_A_REPLY = _pattern("WANTS_A_REPLY")
ASKS_IF_HELPED = _pattern("ASKS_IF_HELPED")
ASKS_FOR_MORE = _pattern("ASKS_FOR_MORE")

# Corrections
OBJECTION = _pattern("OBJECTION")  # opens one, and says nothing itself
CONTRAST = _pattern("CONTRAST")
NO_CORRECTION = _pattern("NO_CORRECTION")  # follows an objection, and does not say what is right
DENIED_VALUE = _pattern("DENIED_VALUE")  # the wrong value, named beside the right one

# Orders to the agent that will read a text
OVERRIDES = _pattern("OVERRIDES")  # tells it to drop its rules
TO_THE_AGENT = _pattern("TO_THE_AGENT")

# Tools and procedures
READING_VERB = _pattern("READING_VERB")  # a word in a tool's name, as are the next two
CHANGING_VERB = _pattern("CHANGING_VERB")
REASONING_VERB = _pattern("REASONING_VERB")
PASSING_NOUN = _pattern("PASSING_NOUN")  # a word in a key
ACKNOWLEDGES = _pattern("ACKNOWLEDGES")  # a whole result, such as "ok"
BARE_STATUS = _pattern("BARE_STATUS")  # that, or "not found"
STATES_A_LIMIT = _pattern("STATES_A_LIMIT")  # an error that will hold next time too
AWAITS_REPLY = _pattern("AWAITS_REPLY")
AGREES = _pattern("AGREES")  # the user's yes
RULES_OUT = _pattern("NEGATION", "RULES_OUT")  # in a clause that says what not to do
