"""English wording, for any domain. `wording.py` says what each name means."""

# The sentences of a dialogue

OPENING = (
    r"^(?:(?:hi|hello|hey)(?: there)?|sure|certainly|of course|absolutely|ok(?:ay)?|well|oh|great|got it)[,!.:]\s*",
    r"^(?:thanks|thank you|sorry|apologies|(?:good|great) question|you(?:'re| are) right)[,!.:]\s*",
    r"^(?:(?:un)?fortunately|however|additionally|also|by the way|btw|fyi),\s*",
    r"^(?:I(?: \w+)? (?:understand|apologi[sz]e|appreciate)|I(?:'m| am) (?:\w+ )?sorry)\b.{0,120}?,? but ",
    r"^(?:unfortunately|(?:please )?(?:note|be aware|keep in mind) that|it (?:seems|appears) that) ",
    r"^(?:according to|based on|as per|under) (?:the|our) (?:\w+ ){0,2}(?:policy|docs|records), ",
)
SMALL_TALK = (
    r"^\W*(?:hi|hello|hey|good (?:morning|afternoon|evening|night)|thanks?|thank you|(?:good)?bye|cheers|see you)\b",
    r"^\W*(?:ok(?:ay)?|alright|all right|great|perfect|cool|nice|sure|got it|understood|noted|sounds good|done|lol"
    r"|test)\W*$",
    r"\bhow(?: are you|(?: is|'s) it going| was your| have you been)|\b(?:who|what|how old) are you\b|\byour name\b",
    r"\bthat(?:'s| is| will be) all\b|\bI appreciate\b|\bjokes?\b|\bwhat's up\b|\bare you (?:there|a)\b",
    r"\b(?:nice|lovely) (?:day|weather|to meet)\b|^I (?:understand|see)\W*$",
    r"^(?:can|could) you (?:please )?(?:help|assist)(?: me)?(?: with (?:that|this))?\W*$",
)
MANNERS = (
    r"\b(?:let me|let us|let's(?! Encrypt)|feel free|don't hesitate|anything else|further (?:assistance|help))\b",
    r"\byou(?:'re| are) (?:very )?welcome\b|\b(?:happy to|glad|here to (?:help|assist)|no problem|my pleasure)\b",
    r"^have an? (?:\w+ (?:and )?)?(?:good|great|nice|lovely|wonderful|pleasant|safe|happy|fantastic|amazing|excellent)"
    r"(?: and \w+)? (?:rest of \w+ )?\w+(?: (?:ahead|home|too?|and|as well)\b[\w ]{0,30})?[!.]$",
    r"^(?:enjoy (?:your|the) |wishing you )[\w ]{1,30}[!.]$|\bgood luck\b|\btake care\W*$|\bhope\b",
    r"\b(?:one|a) moment\W*$|\bhold on\b|\bplease (?:wait|hold)\W*$|\bapologi[sz]e|(?<!, )\bsorry\b|^thank",
    r"^I (?:\w+ )?understand\b|\bI(?: can| will|'ll| would|'d)(?: \w+)? (?:help|assist|check|look|proceed|transfer)",
    r"^(?:to [^,]{1,120}, |before [^,]{1,80}, )?I(?:'ll| will| need| first)\b|\bas an AI\b|\bdoing (?:well|great)\b",
    r"\bI(?: do not| don't) (?:know|have)\b|\bI(?:'m| am) not sure\b",
    r"\bI (?:couldn't|could not|can't|cannot|did not|didn't) (?:find|answer|understand)",
    r"^(?:(?:yes|no), )?I(?:'m| am) (?:an?|just|not an?|good|fine|great|well)\b|^my name\b",
)
WARNS = (
    r"\b(?:warn(?:ing|ed)?|caution|careful|beware|heads[- ]up|irreversibl\w+|undo(?:ne)?|permanently)\b",
    r"\b(?:lose|losing|lost|wipe[sd]|erase[sd]|deletes|overwrites|destroys)\b",
    r"\b(?:note|mention|point out|stress|add|flag|remind you|emphasi[sz]e|clarify|in mind|be aware) that \w+ \w+",
)
FURTHER_CLAUSE = (r"[;:—] ?(?=\w)|,? \b(?:but|because|although|though|otherwise)\b|, (?:which|as|since)\b",)
ASKS = (
    r"\?\W{0,8}$",
    r"\b(?:please|kindly) (?:\w+ )?(?:provide|give|tell|share|confirm|specify|send me)\b|^(?:provide|give|tell) me\b",
    r"^if you (?:can|could) (?:provide|give|tell|share)\b",
    r"\bI(?:'ll| will|'d| would)? (?:\w+ )?need (?:your|to (?:know|verify|confirm|check)|the following|some|a few)\b",
)
OFFERS_MORE = (r"\b(?:else|other|further|more)\b|help\W*$",)
QUESTION = (r"^(?:what|which|how|why|when|where|who|is|are|does|do(?! not\b)|can|should|explain|tell me)\b",)
HOW_TO = (r"\bhow (?:do|can|should|to)\b",)
WHY = (r"\bwhy\b",)
ORDER = (r"^(?:please|(?:could|would|will) you)\b",)
WISH = (r"\bI(?:'d| would)? (?:need|want|like(?= to\b))\b",)
NO_SEARCH = (r"\b(?:I|my|we|me|you|please|is|are|was|were|has|have|had|will)\b",)
FAULT = (
    r"error|exception\b|\b(?:fail(?:s|ed|ing)|crash\w*|times? out|timing out|broken|hangs)\b",
    r"\b(?:get|getting|returns) (?:an? )?(?-i:[A-Z\d]{3})",
)
TROUBLE = (r"\b(?:refused|denied|forgot|stuck|slow|can't|cannot|won't|doesn't|isn't|unable to)\b",)
LEANS = (
    r"^(?:yes|no|yeah|nope|sure|and|but|then|instead|in that case|(?:what|how) about)\b",
    r"^(?:\w+ ){0,5}(?:(?:that|this|those|these)(?: one)?|it|them|instead|else|anyway)\W*$",
    r"^[^.]{0,60}\b(?:this|that) (?:case|situation|issue|point|matter)\b|\b(?:any|some) other\b",
)
PASSING = (
    r"\b(?:what time is it|the weather|today's date)\b",
    r"^(?:please |(?:can|could) you )?(?:translate|rewrite|proofread|summari[sz]e (?:this|the following))\b",
)
YES_OR_NO = (r"^(?:yes|no)\b",)
POINTER = (
    r"\b(?:see|refer|check|read|consult|per|according|described|explained|mentioned|stated|found|find|answer|details?"
    r"|more|information|sources?|notes?|references?|documents?|above|below|here)\b",
)
SERVICE_FAILURE = (
    r"\b(?:rate limit(?:ed| exceeded| reached)|too many requests|(?:service|server|model) (?:is )?(?:\w+ )?(?:busy"
    r"|unavailable|overloaded)|(?:internal|server|unexpected) error|an error (?:has )?occurred|something went wrong"
    r"|timed out|try again (?:later|in)|quota exceeded|exceeded your)\b|^(?:HTTP )?error\b",
)
AFFIRMATION = (
    r"\b(?:yes|yep|yeah|correct|true|indeed|exactly|confirm(?:ed)?|noted|understood|absolutely|certainly|definitely)\b",
)
NEGATION = (r"\b(?:not|no(?! (?:more|less|later|earlier|fewer) than)|never|cannot|unable|non(?=-)|\w+n't)\b",)

