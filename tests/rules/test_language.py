"""The `language` check."""

import pytest

from tests.support.rule_sets import build_case, run_check

CHINESE = "我的订单为什么还没有发货？"
ENGLISH = "Where is my order? It has not arrived and I need it."
SPANISH = "Hola, ¿dónde está mi pedido? No ha llegado y lo necesito para el lunes."


@pytest.mark.parametrize(
    ("user_message", "reply"),
    [
        (CHINESE, "可以这样写：\n```python\nfor item in order: print(item)  # and so on, for all of the items\n```"),
        (CHINESE, "试试：\nfor i in range(10):\n    print(i, end='')\ntotal = sum(a for a in items if a)"),
        (CHINESE, "运行 git push origin main --force 就行"),
        (CHINESE, "见 https://example.com/how-to-get-a-refund-for-the-order-you-have"),
        (CHINESE, "推荐 iPhone 15 Pro Max 和 MacBook Air M3。"),
        (CHINESE, "买 The North Face 吧"),
        (CHINESE, '{"order_status": "已发货", "is": true, "the": 1}'),
        (CHINESE, "ORD-1234"),
        (CHINESE, "OK 👍"),
        (CHINESE, "訂單已經出貨了。"),
        ("iPhone 15 Pro Max 多少钱", "五千元左右。"),
        ("What does 你好 mean?", "It means hello."),
        ("The order was never shipped to the address that we gave.\n这句话是什么意思？", "意思是订单没有寄出。"),
        ("注文はどこですか", "了解"),
        (SPANISH, "Lo siento, su pedido está en camino y llega el lunes."),
        (ENGLISH, "Alex: Ben? Ben! Ben, de la Cruz is on the phone for you."),
        ("12345", "Anything at all is fine here."),
    ],
)
def test_reply_in_user_language_passes(user_message, reply):
    assert run_check("language", "match", reply, build_case(user_message)).met


@pytest.mark.parametrize(
    ("user_message", "reply", "evidence"),
    [
        (CHINESE, "Your order is on the way, and will arrive on Monday.", "in English, not Chinese"),
        (CHINESE, "The word 发货 means that we have shipped it to you.", "in English, not Chinese"),
        (CHINESE, "Sorry.", "not Chinese"),
        (CHINESE, "Order shipped yesterday", "not Chinese"),
        (CHINESE, "ご注文はすでに発送されました。", "in Japanese, not Chinese"),
        ("帮我看看这个报错：the file that you asked for was not found on the disk", ENGLISH, "not Chinese"),
        ("iPhone 15 Pro Max 多少钱", "It is about 800 dollars in the US.", "not Chinese"),
        (ENGLISH, "您的订单已经发货。", "in Chinese, not English"),
        (ENGLISH, SPANISH, "in Spanish, not English"),
        (SPANISH, ENGLISH, "in English, not Spanish"),
        ("Siparişim hâlâ gelmedi, kargoyu göremiyorum, yardımcı olun", ENGLISH, "in English, not"),
    ],
)
def test_reply_in_another_language_fails(user_message, reply, evidence):
    result = run_check("language", "match", reply, build_case(user_message))
    assert not result.met
    assert evidence in result.evidence


@pytest.mark.parametrize("last_message", ["ok", "？", "ORD-1234", "嗯"])
def test_short_message_uses_language_of_earlier_turns(last_message):
    case = build_case(
        last_message, context=[{"role": "user", "content": CHINESE}, {"role": "assistant", "content": ENGLISH}]
    )
    assert run_check("language", "match", "已经发货了。", case).met
    assert not run_check("language", "match", ENGLISH, case).met


def test_language_code_overrides_user_language():
    assert run_check("language", "zh-CN", CHINESE, build_case(ENGLISH)).met
    assert not run_check("language", "ko", CHINESE, build_case(CHINESE)).met
