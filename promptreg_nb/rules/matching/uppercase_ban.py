"""Finds a ban that is written in capitals in any letter case, without matching unrelated words."""

import regex

from promptreg_nb.rules.matching.matchers import Literal
from promptreg_nb.rules.reply import Reply

_WORD = regex.compile(r"\p{L}+")
# A shorter word often occurs inside an unrelated one: AI in "said", NASA in "nasal".
_MIN_SUBSTRING_LETTERS = 5
_MIN_INFLECTED_LETTERS = 3
# One syllable that ends in one vowel and one consonant, which doubles: bet, betting.
_DOUBLING_WORD = regex.compile(r"(?:qu|[^aeiou])*[aeiou][^aeiouwxy]")
# Acronyms and codes whose lowercase form is an unrelated, common English word.
_HOMOGRAPHS = frozenset(
    """AM AN AS AT BE BY DO GO HE HI IF IN IS IT ME MY NO OF OH ON OR SO TO UP US WE
    ACT ADD AID ALL AND ARE ARM CAN CAT FOR GET HAS HER HIS ITS LED MAP MAY NOT NOW ONE OUR PIN POP PUT RAM SAD SAT
    SEE SET THE WAS WHO YOU ZIP AIDS FAST POST REST SOAP""".split()  # noqa: SIM905
)


class UppercaseBan(Literal):
    """Matches its capitals anywhere, and `lowercase_source` in any letter case."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.capitals = Literal(source)
        self.lowercase_source = source.lower()
        words = _WORD.findall(source) or [""]
        whole_words = min(len(words[0]), len(words[-1])) < _MIN_SUBSTRING_LETTERS
        forms = [self.lowercase_source]
        if len(words[-1]) >= _MIN_INFLECTED_LETTERS and source.endswith(words[-1]):
            last_word = words[-1].lower()
            forms += [self.lowercase_source.removesuffix(last_word) + form for form in _list_inflections(last_word)]
        self._caseless_forms = [Literal(form, whole_words=whole_words) for form in forms]

    def find_match(self, reply: Reply) -> str | None:
        """Return the first occurrence in capitals, or else in another letter case, or None."""
        if (match := self.capitals.find_match(reply)) is not None:
            return match
        return next(filter(None, (form.find_match(reply) for form in self._caseless_forms)), None)


def _list_inflections(word: str) -> list[str]:
    """Return the regular -s, -ed and -ing forms of the lower-case English `word`."""
    if word.endswith("ee"):
        # "feed" and "seed" are unrelated words.
        return [f"{word}s", f"{word}ing"]
    if word.endswith("e"):
        return [f"{word}s", f"{word}d", f"{word[:-2]}ying" if word.endswith("ie") else f"{word[:-1]}ing"]
    if word.endswith("y") and word[-2] not in "aeiou":
        return [f"{word}s", f"{word[:-1]}ies", f"{word[:-1]}ied", f"{word}ing"]
    stem = word + word[-1] if _DOUBLING_WORD.fullmatch(word) else word
    plurals = [f"{word}es", f"{stem}es"] if word.endswith(("s", "x", "z", "ch", "sh", "o")) else []
    return list(dict.fromkeys([f"{word}s", *plurals, f"{stem}ed", f"{stem}ing"]))


def build_banned_literal(source: str) -> Literal:
    """Return the matcher of the ban `source`. A single capital or a homograph such as US matches only in capitals."""
    literal = Literal(source)
    if literal.is_case_sensitive and sum(map(str.isalpha, source)) > 1 and source.strip() not in _HOMOGRAPHS:
        return UppercaseBan(source)
    return literal
