"""ChatGPT's data export. A conversation is a tree, of which the person last saw one branch."""

from collections.abc import Iterator

from memory.importing.formats.messages import TOOL_TRAFFIC, Message, exchanges, text_of
from memory.importing.formats.records import Exchange, Reading, Record


def read(reading: Reading) -> Iterator[Exchange]:
    for conversation in reading.records():
        if not conversation.has("mapping"):
            raise conversation.fault(
                "Not a ChatGPT conversation: it has no mapping. "
                "Give the zip, or only the files in it whose names begin with conversations."
            )
        person = reading.person("", "A ChatGPT export")
        if conversation.get("is_do_not_remember"):
            reading.skipped["conversations marked as not to be remembered"] += 1
        else:
            yield from exchanges(person, _messages(conversation, reading), reading)


def _branch(conversation: Record, reading: Reading) -> list[Record]:
    mapping = conversation.part("mapping")
    nodes = {key: Record(node, f"{mapping.place}, {key}") for key, node in mapping.members.items()}
    last = conversation.id("current_node")
    if nodes and last not in nodes:
        parents = {node.id("parent") for node in nodes.values()}
        ends = [key for key in reversed(nodes) if key not in parents] or list(nodes)
        last = max(ends, key=lambda key: _seconds(nodes[key]))
        reading.notes.add("Where a conversation has no current_node, its newest branch is taken.")
    branch = []
    # Taking each node out ends a cycle.
    while node := nodes.pop(last, None):
        branch.append(node)
        last = node.id("parent")
    abandoned = sum(bool(node.get("message")) for node in nodes.values())
    reading.skipped["messages that an edit or a regeneration replaced"] += abandoned
    return branch[::-1]


def _seconds(node: Record) -> float:
    at = node.part("message").time("create_time")
    return at.timestamp() if at else 0


def _messages(conversation: Record, reading: Reading) -> Iterator[Message]:
    at = conversation.time("create_time", "update_time")
    for node in _branch(conversation, reading):
        if not node.get("message"):
            continue
        message = node.part("message")
        content, role = message.part("content"), message.part("author").word("role")
        if message.part("metadata").get("is_visually_hidden_from_conversation"):
            reading.skipped["messages that ChatGPT hides"] += 1
        elif role == "tool" or message.word("recipient") not in ("", "all"):
            reading.skipped[TOOL_TRAFFIC] += 1
        elif content.word("content_type") not in ("text", "multimodal_text"):
            reading.skipped["messages that are not speech, such as reasoning and code"] += 1
        else:
            # Some have 0 for no time.
            if message.get("create_time"):
                at = message.time("create_time")
            yield Message(role, text_of(content, "parts", reading), at, message.id("id"))
