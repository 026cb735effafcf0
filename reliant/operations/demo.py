"""A first project, login and conversation, so that a newcomer sees the product work."""

import secrets
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User

from memory import context
from memory.models import ConversationThread
from reliant.lib import jsontext
from reliant.projects import keys
from reliant.projects.models import Project
from schemas.models import Schema
from schemas.versions import create_schema

PROJECT = "Demo"
SLUG = "contact"
END_USER = "cliente-123"
PROMPTS = ("My name is João Silva, email joao@empresa.com", "My phone is (11) 99999-8888")

_TEXT_OR_NULL = {"type": ["string", "null"]}
_EARLIER = {"name": "Ana Costa", "email": "ana@loja.com", "phone": None}
SCHEMA = {
    "name": "Contact",
    "slug": SLUG,
    "memory_enabled": True,
    "definition": {
        "type": "object",
        "properties": {"name": _TEXT_OR_NULL, "email": _TEXT_OR_NULL, "phone": _TEXT_OR_NULL},
        "required": ["name", "email", "phone"],
        "additionalProperties": False,
    },
    "system_prompt": "Extract the user's contact details as JSON, with null for what is unknown.",
    # Without these the small embedded model invents a phone number.
    "examples": [
        {
            "input": context.with_block(
                [
                    context.turn_entry(
                        "My name is Ana Costa, email ana@loja.com", jsontext.dumps(_EARLIER)
                    )
                ],
                "My phone is (21) 98888-1234",
            ),
            "output": {**_EARLIER, "phone": "(21) 98888-1234"},
        },
        {
            "input": "My name is Pedro Lima, email pedro@mail.com",
            "output": {"name": "Pedro Lima", "email": "pedro@mail.com", "phone": None},
        },
        {
            "input": "My name is Mary Jones, email mary@shop.org",
            "output": {"name": "Mary Jones", "email": "mary@shop.org", "phone": None},
        },
    ],
}

# Programs that use the relay. Their second call is sent no history.
WITH_OPENAI = """\
from openai import OpenAI
client = OpenAI(base_url="{address}/v1", api_key="{key}")
for text in ("My name is Ana.", "What is my name?"):
    reply = client.chat.completions.create(
        model="{model}", user="visitor", messages=[{{"role": "user", "content": text}}]
    )
    print(reply.choices[0].message.content)
"""
WITH_ANTHROPIC = """\
from anthropic import Anthropic
client = Anthropic(base_url="{address}", api_key="{key}")
for text in ("My name is Ana.", "What is my name?"):
    reply = client.messages.create(
        model="{model}", max_tokens=2000, metadata={{"user_id": "visitor"}},
        messages=[{{"role": "user", "content": text}}],
    )
    print(reply.content[-1].text)
"""


def prepare_project() -> str:
    """The demo project's key. Unlike other keys it is kept, for the next run."""
    project, _ = Project.objects.get_or_create(name=PROJECT)
    if not Schema.objects.filter(project=project, slug=SLUG, is_active=True).exists():
        create_schema(project.pk, SCHEMA)
    key_file = settings.DATA_DIR / "demo_key"
    key_file.touch(mode=0o600)
    if not keys.find_caller(key_file.read_text()):
        key_file.write_text(keys.create_key(project, name="Demo", can_manage=True)[1])
    return key_file.read_text()


def prepare_login() -> tuple[str, str | None]:
    """A superuser's name, and their password if they were made just now."""
    if user := User.objects.filter(is_superuser=True).order_by("pk").first():
        return user.username, None
    password = secrets.token_urlsafe(12)
    return User.objects.create_superuser("admin", password=password).username, password


def scope() -> dict[str, Any]:
    """Whose conversation this is. Later runs get a new thread, which knows nothing yet."""
    fields = {"schema_id": SLUG, "end_user_id": END_USER}
    if ConversationThread.objects.filter(project__name=PROJECT).exists():
        fields["external_id"] = f"run-{secrets.token_hex(3)}"
    return fields
