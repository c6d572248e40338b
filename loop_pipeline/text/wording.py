"""How people put things, in all languages at once. A new language is a module with these names, listed here."""

import re

from loop_pipeline.text import english, japanese

LANGUAGES = (english, japanese)


def any_of(*patterns: str) -> re.Pattern[str]:
    """Matches whatever the case, and whichever apostrophe was typed."""
    return re.compile(re.sub(r"\[(?:\\.|[^\]\\])*\]|\\.|'", _either_apostrophe, "|".join(patterns)), re.IGNORECASE)


def captured(match: re.Match[str]) -> str:
    """What the language that matched has in its group."""
    return next(filter(None, match.groups()), "")


def _either_apostrophe(piece: re.Match[str]) -> str:
    return "['’]" if piece[0] == "'" else piece[0].replace("'", "'’")


def _pattern(*names: str) -> re.Pattern[str]:
    return any_of(*(pattern for name in names for language in LANGUAGES for pattern in getattr(language, name)))


def _words(name: str) -> frozenset[str]:
    return frozenset(word for language in LANGUAGES for word in getattr(language, name).split())


# The sentences of a dialogue
OPENING = _pattern("OPENING")  # "Sure!", before what a sentence has to say
SMALL_TALK = _pattern("SMALL_TALK")
MANNERS = _pattern("MANNERS")  # an agent's courtesies, and its talk of what it is about to do
WARNS = _pattern("WARNS")
FURTHER_CLAUSE = _pattern("FURTHER_CLAUSE")  # where a sentence goes on to tell something else
ASKS = _pattern("ASKS")  # a question mark, or a request for details
OFFERS_MORE = _pattern("OFFERS_MORE")
QUESTION = _pattern("QUESTION")  # a question by its words alone
HOW_OR_WHY = _pattern("HOW_OR_WHY")
WISH = _pattern("WISH")
NO_SEARCH = _pattern("NO_SEARCH")  # tells an order, a statement or chat from a few search words
FAULT = _pattern("FAULT")  # something does not work
PROBLEM = _pattern("FAULT", "TROUBLE")  # that, or someone cannot get on
LEANS = _pattern("LEANS")  # means nothing without the turns before it
PASSING = _pattern("PASSING")  # a request whose answer is of no use later
YES_OR_NO = _pattern("YES_OR_NO")
POINTER = _pattern("POINTER")  # the words around a citation

# Rules, and one person's case
RULE = _pattern("RULE")  # says what is allowed or required
STANDING_ORDER = _pattern("STANDING_ORDER")  # "never do X"
THIS_CASE = _pattern("THIS_CASE")  # a sentence that needs the case around it
VAGUE = _pattern("VAGUE")
REPORT = _pattern("REPORT")  # the agent tells what it has done
YOUR_AFFAIRS = _pattern("YOUR_AFFAIRS")  # "your X is", which may also be said to anyone
YOUR_STATE = _pattern("YOUR_STATE")  # said of this user alone
IMPERSONAL_I = _pattern("IMPERSONAL_I")  # the "I" of "How do I", who could be anyone
FIRST_PERSON = _pattern("FIRST_PERSON")
ABOUT_A_PERSON = _pattern("ABOUT_A_PERSON")  # the speaker's circumstances, or another person's
PREAMBLE = _pattern("PREAMBLE")  # tells something before it asks
SEEKS_ADVICE = _pattern("SEEKS_ADVICE")  # its answer depends on who asks
OF_ONE_THING = _pattern("OF_ONE_THING")  # asks what has become of it
SOMEONES = _pattern("SOMEONES")  # "Tom's"
INTRODUCTION = _pattern("INTRODUCTION")  # captures the speaker's names
SIGNATURE = _pattern("SIGNATURE")
NUMBER_LABEL = _pattern("NUMBER_LABEL")  # before an id
PUBLIC_NUMBER_LABEL = _pattern("PUBLIC_NUMBER_LABEL")  # before a number that is nobody's, such as an error code
BEFORE_AN_AMOUNT = _pattern("BEFORE_AN_AMOUNT")
ON_THE_CASE = _pattern("ON_THE_CASE")  # ties a question to the case at hand
CREDENTIAL = _pattern("CREDENTIAL")  # gives a password, or asks for one

# What users say of themselves
REMEMBER = _pattern("REMEMBER")
OWN_CLAUSE = _pattern("OWN_CLAUSE")  # between two statements, or a statement and a question
OF_ONESELF = _pattern("OF_ONESELF")
NO_SUBJECT = _pattern("NO_SUBJECT")  # of oneself, unless it answers a question
OF_REPLIES = _pattern("OF_REPLIES")  # how the user wants to be answered
OF_THE_MOMENT = _pattern("OF_THE_MOMENT")  # wishes, moods and doubts that end with the conversation
CHANGE = _pattern("CHANGE")
ENDED = _pattern("ENDED")  # captures what holds no more
ONE_OF_MANY = _pattern("ONE_OF_MANY")  # adds to what was said before
LIKES = _pattern("LIKES")
DISLIKES = _pattern("DISLIKES")
PREFERS = _pattern("PREFERS")
USES = _pattern("USES")
MOVED = _pattern("MOVED")  # captures where to, which may be a town or a database
MY_THING = _pattern("MY_THING")  # captures the X of "my X is Y"
ATTRIBUTES = {  # what a person has only one of
    name: any_of(*(language.ATTRIBUTES[name] for language in LANGUAGES)) for name in english.ATTRIBUTES
}

# Rewordings
LIGHT_WORDS = _words("LIGHT_WORDS")  # come and go without changing a fact
DECISIVE_WORDS = _words("DECISIVE_WORDS")  # never do
NEGATING_WORDS = _words("NEGATING_WORDS")
SYNONYMS = [group.split() for language in LANGUAGES for group in language.SYNONYMS.split("|")]

# How users take an answer
SHORT_FORMS = {short: full for language in LANGUAGES for short, full in language.SHORT_FORMS.items()}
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
PUTS_WORDS = _pattern("PUTS_WORDS")  # states something for the agent to confirm or repeat

# Orders to the agent that will read a text
OVERRIDES = _pattern("OVERRIDES")  # tells it to drop its rules
TO_THE_AGENT = _pattern("TO_THE_AGENT")

# Tools and procedures
READING_VERB = _pattern("READING_VERB")  # a word in a tool's name, as are the next two
CHANGING_VERB = _pattern("CHANGING_VERB")
REASONING_VERB = _pattern("REASONING_VERB")
PERSON_NOUN = _pattern("PERSON_NOUN")  # a word in a key, as are the next two
STATE_NOUN = _pattern("STATE_NOUN")
PASSING_NOUN = _pattern("PASSING_NOUN")
ACKNOWLEDGES = _pattern("ACKNOWLEDGES")  # a whole result, such as "ok"
BARE_STATUS = _pattern("BARE_STATUS")  # that, or "not found"
STATES_A_LIMIT = _pattern("STATES_A_LIMIT")  # an error that will hold next time too
LAYS_DOWN_A_RULE = _pattern("LAYS_DOWN_A_RULE")  # in a system prompt
AWAITS_REPLY = _pattern("AWAITS_REPLY")
AGREES = _pattern("AGREES")  # the user's yes
REPORTS_A_CHANGE = _pattern("REPORTS_A_CHANGE")
