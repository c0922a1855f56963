"""The layout of the blind spreadsheet, shared by export and import.

Each row has a key that contains its exact replies and does not identify their sides. A filled sheet therefore needs
neither its run nor its visible text, which a spreadsheet program may truncate or re-encode.
"""

import base64
import json
import zlib
from dataclasses import dataclass

from promptreg_nb.domain.label import OVERALL_SCALE, Label
from promptreg_nb.formats.limits import MAX_FILE_BYTES
from promptreg_nb.utils.strict_model import Strict

# Changes with the key's content. A letter first, so that no program takes the cell for a formula or a number.
_KEY_PREFIX = "k1."
LETTERS = ("A", "B")
# The maximum number of vetoes of one case, and of dimensions, that get columns.
MAX_NUMBERED_COLUMNS = 50


@dataclass(frozen=True)
class Heading:
    """A column's name in English and Chinese. The hint follows it in parentheses, and is ignored on import."""

    names: tuple[str, str]
    hints: tuple[str, str] | None = None
    width: int = 12

    def format_text(self, is_chinese: bool) -> str:
        return self.names[is_chinese] + (f" ({self.hints[is_chinese]})" if self.hints else "")


_YES_NO = ("yes or no", "是或否")
_OVERALL = ("{} to {}".format(*OVERALL_SCALE), "{} 到 {}".format(*OVERALL_SCALE))


def _build_reply_headings(letter: str) -> dict[str, Heading]:
    headings = {
        f"reply {letter}": Heading((f"Reply {letter}", f"回复 {letter}"), width=48),
        f"score {letter}": Heading((f"Score {letter}", f"评分 {letter}"), _OVERALL, 10),
        f"passed {letter}": Heading((f"Good enough {letter}", f"合格 {letter}"), _YES_NO, 14),
    }
    for number in range(1, MAX_NUMBERED_COLUMNS + 1):
        suffix = f"{number} {letter}"
        headings[f"veto {suffix}"] = Heading((f"Breaks rule {suffix}", f"违反规则 {suffix}"), _YES_NO, 14)
        headings[f"dimension {suffix}"] = Heading((f"Dimension {suffix}", f"维度 {suffix}"), width=16)
    return headings


HEADINGS = {
    "row": Heading(("Row", "序号"), width=6),
    "question": Heading(("Conversation", "对话"), width=38),
    "winner": Heading(("Winner", "更好的回复"), ("A, B or tie", "A、B 或平")),
    "rules": Heading(("Rules", "规则"), width=36),
    "note": Heading(("Note", "备注"), width=28),
    "annotator": Heading(("Annotator", "标注人"), ("your name, once", "填一次即可"), 16),
    "promptreg_key": Heading(("promptreg_key", "promptreg_key")),
    **_build_reply_headings("A"),
    **_build_reply_headings("B"),
}


class RowKey(Strict):
    suite: str
    row: int
    blank: Label
    vetoes: tuple[str, ...]
    """The ids of the numbered columns."""
    dimensions: tuple[str, ...]
    scale: tuple[int, int] | None

    def encode_key(self) -> str:
        fields = self.model_dump(exclude={"blank": {"id", "created"}})
        return _KEY_PREFIX + base64.b64encode(zlib.compress(json.dumps(fields).encode())).decode()

    @classmethod
    def decode_key(cls, text: str) -> RowKey:
        """Return the key encoded in `text`. Raises ValueError if it is truncated or altered."""
        try:
            data = zlib.decompressobj().decompress(base64.b64decode(text.removeprefix(_KEY_PREFIX)), MAX_FILE_BYTES)
        except zlib.error as error:
            raise ValueError from error
        return cls.model_validate(json.loads(data))


def get_key_overflow_heading(number: int) -> str:
    """Return the heading of part `number` of a key that exceeds one cell."""
    return f"promptreg_key_{number}"