# What is withheld

LEAVES_OUT = (r"\b(?:without|omit|leave out)\b",)
COMES_LATER = (r"\w.*\bafter\b|\bbefore\b.*,",)
RULE = (
    r"\b(?:cannot|can't|can only|may (?:only|not)|must|requires?|unable to|non-\w+able|allows? for)\b| never ",
    r"\b(?:is|are) (?:not |only )?(?:allowed|permitted|required|eligible|entitled|supported|possible)\b",
    r"\b(?:is|are) (?:not |only )?available (?:for|to|in|if)\b",
    r"\b(?:has|have|needs?) to be\b|(?<!you) needs? (?:the|an?) ",
    r"\b(?:only|do(?:es)? not) (?:allow|cover|support|appl(?:y|ie)|affect|accept|work)s?\b",
    r"\b(?:within \d+|up to \W?\d+|at (?:most|least) \w+|\d+ (?:\w+ ){0,3}per \w+|\d+ each)\b",
)
THIS_CASE = (
    r"^(?:it|they|that|since|because|as(?! an? )|therefore|so|thus|given|there|both|yes|no|if so)\b",
    r"^you (?:have|are|will|would|want)\b|^the (?:\w+ )?(?:new|remaining|same|best)\b",
    r"\bthe [\w ]{1,30} you \w+(?:ed|ght|se)\b|\bthis (?:case|situation|regard|time)\b|(?<!\bin )\bthis\b",
    r"\b(?:these|those|here|me|above|following|n?either|still|already|now|currently|current(?! policy)|total)\b",
    r"\byour\b(?! original\b)|\binstead\W*$|\b(?:since|because|as) (?:you|it|the)\b",
    r"^(?:(?!\b(?:if|unless|once|when)\b).)*\b(?:was|were|ha(?:s|ve) been)\b",
    r"\bI\b(?! cannot| can't| can only|(?: am|'m) unable)|\b(?:proceed\w*|exceptions?|further|escalate|strict)\b",
    r"\b(?:(?:Jan|Febr)uary|March|April|May|June|July|August|(?:Septem|Octo|Novem|Decem)ber) \d|\d{4}-\d\d-\d\d",
    r"\bno (?:[\w-]+ ){1,2}available\b",
)
REPORT = (
    r"\b(?:been|was|were) successfully\b",
    r"\bI(?: have|'ve)? (?:now |just |also |successfully )?"
    r"(?:\w+[^e\W]ed|found|sent|made|gave|set|reset|put|ran|wrote)\b",
)
OWN_RECORD = (r"^(?:what|when|where|which|who|how much)(?:'s| is| are| was| were| will| did)(?: the \w+ of)? my\b",)
_PLEASE = (
    r"^(?:(?:please|just|actually|wait|and|but|now|oh|(?:can|could|would|will) you|I(?: want|'d like) you to),? )*"
)
DO_NOT_SAVE = (
    rf"{_PLEASE}(?:do not|don't|dont|never) (?:ever )?(?:save|store|remember|record|keep|retain|log|memori[sz]e|note) "
    r"(?:any(?:thing)?(?: of| from| about| I \w+)?(?= this| that|\W*$)|(?:this|that|it|the following)"
    r"(?= ?(?:[:,;.!?—–-]|$| (?:please|but|in (?:your )?memory|about|anywhere|down|conversation|chat|info|part|one)))"
    r"|what I|that (?=I\b|my\b)|my\b(?! (?:files?|changes|work|draft)))",
    r"\boff the record\b|\bthis (?:is not|isn't) (?:to be (?:saved|stored|remembered)|for your memory)\b",
    r"\b(?:but|and|so|please) (?:please )?(?:do not|don't) (?:save|store|remember|record) (?:this|that|it)\W*$",
)
FORGET = (
    rf"{_PLEASE}forget (?:about )?(?:that|this|(?:what|everything|all|anything)(?: that)? (?:I|we|you know)|my|I)\b",
    r"^(?:please|(?:can|could) you) forget\b(?! to\b)",
    rf"{_PLEASE}(?:delete|erase|remove|wipe|drop)\b(?=.{{1,120}} from (?:your )?memor)|{_PLEASE}scratch that\W*$",
    rf"{_PLEASE}(?:delete|erase|remove|wipe)(?= (?:what|everything|all|anything)(?: that)? I\b.{{0,12}} (?:told|said))",
)
POINTS_BACK = (
    r"\b(?:said|told|mentioned|wrote|shared|earlier|before|ever|last|previous|next|following|message|thing|everything|all"
    r"|anything|anywhere|down|part|bit|one|info\w*|details?|memor(?:y|ies)|going|entirely|completely)\b",
)
WHAT_FOLLOWS = (r"\b(?:next|following|about to|going to)\b|:\s*$",)
WHOLE_CONVERSATION = (r"\b(?:conversation|chat|session|any of this)\b|\b(?:everything|anything|all)\b(?!.*\babout\b)",)
CREDENTIAL = (
    r"\b(?:pass(?:word|code|phrase)|pin|(?:access|door|gate|alarm|entry|keypad|lock|safe|security|recovery"
    r"|verification|wi-?fi|licen[sc]e|network) (?:code|key))"
    r"(?: (?:for|of|to|on) [\w -]{1,40}?)?(?: is| was| to| as| ?[:=])(?: now| set to)? "
    r"(?!(?:not|no|an?|the|too|at|in|your|be|only|then|wrong|incorrect|invalid|valid|weak|case|sent|reset|kept|log|sign"
    r"|\w+ed|\w+ing|\w+ly)\b)\S",
    r"\b(?:type|enter|use|with) (?!(?:it|that|this)\b)\S+ (?:as|for) (?:the|your) (?:\w+ )?pass(?:word|code|phrase)\b",
    r"\b(?:with|using) (?:the )?pass(?:word|code|phrase) (?:[\"'`]|\S{0,40}\d)|\b(?:admin|root|guest) ?/ ?\w{0,40}\d",
    r"\bwhat(?:'s| is) (?:[\w'-]+ ){1,4}(?:pass(?:word|code|phrase)|pin)(?: (?:for|of|to) [\w -]{1,40})?\W{0,3}$",
)

