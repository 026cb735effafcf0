"""A project that has one of everything, so that any route can be called with real ids."""

import secrets
from copy import deepcopy

from memory.models import Learning, LearningState, Turn, TurnVector
from reliant.projects.keys import create_key
from reliant.reference.routes import SUBJECTS
from reliant.reference.samples import SLUG
from tests.pals.stage import CHARLIE, GLORIA, Stage, ok
from tests.support.api import JOAO, Api
from tests.support.learning import is_learning

ROUTES = [route for subject in SUBJECTS for route in subject.routes]
PERSON = "wen"


def closed(document):
    """The document, changed so that a reply may have no key that it does not list."""
    document = deepcopy(document)
    for name, schema in document["components"]["schemas"].items():
        if "properties" in schema and not name.endswith("Request"):
            schema["additionalProperties"] = False
    return document


class World:
    def __init__(self, provider, receiver):
        self.api = api = Api.for_new_project(secrets.token_hex(8))
        stage = Stage(api, provider)
        stage.extracts("I live in Ghent", "Lives in Ghent")
        provider.respond_with(lambda asked: stage.model(asked) if is_learning(asked) else JOAO)

        api.create_schema(SLUG, memory_enabled=True, memory_recall=True)
        once = {"Idempotency-Key": "first"}
        call = {"schema_id": SLUG, "provider": "openai", "model": "test-model"}
        call |= {"prompt": "My email is joao@empresa.com", "end_user_id": PERSON}
        executed = ok(api.post("/execute", json=call, headers=once))
        thread = executed["conversation_id"]
        TurnVector.objects.create(of=Turn.objects.get(thread=thread), model="earlier", packed=b"")

        summarised = stage.talk(PERSON, "Hello")
        stage.talk(PERSON, "I live in Ghent", callback_url=receiver.url)
        stage.talk(PERSON, "I live in Ghent", tags=["class/7b", f"{PERSON}-{CHARLIE}"])
        unlearned = stage.talk("ines", "Hello")
        Learning.objects.filter(thread=unlearned).update(state=LearningState.FAILED)
        webhook = api.post("/webhooks", json={"name": "Alerts", "url": receiver.url}).json()
        _, self.bound_key = create_key(api.project, end_user_id=PERSON)
        ok(api.post("/privacy/export", json={"end_user_id": PERSON}))

        self._ids = {
            "schema_id": SLUG,
            "execution_id": executed["metadata"]["execution_id"],
            "turn_id": api.turns(thread)[0]["turn_id"],
            "pal_id": CHARLIE,
            "conversation_id": stage.start(PERSON),
            "memory_store_id": stage.store(PERSON).rpartition("/")[2],
            "tag": "class/7b",
            "webhook_id": webhook["id"],
            "receipt_id": ok(api.get("/privacy/receipts"))["receipts"][0]["receipt_id"],
        }
        self._by_part_of_path = {
            "/memory/threads": {"conversation_id": thread},
            "/personas": {"pal_id": GLORIA},
            "/retry-learning": {"conversation_id": unlearned},
            "/summaries": {"conversation_id": summarised},
            "/pinned": {"memory_id": stage.pin(PERSON, "Is vegan")["memory_id"]},
            "/facts": {"memory_id": stage.facts(PERSON)[0]["memory_id"]},
            "/memories": {"memory_id": stage.memories("class/7b")[0]["memory_id"]},
        }

    def ids(self, route):
        ids = dict(self._ids)
        for part, own in self._by_part_of_path.items():
            if part in route.path:
                ids |= own
        return ids
