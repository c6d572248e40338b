"""Parts a message into what its sender wrote, and the memories or search results that a tool put into it."""

import re

_KINDS = r"memor|recall|retriev|context|knowledge|advice|notes|facts|profile|preferences|history|reminder|documents"
_JAPANESE_KINDS = r"記憶|メモリ|コンテキスト|参考情報|関連情報|ユーザー情報|検索結果"
_TAGGED = re.compile(rf"(?is)<((?=[\w-]{{0,40}}(?:{_KINDS}))[\w-]{{1,60}})(?: [^<>]{{0,200}})?>(.*?)(</\1>|\Z)")
_TITLE = rf"(?:[\w']{{1,20}} ){{0,3}}(?:{_KINDS})\w{{0,8}}(?: [\w']{{1,20}}){{0,4}}|\w{{0,10}}(?:{_JAPANESE_KINDS})"
_ITEM = r"[ \t]*(?:[-*•・]|\d+[.)]|\[\d+\]).*\n"
_LISTED = re.compile(
    rf"(?im)^(?:#+ (?:{_TITLE}):?|[\[【](?:{_TITLE})[\]】]:?|\**(?:{_TITLE})\**[:：]\**)[ \t]*\n"
    rf"(\n?(?:{_ITEM})+|(?:.+\n)+(?=\n+.))"
)
_LABEL = re.compile(r"(?i)(?:#+ )?(?:user(?:'s)? )?(?:question|query|message|user|質問)(?:[:：]|\n)\s*")


def split_injected(message: str) -> tuple[str, str]:
    """The sender's own words, and the rest: a block in tags such as `<memories>`, or under such a heading."""
    blocks: list[str] = []

    def take(block: str) -> str:
        blocks.append(block.strip())
        return ""

    own = _TAGGED.sub(lambda match: take(match[2]) if match[3] else match[0], message)
    if "\n" in own:
        own = _LISTED.sub(lambda match: take(match[1]), own + "\n")
    if not blocks:
        return message, ""
    label = _LABEL.match(own := own.strip())
    return own[label.end() if label else 0 :], "\n".join(blocks)
