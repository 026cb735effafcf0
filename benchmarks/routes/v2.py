"""Times each /v2 route and learning on the project of `seeds.pals`."""

import itertools
import json
import logging
from typing import Any

import httpx2

from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.provider import Provider
from benchmarks.harness.stopwatch import Stopwatch
from benchmarks.seeds.pals import PAL, seed
from benchmarks.workload import PROMPT
from memory.learning.queue import learn_next_passage, wake_stalled
from memory.models import Learning, Turn
from pals import tasks
from reliant import llm
from reliant.projects.keys import create_key
from reliant.projects.models import Project
from reliant.wsgi import application

ROUNDS = 3
ANNA, FEW = "memory-stores/anna", "memory-stores/ms0"
# Each kind of memory: how a conversation asks for it, and where its facts are listed.
MEMORIES = {
    "small store": ({"participant_tags": ["user-0"]}, f"{FEW}/facts"),
    "large store": ({"participant_tags": ["anna"]}, f"{ANNA}/facts"),
    "large own tag": ({"memory_stores": [f"anna-{PAL}"]}, f"memories/anna-{PAL}"),
    "large shared tag": ({"memory_stores": ["school"], "end_user_id": "user-0"}, "memories/school"),
    "the same, unnamed": ({"memory_stores": ["school"]}, "memories/school"),
}