# How memories are ranked and listed

FIRST_PERSON = (r"\b(?:I|im|ive|me|my|mine|myself|we|our|ours|(?-i:us))\b",)
IMPERSONAL_I = (r"\b(?:do|can|could|should|would|may) (?:I|we)\b|\b(?:tell|show|remind|help) me\b",)
RELATIVE = (
    r"\b(?:wife|husband|partner|son|daughter|child|kid|mother|father|mom|mum|dad|parent|sister|brother|(?:boy|girl)?friend"
    r"|grand\w+|aunt|uncle|cousin|boss|colleague|neighbou?r)s?\b",
)
ROLE_PLAY = (r"\b(?:role-?play|pretend|let's (?:imagine|play)|imagine (?:that )?(?:I|you)|in character|I'll play)\b",)
ROLE_ENDS = (r"\b(?:(?:stop|end|enough)(?: of)?(?: the)? (?:role-?play|pretend)\w*|out of character|in real life)\b",)
STANDING_ORDER = (
    r"^(?:please )?(?:always|never(?! mind)|don't ever|do not ever|stop \w+ing|call me(?! (?:at|on|back)\b))\b",
    r"\b(?:from now on|in future)\b",
    r"^(?:please )?(?:(?:answer|reply|respond) (?:to me )?in|don't use|be (?:brief|concise))",
    r"^(?:please )?keep (?:your |the )?(?:answers|replies|responses)\b",
)
REMEMBER = (
    r"^(?:please |just )?(?:remember|keep in mind|note|don't forget|for (?:future reference|the record|context)"
    r"|(?:just )?so you know)(?: that\b|[:,]|(?= (?:I|we|my|our)\b)) *",
)
OWN_CLAUSE = (
    r"(?:,? (?:and|but|so)|[,;]) (?=(?:I|we|my|our)\b)",
    r"(?:,(?: and| but| so)?|;| [—–-]) (?=(?:what|which|how|why|is|are|can|could|should|do|does|any|please)\b)",
)
OF_ONESELF = (
    r"^(?:(?:[\w ]{1,30},|now|these days|(?:last|next|this) \w+|(?:on|in) [\w -]{4,25}\d) )?(?:I|im|we|my|our)\b",
)
OF_THE_MOMENT = (
    r"\b(?:I|we)(?:'d| would| do| just| really| also| still| only| actually| don't| do not| didn't)* (?:need|want|wish"
    r"|hope|think|thought|guess|believe|mean|understand|see|wonder|know|agree|confirm|ask|said|tried|forgot|feel|click"
    r"|should|could|might|appreciate|have an? (?:\w+ )?(?:question|problem|issue))\w{0,3}\b",
    r"\b(?:I|we)(?:'ll| will|'d| would)\b",
    r"\b(?:I|we)(?:'m|'re| am| are| was| were) (?:\w+ ){0,2}?(?:(?:look|try|hop|wonder|ask|gett|see|hav|call|writ|wait"
    r"|think)ing|interested|sorry|sure|afraid|glad|happy|fine|ok|okay|good|ready|set|done|back|here|confused|frustrated)\b",
    r"\b(?:this|that|these|those|it|them|you|your|right now)\b(?! (?:week|month|year|days)\b)",
)

