"""Tells a list such as `store credit, full refund` from one phrase with a comma, such as `Sorry, I can't`."""

import re

import regex

_COMMA = re.compile(r" ?(?:(?<!\d),|,(?!\d)|，) ?")
_SINGLE_WORD = regex.compile(r"\p{Han}{1,4}|[[\w-]--\p{Han}]+", regex.V1)
_PHRASE = regex.compile(r"[\p{Latin}\d][\p{Latin}\d_'’-]*+(?: [\p{Latin}\d][\p{Latin}\d_'’-]*+){0,4}+")
# Words that a comma sets off in an ordinary phrase, such as "Sorry, no" or "抱歉，不行".
_INTERJECTION = re.compile(
    r"sorry|yes|no|well|hello|hi|hey|thanks|oh|ah|ok|okay|sure|please|sir|madam|dear|too|however|again|first|great"
    r"|\w+ly|(?:and|or|but) .+|抱歉|对不起|不好意思|你好|您好|亲|好的|是的|谢谢|当然|首先|总之",
    re.IGNORECASE,
)
# Phrases that introduce the rest of a sentence.
_OPENING_PHRASE = re.compile(
    r"(?:i(?:['’]m| am)|we(?:['’]re| are)) (?:\w+ )?(?:sorry|afraid)|(?:i|we) (?:apologi[sz]e|understand|see|know|mean)"
    r"|you(?: know| see|(?:['’]re| are) (?:\w+ )?right)|thank you|(?:good|great) (?:luck|news|question|morning)"
    r"|don['’]t worry|no (?:worries|problem)|of course|for example|(?:dear|hello|hi|hey) .+",
    re.IGNORECASE,
)
_CLAUSE = re.compile(r"(?:i|you|we)(?:['’]\w+)?(?: .+)?", re.IGNORECASE)
# After a comma, these continue a sentence, a date or a company's name.
_CONTINUATION = re.compile(
    r"(?:and|or|but|so|because|which|though|then|it|this|that|there|here|let|please|my|not|just)\b(?!-).*"
    r"|the|\d+|inc|ltd|llc|jr",
    re.IGNORECASE,
)


def is_comma_list(text: str) -> bool:
    """Return whether `text` is words or short phrases separated by commas."""
    parts = _COMMA.split(text)
    if len(parts) < 2 or any(map(_INTERJECTION.fullmatch, parts)):
        return False
    if all(map(_SINGLE_WORD.fullmatch, parts)):
        return True
    if not all(map(_PHRASE.fullmatch, parts)):
        return False
    is_clause = [bool(_CLAUSE.fullmatch(part)) for part in parts]
    if len(parts) > 2:
        return all(is_clause) or not any(is_clause)
    if _OPENING_PHRASE.fullmatch(parts[0]) or _CONTINUATION.fullmatch(parts[1]):
        return False
    # "As an AI, I cannot" is one sentence; "I cannot help, I apologize" is two.
    return is_clause[0] or not is_clause[1]
