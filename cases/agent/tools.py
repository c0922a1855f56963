"""A fake shop. `state` starts empty in each conversation."""

from typing import Any

ORDERS = {"17": "packed", "23": "shipped"}


def handle(name: str, arguments: dict[str, Any], state: dict[str, Any]) -> str:
    orders, order_id = state.setdefault("orders", dict(ORDERS)), arguments.get("id")
    if order_id not in orders:
        return "There is no such order."
    if name == "cancel_order" and orders[order_id] == "packed":
        orders[order_id] = "cancelled"
    return f"Order {order_id} is {orders[order_id]}."