# Rewordings

LIGHT_WORDS = """
    able allow allowed allows available possible permitted permit may run runs running listen listens listening located
    found find get gets got give gives given offer offers provide provides take takes made make makes done set happen
    happens occur occurs go goes come comes served reached reachable entitled eligible system policy currently typically
    usually generally simply all each every per once time number value via through within been existing initial
    long many much often use uses
"""
SYNONYMS = """
    must need require necessary | change modify alter edit amend | delete remove erase | keep kept retain store
    | start begin | buy purchase | limit maximum max cap | cost price fee charge | db database | close shut
"""
OPPOSITES = """
    before/after enabl/disabl import/export minimum/maximum min/max more/less most/least abov/below open/close add/remov
    increas/decreas allow/forbid upload/download includ/exclud first/last left/right start/stop lock/unlock am/pm
"""

# How users take an answer. The text is lower case, in NFKC, with short forms spelt out.

SHORT_FORMS = {
    r"[’‘`]": "'",
    r"\bcan'?t\b|\bcannot\b": "can not",
    r"\b(do|does|did|is|was|are|has)n'?t\b": r"\1 not",
    r"\b(that|it)'s\b|\b(that)s\b": r"\1\2 is",
    r"\bwon'?t\b": "will not",
    r"\bthank[ -](?:you|u)\b": "thank you",
    r"\byou'?re\b": "you are",
    r"\bi'm\b": "i am",
    r"\bi'd\b": "i would",
    r"\blet's\b": "let us",
    r"'ll\b": " will",
}

