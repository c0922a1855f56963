"""Tells bracketed text such as `[Source]` from a character class such as `[aeiou]`."""

import re

_CHARACTER_CLASS = re.compile(r"\[(?!\^)([^\[\]\\]+)\]")
_VOWELS = frozenset("aeiou")
# Classes that are not written in alphabetical order: nucleotides, Roman numerals and compass points.
_CONVENTIONAL_CLASSES = tuple(map(frozenset, ("acgtun", "ivxlcdm", "nsew")))
# Chinese has no spaces or vowels that would show a word, so the labels that replies put in brackets are listed.
_CHINESE_LABEL = re.compile("来源|出处|引用|参考|资料|文档|答案|结论|总结|摘要|注意|提示|警告|转人工|完成|结束")


def find_bracketed_text(source: str) -> str | None:
    """Return the body of the regex `source` if it is one character class that has a word or a repeated letter."""
    if not (match := _CHARACTER_CLASS.fullmatch(source)):
        return None
    members = re.sub(r".-.", " ", match[1])
    letters = list(filter(str.isalpha, members))
    is_text = len(set(letters)) < len(letters) or any(map(_is_word, re.findall(r"[A-Za-z]{3,}", members)))
    return match[1] if is_text or _CHINESE_LABEL.search(members) else None


def _is_word(letters: str) -> bool:
    lowercase = letters.lower()
    distinct = set(lowercase)
    if distinct <= _VOWELS or distinct.isdisjoint(_VOWELS):
        return False
    if letters.istitle():
        return True
    if not (letters.islower() or letters.isupper()) or list(lowercase) == sorted(lowercase):
        return False
    return len(distinct) == 3 or not any(distinct <= members for members in _CONVENTIONAL_CLASSES)
