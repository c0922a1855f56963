"""The columns of a case file, and their aliases."""

from collections.abc import Mapping, Sequence

from promptreg_nb.formats.column_mapping import MappedColumns
from promptreg_nb.formats.columns import ColumnSchema

# Not in CASE_COLUMNS, since such a column can also be a variable.
_CONVERSATION_COLUMNS = ColumnSchema(
    {"turns": ("轮次",), "tool_results": ("工具结果",), "simulated_user": ("模拟用户",)}, required_fields=[]
)
get_conversation_field = _CONVERSATION_COLUMNS.get_field


class _CaseColumns(ColumnSchema):
    def get_header_fields(self, names: Sequence[str]) -> set[str]:
        """Return the fields that `names` map to. `turns` and `simulated_user` stand in place of `input`."""
        has_user = any(get_conversation_field(name) in ("turns", "simulated_user") for name in names)
        # A context that ends in a tool's result needs no input. Beside an unknown column, that may be the input.
        fields = set(map(self.get_field, names))
        has_only_context = "context" in fields and None not in fields
        return super().get_header_fields([*names, "input"] if has_user or has_only_context else names)


CASE_ID_ALIASES = ("id", "编号", "用例编号", "用例id", "案例编号", "編號")
CASE_COLUMNS = _CaseColumns(
    {
        "case_id": CASE_ID_ALIASES,
        "input": ("prompt", "question", "输入", "问题", "用户输入", "用户消息", "用户问题", "提问", "輸入", "問題"),
        "category": ("类别", "分类", "類別", "分類"),
        "context": ("上下文", "背景", "对话历史"),
        "expected_behavior": ("expected_behaviour", "期望行为", "预期行为", "期望行為", "預期行為"),
        "expected_match": (),
        "expected_tolerance": (),
        "must_include": ("必须包含", "必含", "应包含", "必須包含"),
        "must_not_include": ("不得包含", "不能包含", "禁止包含", "不应包含", "不可包含", "必须不包含"),
        "veto_rules": ("否决规则", "一票否决", "否决项", "否決規則"),
        "checks": ("检查", "检查项", "檢查"),
        "forbid": ("禁用词",),
        "enum": ("枚举",),
        "grader": (),
        "critical": ("关键", "是否关键", "关键用例", "關鍵"),
        "split": ("划分", "数据集划分", "劃分"),
        "synthetic": ("合成", "是否合成"),
        "vars": ("变量", "變量"),
    },
    required_fields=["input"],
    allows_multiple_sheets=True,
    uses_every_column=True,
    missing_header_fix='Add or rename one, or write "columns: {input: NAME}" in suite.yaml.',
)


def build_case_columns(mapping: Mapping[str, str | None], suite_name: str) -> ColumnSchema:
    """Return the schema of the case files of `suite_name`, a suite file whose `columns` setting is `mapping`."""
    return MappedColumns(CASE_COLUMNS, mapping, f"{suite_name}, columns", ["expected"]) if mapping else CASE_COLUMNS
