"""The little wording that Spanish, Portuguese, French, Italian, German, Russian, Chinese and Korean have."""

ASKS = (r"؟\W{0,8}$|[吗呢]。?$",)
SMALL_TALK = (
    r"^\W*(?:hola|olá|bonjour|ciao|hallo|привет|gracias|obrigad[oa]|merci|grazie|danke|спасибо|你好|谢谢|안녕\w*|감사\w*)\W*$",
)
AFFIRMATION = (r"\b(?:sí|sim|oui|sì|ja|да|correcto|exacto|genau|richtig|네)\b|是的|没错",)
NEGATION = (
    r"\b(?:nunca|não|pas|jamais|mai|nicht|nie|kein\w{0,2}|niet|не|нет|нельзя|안|못|नहीं|لا)(?!\w)|[않없]",
    r"[不没沒](?=[能可会是有得要需允支])",
)
FIRST_PERSON = (
    r"\b(?:yo|mis?|eu|meus?|minhas?|je|j'\w+|mon|mes|io|mi[oa]|ich|mein\w{0,2}|я|мо(?:[йяеёию]|ег?[ой]|[еи][мх]у?)|меня|저는|나는|제|내)\b|我",
)
OF_ONESELF = (*FIRST_PERSON, r"^(?:soy|tengo|vivo|sou|tenho|moro|sono|abito)\b")
DO_NOT_SAVE = (
    r"\b(?:no (?:lo )?(?:guardes|recuerdes)|não (?:guarde|salve)|n'enregistre[sz]? pas"
    r"|ne (?:retiens|retenez|garde[sz]?) pas|non (?:salvare|memorizzare))"
    r"(?: (?:esto|eso|isso|isto|ça|ceci|cela|questo))?(?= ?(?:[:,.!]|$))",
    r"\b(?:speicher\w*|merk\w* dir) (?:\w+ ){1,3}nicht\b|\bnicht speichern\b",
    r"\bне (?:сохраняй|запоминай)\w*(?: это)?",
    r"请?(?:不要|别|請勿|请勿)(?:保存|记录|记住)(?:这[个条]?)?|(?:저장|기억|기록)하지 ?마\w*",
)
FORGET = (
    r"^\W*(?:(?:por favor|s'il (?:te|vous) plaît|bitte|per favore|пожалуйста),? )?(?:olv[ií]d(?:a|e|alo)|esque[çc][ae]"
    r"|oublie[sz]?|dimentica\w*|vergiss|vergessen Sie|забудь(?:те)?)\b(?! (?:nicht|pas)\b)",
    r"请?(?<![别要])忘[掉记了](?=[这那刚我吧]|\W*$)|잊어 ?(?:줘|주세요|버려)\w*",
)
POINTS_BACK = (r"\b(?:por favor|bitte|plaît|favore|пожалуйста|ça|dije|dit|gesagt|wieder|это|그\w*|방금)\b|刚才|说|话",)
RULES_OUT = (r"\b(?:sin|sem|sans|senza|ohne|без|ne|non|nada|rien|nichts)\b|[别勿]|지 ?(?:마|말)",)
