"""The parts of an export that no other route shows in full."""

from typing import Any

from rest_framework import serializers

from reliant.privacy.serializers import NamedLeftoverSerializer
from reliant.projects.fields import AnyJSON, Timestamp
from reliant.projects.quick import QuickSerializer


class Heading(serializers.Serializer[Any]):
    end_user_id = serializers.CharField()
    project = serializers.CharField(source="receipt.project.name")
    first_seen_at = Timestamp(allow_null=True, help_text="Null if only a tag's name knows them.")
    exported_at = Timestamp(source="receipt.created_at")
    receipt_id = serializers.CharField(
        allow_null=True, help_text="Null if nothing could be written."
    )
    opted_out = serializers.BooleanField(help_text="They have turned memory off.")
    import_marks = serializers.IntegerField(
        help_text="How many hashes are kept of what imports brought, so as not to bring it twice."
    )
    unattributed = NamedLeftoverSerializer(many=True, help_text="Left out, and may be about them.")


class Conversation(serializers.Serializer[Any]):
    conversation_id = serializers.CharField(source="pk")
    pal_id = serializers.CharField(source="pal.public_id")
    pal_name = serializers.CharField(source="pal.name")
    name = serializers.CharField()
    conversational_context = serializers.CharField(source="context")
    callback_url = serializers.CharField()
    summary = serializers.CharField()
    store_id = serializers.CharField(allow_null=True)
    tags = serializers.ListField(child=serializers.CharField(), source="tag_names")
    status = serializers.CharField()
    shutdown_reason = serializers.CharField()
    learning_state = serializers.CharField(allow_null=True)
    message_count = serializers.IntegerField(help_text="Counts those that retention has cleared.")
    created_at = Timestamp()
    ended_at = Timestamp(allow_null=True)
    hidden_at = Timestamp(allow_null=True)


class Message(QuickSerializer):
    message_id = serializers.CharField(source="id")
    role = serializers.CharField()
    content = serializers.CharField()
    created_at = Timestamp()


class Source(QuickSerializer):
    conversation_id = serializers.CharField(source="thread_id")
    message_id = serializers.CharField(allow_null=True)
    quote = serializers.CharField()
    said_at = Timestamp()


class Fact(QuickSerializer):
    memory_id = serializers.CharField(source="public_id")
    memory = serializers.CharField(source="text")
    topic = serializers.CharField()
    origin = serializers.CharField()
    first_said_at = Timestamp()
    said_at = Timestamp()
    created_at = Timestamp()
    retired_at = Timestamp(allow_null=True)
    sources = Source(many=True, source="their_sources")


class Migration(serializers.Serializer[Any]):
    pal_id = serializers.CharField(source="pal.public_id")
    store_id = serializers.CharField(allow_null=True, help_text="Null: into the PAL's context.")
    created_at = Timestamp()


class TagMemory(Fact):
    migrated_to = Migration(many=True, source="copies")


class SharedMemory(TagMemory):
    tag = serializers.CharField(source="bucket.name")


class Pin(QuickSerializer):
    memory_id = serializers.CharField(source="id")
    memory = serializers.CharField(source="text")
    created_at = Timestamp()
    updated_at = Timestamp()


class Store(serializers.Serializer[Any]):
    store_id = serializers.CharField(source="id")
    pal_id = serializers.CharField(source="pal.public_id")
    pal_name = serializers.CharField(source="pal.name")
    created_at = Timestamp()


class Profile(serializers.Serializer[Any]):
    store_id = serializers.CharField(source="id")
    created_at = Timestamp()


class Summary(QuickSerializer):
    conversation_id = serializers.CharField(source="thread_id")
    summary = serializers.CharField()


class Tag(serializers.Serializer[Any]):
    tag = serializers.CharField(source="name")
    created_at = Timestamp()


class DeletedTag(serializers.Serializer[Any]):
    """Only the id is kept, so that the tag can be found again in a restored backup."""

    tag_id = serializers.CharField()
    was_theirs = serializers.BooleanField(help_text="False if only a part was migrated to them.")
    deleted_at = Timestamp()


class BoundKey(serializers.Serializer[Any]):
    name = serializers.CharField()
    prefix = serializers.CharField(help_text="The key itself is not kept.")
    created_at = Timestamp()
    revoked_at = Timestamp(allow_null=True)


class DeletedMemory(serializers.Serializer[Any]):
    """Deleted or reworded, and kept until learning is done so that it is not learned again."""

    memory = serializers.CharField()
    store_id = serializers.CharField(allow_null=True, help_text="If it was in a store of theirs.")
    tag = serializers.CharField(allow_null=True)


class ToolLoop(serializers.Serializer[Any]):
    conversation_id = serializers.CharField(source="turn.thread_id")
    memory = serializers.CharField(help_text="What a relayed call's model is shown at each step.")
    saved_at = Timestamp(source="turn.saved_at")


class WithheldTurn(serializers.Serializer[Any]):
    """Kept from recall, since it may say a fact that was deleted or corrected."""

    conversation_id = serializers.CharField(source="thread_id")
    turn_id = serializers.CharField(source="id")
    message_ids = serializers.ListField(
        child=serializers.CharField(), help_text="As a conversation's transcript has them."
    )


class Embeddings(serializers.Serializer[Any]):
    """How many of their turns and facts have vectors from one model."""

    model = serializers.CharField()
    texts = serializers.IntegerField()


class Callback(QuickSerializer):
    conversation_id = serializers.CharField(allow_null=True)
    event = serializers.CharField()
    url = serializers.CharField()
    state = serializers.CharField()
    payload = AnyJSON(allow_null=True)
    created_at = Timestamp()


class StoredReply(QuickSerializer):
    conversation_id = serializers.CharField(allow_null=True)
    reply = AnyJSON(allow_null=True)
    created_at = Timestamp()
    expires_at = Timestamp()