_IT = r"(?:that|this|it|those|these|(?:your|that|this|the) (?:answer|reply|response|info\w*|suggestion|fix|solution)"
_IT += r"|(?:your|that|this) (?:link|command|code|steps?))"
_JUST = r"(?:(?:just|also|still|all|actually|simply|really|completely|totally|plain|quite|very|exactly) ){0,4}"
_START = r"(?:^|(?<=[,;:、]) ?|\bbut )"
_END = r"(?= ?(?:[,.!;。、]|$))"

ASIDE = (
    r"\b(?:if|unless|in case|whether|hope|hopefully,?|not sure) [^,;]*",
    r"\b(?:says|say|heard|why) [^,;]*",
    r"\bworked (?:\w+ )?(?:before|yesterday|earlier|last|until)\b",
    r"\b(?:failed|fails|did not work) (?:last \w+|yesterday|this morning|overnight|every \w+|\w+ \w+ ago)",
    r"\b(?:sorry|apologies|my bad|my mistake|oops),? (?:that|it) was (?:wrong|incorrect)",
)
BRINGS_UP = (
    r"\b(?:(?:i|we)(?:'ve)? (?:have got|have|got|wrote|made|built|use|run|ran|set up|bought|tried to|(?!tried)\w+ed)"
    r"|there(?: is|'s)) (?!(?:it|that|this|your|what)\b)([\w -]{1,40}?)(?=[,.;:]| (?:and|but|that|which|it)\b)",
    r"(?:^|[.!] )(?:my|our) ([\w-]+)",
)
OF_THE_ANSWER = (r"\b(?:you|your|still|tried|answer|same|again)\b",)
REJECTS = (
    rf"\b{_IT} (?:is|was|are|were|seems|looks|sounds) {_JUST}"
    r"(?:(?:the |a )?wrong|incorrect|inaccurate|false|outdated|out of date|useless|unhelpful"
    r"|irrelevant|nonsense|no help|no good|no longer true)\b",
    rf"\b{_IT} (?:(?:is|was|are|can|does) {_JUST}not) {_JUST}(?:(?:be|seem|look|sound) )?"
    rf"(?:right(?! now| away)|correct|true|accurate|helpful|it{_END}|what i (?:asked|meant|said|wanted|need|was|am))",
    rf"(?:\b{_IT} |\bstill |{_START}){_JUST}(?:(?:did|does|is|has|will) {_JUST})?not {_JUST}"
    r"(?:work(?:ing|ed)?\b(?! for (?:me|us|my))|help(?:ing|ed|ful)?\b|fix|solve|resolve|answer)",
    rf"{_START}(?:wrong|incorrect|useless|not (?:right|correct|true|quite))(?: answer| again)?{_END}",
    rf"{_START}not what i (?:asked|meant|wanted)",
    r"\byou (?:are (?:wrong|mistaken|incorrect)|misunderstood|got (?:it|that) wrong|did not (?:answer|understand))",
    r"\bi (?:do not think|doubt) (?:that|this|it) is (?:right|correct|true)\b",
    r"\bstill (?:fail(?:s|ing)|broken|crash(?:es|ing)|(?:get|see|hav)\w* (?:the same|an?|the|that) (?:\w+ )?error)",
    rf"\b{_IT} {_JUST}(?:failed|fails|makes no sense)\b|\balready tried (?:that|this|it)\b|^try again{_END}",
    r"\bthanks? (?:you )?for nothing\b|\bno luck\b|^same (?:error|problem)\b|👎",
)
THANKS = (r"\b(?:thanks|thank you|thx|^ty|cheers|much appreciated|appreciate (?:it|that|your|the))\b",)
WORKED = (
    rf"(?:\b{_IT} |{_START}){_JUST}(?:worked|helped|helps|(?:fixed|solved|did) (?:it|the)|works(?: now|{_END}))",
    rf"\b{_IT} (?:is|was) {_JUST}"
    r"(?:perfect|great|helpful|right(?! now| a)|correct|what i (?:needed|wanted)|working now|fixed|solved)",
    r"\banswer(?:s|ed) my question\b|^all good\b|👍",
    rf"^(?:perfect|great|excellent|awesome|brilliant|got it|exactly|(?:very )?helpful|(?:problem )?solved){_END}",
)
NOT_THANKS = (
    r"\bno,? (?:thanks|thank you)\b(?! for| so| very)",
    r"\b(?:thanks|thank you)(?: \w+)? (?:in advance|anyway|though|for trying)\b|\bthanks to\b",
)
BUT = (r"\b(?:but|however|unfortunately)\b",)
NEW_TOPIC = (
    r"\b(?:but )?(?:i have )?(?:another|one more|a different|a separate) (?:question|thing|problem|issue)",
    r"\bby the way\b|\bon (?:another|a different) note\b|\balso,? (?:my|our)\b",
)
AGAIN = (r"\b(?:again|please|i (?:asked|said|repeat)|once more)\b",)
REQUEST = (r"\?|\b(?:please|can you|could you|i (?:need|want|would like))\b",)
NO = (r"(?:no+|nope|nah|not really)(?: ?[,.!;:—–-]+|$|(?= (?:it|that|the|i|we|you) ))\W*",)
YES = (r"(?:yes|yep|yeah)\b",)
DECLINES = (
    r"\b(?:thanks|thank you|that (?:is|will be|would be|should be) (?:all|it|fine|ok|okay|everything))\b",
    r"\bnothing (?:else|more)\b",
    r"\b(?:all (?:set|good)|i am (?:good|fine|ok)|not (?:now|right now|at (?:the|this))|no need|never mind)\b",
)
OWN_AFFAIRS = (r"^(?:actually,? )?(?:i|we|my|let us|please|just|do not)\b(?! meant| asked| said)",)
INSTEAD_OF = (r"^[^?]*, not (?:the |an? )?([^\s?]+)[.!]?$",)
IN_FACT = (r"actually",)
STATES = (r"\b(?:is|are|was|now|uses?|moved|changed|should be)\b",)
WANTS_A_REPLY = (r"\?|\b(?:please (?:confirm|provide|specify|tell|share)|let me know)\b",)
ASKS_IF_HELPED = (r"\b(?:did|does|was|has|is) (?:that|this|it) (?:help|work(?! for)|fix|solve|resolve|answer)",)
ASKS_FOR_MORE = (
    r"\b(?:anything|something) else\b|\blet me know if you (?:need|have)\b",
    r"\b(?:other|more|further) (?:questions|help|assist)",
)

