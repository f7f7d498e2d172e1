"""The actions of async.yaml. A real shop would call its warehouse; this one keeps a ledger."""

import json

from harness import Hooks
from sandbox.home import jev_home

Entry = dict[str, object]


def register(hooks: Hooks) -> None:
    @hooks.action
    def reserve_stock(order: str) -> Entry:
        return note("reserve_stock", order)

    @hooks.action
    def hold_parcel(order: str) -> Entry:
        return note("hold_parcel", order)

    @hooks.action
    def recall_parcel(order: str) -> Entry:
        return note("recall_parcel", order)

    @hooks.action
    def refund(order: str, amount: float) -> Entry:
        return note("refund", order, amount=amount)


def note(action: str, order: str, **details: object) -> Entry:
    entry = {"action": action, "order": order, **details}
    with (jev_home() / "shop.jsonl").open("a") as ledger:
        print(json.dumps(entry), file=ledger)
    return entry
