from memory.models import MAX_PIN_CHARS, MAX_PINS
from pals.api import store_facts, stores, tags
from pals.api.base import LongListQuery
from pals.api.facts import FactQuery, FactSerializer, MemoryChange, MemoryText
from reliant.reference.route import DELETED, Route, Subject
from reliant.reference.routes.pals import NO_PAL
from reliant.reference.samples import BY_NAME, PAL

_STORE = "/v2/memory-stores/{memory_store_id}"
_PIN, _FACT = f"{_STORE}/pinned/{{memory_id}}", f"{_STORE}/facts/{{memory_id}}"
_TAG = "/v2/memories/{tag}"
_TEXT = {"A memory": {"memory": BY_NAME["memory"]}}
_CORRECTION = {"A correction": {"memory": "Lives in Bruges"}}
_FULL = {400: f"A store holds {MAX_PINS} pins of up to {MAX_PIN_CHARS} characters."}
_UNFIT = {400: f"The fact is pinned, and the correction has over {MAX_PIN_CHARS} characters."}
_RETIRED = {409: "The fact is history: another has replaced it."}
_OFF = "The person has turned memory off."
_AMBIGUOUS = {
    400: "The path ends in a slash, as if the memory id were empty.",
    409: "The path names both a tag and a memory.",
}

STORES = Subject(
    "Memory Stores",
    "What one PAL knows about one participant: memories that you pin, and facts that it learns. "
    "A conversation with a participant tag makes or reuses the store.",
    [
        Route(
            "POST /v2/memory-stores",
            "create_store",
            {
                200: stores.StoreDetail,
                409: f"This PAL and participant have a store. Or: {_OFF}",
                **NO_PAL,
            },
            body=stores.NewStore,
            examples={
                "With a pin": {
                    "pal_id": PAL,
                    "participant_tag": "cliente-456",
                    "pinned_memories": ["Has a premium account"],
                }
            },
        ),
        Route(
            "GET /v2/memory-stores", "list_stores", {200: stores.StoreList}, query=stores.StoreQuery
        ),
        Route(f"GET {_STORE}", "get_store", {200: stores.StoreDetail}),
        Route(f"DELETE {_STORE}", "delete_store", DELETED),
        Route(f"GET {_STORE}/pinned", "list_pins", {200: stores.PinList}),
        Route(
            f"POST {_STORE}/pinned",
            "create_pin",
            {200: stores.PinSerializer, 409: _OFF, **_FULL},
            body=MemoryText,
            examples=_TEXT,
        ),
        Route(
            f"PATCH {_PIN}",
            "update_pin",
            {200: stores.PinSerializer, **_FULL},
            body=MemoryChange,
            examples=_TEXT,
        ),
        Route(f"DELETE {_PIN}", "delete_pin", DELETED),
        Route(
            f"GET {_STORE}/learned", "get_learned", {200: stores.Learned}, query=stores.LearnedQuery
        ),
        Route(f"GET {_STORE}/facts", "list_facts", {200: store_facts.FactList}, query=FactQuery),
        Route(
            f"PATCH {_FACT}",
            "correct_fact",
            {200: FactSerializer, **_UNFIT, **_RETIRED},
            body=MemoryChange,
            examples=_CORRECTION,
        ),
        Route(f"DELETE {_FACT}", "delete_fact", DELETED),
        Route(
            f"POST {_FACT}/preview",
            "preview_fact_change",
            {200: store_facts.FactPreview, **_UNFIT, **_RETIRED},
            body=store_facts.Correction,
            examples={"A deletion": {}, **_CORRECTION},
        ),
        Route(
            f"POST {_FACT}/pin",
            "pin_fact",
            {200: stores.PinSerializer, 409: f"{_RETIRED[409]} Or: {_OFF}", **_FULL},
        ),
        Route(f"DELETE {_STORE}/summaries/{{conversation_id}}", "delete_summary", DELETED),
    ],
)

TAGS = Subject(
    "Legacy tags",
    "Named buckets of memory, shared by every conversation that lists them in `memory_stores`. "
    "Prefer Memory Stores; `migrate_legacy_tag` moves a tag into one.",
    [
        Route("GET /v2/memories", "list_tags", {200: tags.TagList}, query=LongListQuery),
        Route(f"GET {_TAG}", "list_tag_memories", {200: tags.TagMemoryList}, query=FactQuery),
        Route(
            f"POST {_TAG}",
            "add_tag_memory",
            {200: tags.TagMemorySerializer, 409: _OFF},
            body=MemoryText,
            examples=_TEXT,
        ),
        Route(
            f"DELETE {_TAG}",
            "delete_tag",
            DELETED | _AMBIGUOUS,
            summary="Delete a tag with all its memories.",
        ),
        Route(
            f"DELETE {_TAG}/{{memory_id}}",
            "delete_tag_memory",
            DELETED | _AMBIGUOUS,
            summary="Delete one memory of a tag.",
        ),
    ],
)