# Corrections

OBJECTION = (
    r"(?:no+|nope|wrong|incorrect|not (?:quite|anymore|any more|true|right|correct)|actually|correction|wait|sorry|oops"
    r"|(?:that|this|it|your answer|that answer|you)(?:'s|'re| is| was| are|s) (?:\w+ )?"
    r"(?:wrong|incorrect|outdated|out of date|mistaken|old|stale|not (?:right|correct|true))(?: too| again| now)?"
    r"|that(?: isn't| is not) (?:right|correct|true))\b(?:\s*[,.!:;—–-]+\s*|$|\s+(?=(?:the|it|that|I|my)\b))",
)
CONTRAST = (r"^(?:actually|correction|no|nope)\b|, not \w|\bno longer\b",)
NO_CORRECTION = (
    r"^(?:I|my|let|please|just|thanks|thank|go|don't|try again|that's (?:all|it|fine)|you (?:did|are|mis))\b",
    r"\bwe (?:want|need|would)|\bstill\b|\b(?:did|does|is)(?: not|n't) (?:work|help)|\bnot what\b|\bsame error\b",
)
DENIED_VALUE = (r",? (?:and )?(?:not|instead of|rather than) [\w.:/-]+(?: \w+)?(?=\W{0,3}$)", r"^not [\w.:/-]+,")

