"""A support bot that remembers each customer, and lets them see, stop or erase that memory.

Set RELIANT_URL, RELIANT_KEY and MODEL as `make run` prints them, and name the customer:

    python examples/support_bot.py ana

docs/support-bot.md walks through a session.
"""

import argparse
import json
import os
import sys
from contextlib import suppress
from typing import Any, Literal

import httpx2
from pydantic import BaseModel, Field

SLUG = "support-ticket"
COMMANDS = "Commands: /export, /erase, /memory off, /memory on. Ctrl+D quits."


class Ticket(BaseModel):
    """What is known of the customer's case so far, and what to tell them."""

    order_number: str | None = Field(description="Null until the customer has given it.")
    topic: Literal["delivery", "payment", "return", "other"]
    reply: str = Field(description="One or two sentences to the customer.")


SCHEMA = {
    "name": "Support ticket",
    "slug": SLUG,
    "definition": Ticket.model_json_schema(),
    "system_prompt": (
        "You are a shop's support agent. Fill in the ticket from all that the customer has said. "
        "Never invent an order number: use null, and ask for it."
    ),
    # Small models need worked examples.
    "examples": [
        {
            "input": "Order B-2210 is too small, can I send it back?",
            "output": {"order_number": "B-2210", "topic": "return", "reply": "Yes, you can."},
        },
        {
            "input": "Where is my parcel?",
            "output": {"order_number": None, "topic": "delivery", "reply": "Which order is it?"},
        },
    ],
    "memory_enabled": True,
    "memory_recall": True,
}


class Refused(Exception):
    """Reliant did not do what was asked. The message says why."""


def body_of(response: httpx2.Response) -> Any:
    if response.is_error:
        raise Refused(response.json()["message"])
    return response.json()


class SupportBot:
    def __init__(self, reliant: httpx2.Client, model: str, customer: str) -> None:
        self.reliant, self.customer = reliant, customer
        self.provider, _, self.model = model.partition(":")

    def save_schema(self) -> None:
        """A changed Ticket becomes the schema's next version, which keeps everyone's memory."""
        response = self.reliant.put(f"/schemas/{SLUG}", json=SCHEMA)
        if response.status_code == 404:
            response = self.reliant.post("/schemas", json=SCHEMA)
        body_of(response)

    def post(self, path: str, **fields: object) -> Any:
        return body_of(self.reliant.post(path, json={"end_user_id": self.customer, **fields}))

    def answer(self, message: str) -> str:
        """Only the new message is sent. Reliant adds the earlier ones."""
        result = self.post(
            "/execute", schema_id=SLUG, provider=self.provider, model=self.model, prompt=message
        )
        # A model that gave no valid ticket is a 207, which is not an HTTP error.
        if result["output"] is None:
            raise Refused(result["error_message"])
        ticket = Ticket.model_validate(result["output"])
        notes = [f"order: {ticket.order_number or 'unknown'}", f"topic: {ticket.topic}"]
        if masked := result["metadata"].get("masked"):
            notes.append(f"masked: {', '.join(masked)}")
        if result["metadata"].get("opted_out"):
            notes.append("memory is off")
        return f"{ticket.reply} ({'; '.join(notes)})"

    def handle(self, line: str) -> str:
        match line.split():
            case ["/export"]:
                return json.dumps(self.post("/privacy/export"), indent=2, ensure_ascii=False)
            case ["/erase"]:
                receipt = self.post("/privacy/erase")
                return f"Erasure {receipt['status']}. Receipt: {receipt['receipt_id']}"
            case ["/memory", "on" | "off" as choice]:
                self.post("/privacy/consent", memory=choice == "on")
                return f"Memory is {choice}."
            case [first, *_] if not first.startswith("/"):
                return self.answer(line)
            case _:
                return COMMANDS


def chat(bot: SupportBot) -> None:
    print(COMMANDS)
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            try:
                print(bot.handle(input("> ")))
            except Refused as refusal:
                print(f"Sorry, that did not work. {refusal}")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description="Chat with the support bot.")
    parser.add_argument("customer", help="your own id for them, such as the signed-in user's")
    customer = parser.parse_args().customer
    try:
        url, key, model = (os.environ[name] for name in ("RELIANT_URL", "RELIANT_KEY", "MODEL"))
    except KeyError as missing:
        sys.exit(f"Set {missing.args[0]}: paste the export line that `make run` prints.")

    # Reliant gives a call 120 seconds, retries included.
    with httpx2.Client(base_url=url, headers={"X-Reliant-Key": key}, timeout=130) as reliant:
        bot = SupportBot(reliant, model, customer)
        try:
            bot.save_schema()
            chat(bot)
        except (Refused, httpx2.TransportError) as error:
            sys.exit(f"Reliant at {url}: {error}")


if __name__ == "__main__":
    main()
