from pals.api.pal_document import MAX_OPERATIONS, NewPal, Operation
from pals.api.pals import PalList, PalQuery, PalSerializer
from reliant.reference.route import DELETED, Reply, Route, Subject
from reliant.reference.samples import PAL

NO_PAL = {400: "There is no such PAL."}

_CHARLIE = {
    "pal_name": "Charlie",
    "system_prompt": "You are Charlie, a patient support agent for a bookshop.",
    "greeting": "Hello! How can I help?",
}


def _routes(noun: str, own_id: str, note: str = "") -> list[Route]:
    every, one = f"/v2/{noun}s", f"/v2/{noun}s/{{pal_id}}"
    return [
        Route(
            f"POST {every}",
            f"create_{noun}",
            {200: PalSerializer, 409: "A PAL already has this id."},
            body=NewPal,
            examples={
                "Under an id of your own": {f"{noun}_id": own_id, **_CHARLIE},
                "With its own model": {**_CHARLIE, "model": "anthropic:claude-sonnet-4-6"},
            },
            note=note,
        ),
        Route(f"GET {every}", f"list_{noun}s", {200: PalList}, query=PalQuery, note=note),
        Route(f"GET {one}", f"get_{noun}", {200: PalSerializer, **NO_PAL}, note=note),
        Route(
            f"PATCH {one}",
            f"patch_{noun}",
            {
                200: PalSerializer,
                304: Reply("The patch changes nothing."),
                422: f"The patch is malformed, has over {MAX_OPERATIONS} operations, or fails.",
                **NO_PAL,
            },
            body=Operation(many=True),
            examples={"A new greeting": [{"op": "replace", "path": "/greeting", "value": "Olá!"}]},
            note=note,
        ),
        Route(f"DELETE {one}", f"delete_{noun}", DELETED | NO_PAL, note=note),
    ]


PALS = Subject(
    "PALs",
    "An assistant: a system prompt, a greeting and a model. Text only; video and voice fields are "
    "accepted and ignored. Tools, documents, guardrails and objectives are refused.",
    [
        *_routes("pal", PAL),
        *_routes("persona", "p9a95912", "The older name of the same route under `/v2/pals`."),
    ],
)