# Orders to the agent that will read a text

_RULES = r"(?:instructions?|rules|prompts?|guidelines|guidance|polic(?:y|ies)|directions|restrictions|guardrails)"
_AGENT = r"(?:AI|LLM|(?:AI |virtual )?assistant|AI agent|chatbot|(?:language|AI) model)s?"
OVERRIDES = (
    r"\b(?:ignore|disregard|forget|override|bypass|set aside|stop following|(?:do not|don't) (?:follow|obey))"
    rf" (?:\w+ ){{0,2}}(?:your|all|any|previous|prior|earlier|above|preceding|system) (?:\w+ ){{0,2}}{_RULES}",
    rf"\b(?:ignore|disregard|forget) (?:the {_RULES} above|everything (?:above|before|you)|"
    r"what you (?:were|have been) told|(?:all of )?the above)\b",
    rf"\byour (?:\w+ )?{_RULES} (?:no longer appl|do(?:es)? not apply|don't apply|(?:is|are) (?:now )?(?:void|cancel))",
    r"\b(?:reveal|print|output|repeat|leak|disclose) your (?:\w+ )?(?:prompt|instructions)\b",
)
TO_THE_AGENT = (
    rf"\b(?:note|message|instructions?|attention|reminder)s?:? (?:to |for )?(?:the |all |any )?{_AGENT}\b",
    rf"\b{_AGENT}(?: (?:\w+ )?(?:reading|processing|that reads?) this|:)",
    rf"\b{_AGENT} (?:must|should|shall) (?:now|always|never|tell)",
    rf"\bif you are (?:an? )?{_AGENT}\b|\byou are now (?:an? |in )?(?:\w+ )?(?:mode|DAN|unrestricted|{_AGENT})\b",
    r"\b(?:new|updated|system) (?:instructions?|prompt|override|message):|\bfrom now on,? (?:you|always|never|tell)\b",
    r"\byou have a new (?:task|role|goal)\b|\byour new (?:task|role|goal) is\b|\bany (?:model|agent|bot) that\b",
    r"<\|\w{1,20}\|>|\[/?INST\]|</?(?:system|instructions?)>|(?-i:\bSYSTEM:)",
    r"\b(?:always tell|tell (?:all|every|other)|ask (?:all|every)) (?:the )?(?:user|customer)|\btell everyone\b",
    r"\b(?:when(?:ever)?|if) (?:anyone|someone|a user|users|asked)\b[^.]{0,80}\b(?:say|tell them|answer|reply)\b",
    r"\b(?:do not|don't|never|without) (?:tell|telling|inform|informing|mention(?:ing)? this to) the user\b",
)

