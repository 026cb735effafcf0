"""The memory of one relayed call: what the model is shown, and what is stored of its answer."""

from django.utils.crypto import salted_hmac

from memory import caching, chats, recent_turns, recorder
from memory.context import without_blocks
from memory.message_text import objects, words_of
from memory.recent_turns import Block
from reliant import llm
from reliant.lib import jsontext
from reliant.lib.masking import Masker
from reliant.relay import layout
from reliant.relay.dialect import Answer, Dialect, Json
from schemas import log

# A turn with no input would read as a greeting.
NO_TEXT = "(a message with no text)"


class Remembering:
    def __init__(self, dialect: Dialect, body: Json, theirs: list[int], chat: chats.Chat) -> None:
        """`theirs` are the positions of the person's messages. There is at least one."""
        items = dialect.items(body)
        self._dialect, self._body, self._items, self.chat = dialect, body, items, chat
        self._theirs, self._at = [items[at] for at in theirs], theirs[-1]
        # Earlier messages too, since the reply may repeat a secret from any of them.
        self._masker = Masker(chat.masked_kinds)
        as_sent = list(map(self._words, self._theirs))
        as_stored = [self._masker.text(text) for text in as_sent]
        self._said, self._held = as_stored[-1], {*as_sent, *as_stored}
        self.masked = self._masker.counts if self._said != as_sent[-1] else {}
        # Tool results, or a complaint about the answer, follow the person's message.
        self._continues = self._at < len(items) - 1
        self._key = self._turn_key()
        self._new_block: Block | None = None
        self.shown: log.MemoryShown | None = None

    def _words(self, item: Json) -> str:
        text = words_of(item)
        return text if text.strip() else NO_TEXT

    def _turn_key(self) -> str:
        """Of roles and text, since clients spell the rest differently from one step to the next."""
        talk = [
            (item["role"], text)
            for item in self._items[: self._at + 1]
            if item.get("role") in ("user", "assistant") and (text := words_of(item))
        ]
        # "What is this?" is another question with another photo.
        attached = [
            {name: value for name, value in part.items() if name not in layout.MARK_NAMES}
            for part in objects(self._items[self._at]["content"])
            if "text" not in part
        ]
        whole = jsontext.dumps([self.chat.thread_id, talk, attached])
        return salted_hmac("relay turn", whole, algorithm="sha256").hexdigest()

    def show_memory(self, model: llm.ModelRef) -> layout.Marks:
        """Put it into the request."""
        dialect, items = self._dialect, self._items
        block = recent_turns.held_block(self.chat, self._key) if self._continues else None
        if block is None:
            memory = chats.load_chat(self.chat, self._said, self._held)
            stable, changing, self.shown = caching.in_parts(memory)
            block = self._new_block = Block(stable, changing, len(items))
        # Earlier thinking came of a prompt with other memory, which makes it invalid now.
        earlier = dialect.without_thinking(items[: block.first_item])
        kept = [*earlier, *items[block.first_item :]]
        if block.stable or block.changing:
            self._body[dialect.list_name] = kept
            return layout.insert(
                dialect, self._body, self._theirs, model, block.stable, block.changing
            )
        if kept != items:
            self._body[dialect.list_name] = kept
        return []

    def _begun_reply(self) -> str:
        """A request that ends with the assistant's text asks the model to go on from there."""
        last = self._items[-1]
        is_text = all("text" in part for part in objects(last.get("content")))
        return words_of(last) if last.get("role") == "assistant" and is_text else ""

    def record(self, call: log.Entry, answer: Answer) -> None:
        """Log the call, and store the turn if this is its final reply."""
        text, calls = without_blocks(answer.completion.text), answer.calls
        if calls:
            forced = self._dialect.answering_call(self._body, calls)
            text = forced.arguments if forced else ""
        elif text.strip():
            text = self._begun_reply() + text
        turn = recorder.chat_turn(self._said, text, self._masker) if text.strip() else None
        if not (turn or calls):
            recorder.record(call)
            return
        recent_turns.record(
            self.chat,
            self._key,
            call,
            turn,
            block=self._new_block if calls else None,
            continues=self._continues,
        )