class Bench(Stopwatch):
    def __init__(self, provider: Provider) -> None:
        super().__init__()
        self.provider, self.numbers = provider, itertools.count(1)
        self.client = httpx2.Client(
            transport=httpx2.WSGITransport(app=application),
            base_url="http://localhost/v2/",
            headers={"x-api-key": create_key(Project.objects.get(), can_manage=True)[1]},
        )

    def call(self, method: str, path: str, body: object = None, label: str = "") -> Any:
        """Timed if it has a label."""

        def send() -> httpx2.Response:
            return self.client.request(method, path, json=body)

        response = self.timed(label, send) if label else send()
        if not response.is_success:
            raise BenchmarkError(f"{method} {path}: {response.status_code} {response.text}")
        return response.json() if response.content else None

    def lists(self) -> None:
        for name, path in {
            "PALs": "pals?",
            "conversations": "conversations?",
            "active conversations": "conversations?status=active&",
            "ended conversations": "conversations?status=ended&",
            "stores": "memory-stores?",
            "a PAL's stores": f"memory-stores?pal_id={PAL}&",
            "a person's stores": "memory-stores?participant_tag=anna&",
            "facts": f"{ANNA}/facts?",
            "facts and history": f"{ANNA}/facts?status=all&",
            "tags": "memories?",
            "a tag's memories": "memories/school?",
        }.items():
            total = self.call("GET", f"{path}limit=100", label=f"List {name}")["total_count"]
            last = f"{path}limit=100&page={-(-total // 100)}"
            self.call("GET", last, label=f"List {name}, last page")

    def pal(self) -> None:
        body = {"pal_id": f"new{next(self.numbers)}", "system_prompt": "Be brief."}
        path = f"pals/{self.call('POST', 'pals', body, 'Create a PAL with its old id')['pal_id']}"
        self.call("GET", path, label="Read a PAL")
        patch = [{"op": "replace", "path": "/context", "value": "Term ends in May."}]
        self.call("PATCH", path, patch, "Patch a PAL")
        self.call("DELETE", path, label="Delete a PAL")

    def store(self) -> None:
        number, text = next(self.numbers), {"memory": "Is vegan"}
        body = {"pal_id": PAL, "participant_tag": f"new{number}", "pinned_memories": ["Is tall"]}
        made = self.call("POST", "memory-stores", body, "Create a store")["memory_store_id"]
        self.call("DELETE", f"memory-stores/{made}", label="Delete a small store")
        self.call("GET", ANNA, label="Read the large store")
        self.call("GET", f"{ANNA}/learned", label="Read what it has learned")
        pin = self.call("POST", f"{ANNA}/pinned", text, "Add a pin")["memory_id"]
        self.call("GET", f"{ANNA}/pinned", label="List pins")
        self.call("PATCH", f"{ANNA}/pinned/{pin}", {"memory": "Eats fish"}, "Change a pin")
        self.call("DELETE", f"{ANNA}/pinned/{pin}", label="Delete a pin")
        fact = f"{ANNA}/facts/m{number}"
        self.call("PATCH", fact, text, "Correct a fact")
        self.call("POST", f"{fact}/pin", label="Pin a fact")
        self.call("DELETE", fact, label="Delete a fact")

    def tags(self) -> None:
        for name in ("large own tag", "large shared tag"):
            path = MEMORIES[name][1]
            added = self.call("POST", path, {"memory": "Room 4"}, f"Add a memory: {name}")
            self.call("DELETE", f"{path}/{added['memory_id']}", label=f"Delete a memory: {name}")
        self.call("DELETE", f"memories/user-{next(self.numbers)}-{PAL}", label="Delete a small tag")

    def learn(self, conversation: str, said: str, label: str) -> None:
        """One passage, in which the model finds a fact that replaces one, and a repeat."""
        fact = {"message": 1, "quote": said, "text": said, "topic": "other"}
        facts = [{**fact, "repeats": None, "replaces": [2]}, {**fact, "repeats": 1, "replaces": []}]
        answer = {"facts": facts, "summary": said}
        verdicts = {"verdicts": [{"number": number, "supported": True} for number in (1, 2)]}
        self.provider.script(json.dumps(answer), instead={"</claim>": json.dumps(verdicts)})
        owed = Learning.objects.get(thread=conversation)
        bucket = ("store", owed.store_id) if owed.store_id else ("tag", owed.tag_id)
        self.timed(label, lambda: learn_next_passage.run(*bucket))
        if Learning.objects.get(pk=owed.pk).learned_turn == owed.learned_turn:
            raise BenchmarkError(f"{label}: nothing was learned.")

    def talk(self, name: str) -> str:
        """A conversation from its start until it is learned and hidden. Returns its path."""
        memory, facts = MEMORIES[name]
        started = self.call("POST", "conversations", {"pal_id": PAL, **memory}, f"Start: {name}")
        path = f"conversations/{started['conversation_id']}"
        said = f"I own locker {next(self.numbers)}"
        self.call("POST", f"{path}/respond", {"text": said}, f"Reply after learning: {name}")
        self.call("POST", f"{path}/respond", {"text": PROMPT % (1, 1)}, f"Reply: {name}")
        self.call("POST", f"{path}/end", label=f"End: {name}")
        self.learn(started["conversation_id"], said, f"Learn: {name}")
        if self.call("GET", facts)["data"][0]["memory"] != said:
            raise BenchmarkError(f"The {name} did not gain the fact.")
        self.call("GET", path, label="Read a short conversation")
        self.call("DELETE", path, label="Hide a conversation")
        return path

    def conversations(self, name: str) -> None:
        first = self.talk(name)
        cold = self.samples.pop(f"Reply after learning: {name}")
        self.samples[f"Reply with nothing cached: {name}"] = cold
        for path in [first, *(self.talk(name) for _ in range(ROUNDS))]:
            self.call("DELETE", f"{path}?hard=true", label=f"Delete a conversation: {name}")

    def long_conversation(self) -> None:
        path = "conversations/long0"
        other = self.call("POST", "conversations", {"pal_id": PAL, "participant_tags": ["ben"]})
        beside = f"conversations/{other['conversation_id']}/respond"
        for _ in range(ROUNDS):
            self.call("POST", f"{path}/respond", {"text": "Hi"}, "Reply: long conversation")
            self.call("POST", beside, {"text": "Hi"}, "Reply: beside it, while it is unlearned")
            self.call("GET", path, label="Read the long conversation")
        self.call("POST", f"{path}/end", label="End: long conversation")
        Learning.objects.filter(thread="long0").update(state="failed")
        self.call("POST", f"{path}/retry-learning", label="Retry its learning")
        # From the middle, where neither end of the transcript is near.
        turns = Turn.objects.filter(thread="long0").order_by("created_at", "pk")
        middle = turns[turns.count() // 2]
        place = {"learned_until": middle.created_at, "learned_turn": middle.pk}
        Learning.objects.filter(thread="long0").update(**place)
        for _ in range(ROUNDS):
            self.learn("long0", "Asked about the parcel", "Learn: a passage of it")
        self.call("DELETE", f"{path}?hard=true", label="Delete the long conversation")

    def run(self) -> None:
        for _ in range(ROUNDS):
            for routes in (self.lists, self.pal, self.store, self.tags):
                routes()
            self.timed("Sweep: overdue conversations", tasks.end_overdue_conversations)
            self.timed("Sweep: stalled learning", wake_stalled)
        for name in MEMORIES:
            self.conversations(name)
        self.long_conversation()
        late = {"pal_id": "late", "system_prompt": "Be brief."}
        self.call("POST", "pals", late, "Create a PAL that a tenth of the tags name")
        self.call("DELETE", ANNA, label="Delete the large store")
        self.call("DELETE", "memories/school", label="Delete the large shared tag")


def measure(size: int, provider: Provider) -> dict[str, list[float]]:
    """The median CPU and elapsed milliseconds of each step."""
    seed(size)
    logging.getLogger("reliant.request").setLevel(logging.WARNING)
    llm.warm_up()
    bench = Bench(provider)
    bench.run()
    return bench.figures()