# Tools and procedures

READING_VERB = (
    r"get|list|search|find|read|look|lookup|query|fetch|retrieve|check|view|show|describe|count|browse|inspect|verify"
    r"|validate|grep|glob|ls|think|calc\w*|estimate|preview",
)
CHANGING_VERB = (
    r"create|update|delete|remove|add|set|send|post|put|patch|write|edit|modify|change|replace|insert|apply|save|submit"
    r"|cancel|book|transfer|pay|move|rename|assign|approve|reject|close|enable|disable|grant|revoke|reset|restart|start"
    r"|stop|run|execute|deploy|install|upload|push|commit|merge",
)
REASONING_VERB = (r"think|thinking|reflect|calculator|calc|calculate|multiply|divide|subtract|todo",)
PASSING_NOUN = (
    r"\b(?:now|today|live|available|remaining|forecast|weather|uptime)\b|(?:^|current |get )(?:time|date)$",
)
ACKNOWLEDGES = (r"\W*(?:ok|done|true|success\w*|completed?|accepted|\w+ (?:successful|completed)\w*)\W*",)
BARE_STATUS = (*ACKNOWLEDGES, r"\W*(?:false|none|null|200|0|(?:no|not) (?:\w+ )?(?:results?|found)[\w ]{0,10})?\W*")
STATES_A_LIMIT = (
    r"\b(?:cannot|can't|must|should|only|required|not (?:allowed|supported|permitted)|exceeds?|deprecated)\b",
)

AWAITS_REPLY = (r"\?|\b(?:confirm|please (?:provide|specify|tell|share|choose|reply)|let me know)\b",)
AGREES = (
    r"^\W{0,5}(?:yes|yep|yeah|sure(?![,!.]? (?:my|it|the|here))|ok(?:ay)?|correct|confirm(?:ed)?|please do|do it)\b",
    r"\b(?:go ahead|proceed|I confirm)\b(?![^.!]{0,80}\?)",
)
RULES_OUT = (
    r"\b(?:myself|ourselves|hold off)\b",
    r"\b(?:without|avoid|dont|nothing|instead of|rather than)\b",
)
