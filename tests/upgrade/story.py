"""What a released version is made to store, through its own API, commands and dashboard.

SQL is used only to let time pass.
"""

import json
import re
import threading

import httpx2

from tests.privacy.scene import ok
from tests.support.api import Api
from tests.support.dashboard import PASSWORD
from tests.support.learning import is_check, numbered, verdicts
from tests.support.provider import Reply
from tests.support.server import wait_for

PAL, GREETER = "charlie", "gloria"
# Whoever is erased has one of these in their id, and in all that they say.
ANNA, HALF_ERASED, ERASED = "zqanna", "zqhalf", "zqgone"
PEOPLE = [ANNA, "bo", "cy", "di", "ed", "flo"]
SECRETS = "I use 4111 1111 1111 1111 and my password is hunter2."
LONG_AGO = "'2020-01-01 00:00:00'"

FILLER = " ".join(f"word{number}" for number in range(1200))
LONG_MESSAGE = f"I play chess. {FILLER} {FILLER.upper()} STALL {FILLER} I row boats."

STAFF = f"""
from django.contrib.auth.models import Group, Permission, User
from reliant.projects.models import Project
def named(*names): return Permission.objects.filter(codename__in=names)
Group.objects.create(name="Tags").permissions.set(named("view_memorytag"))
for name, group, own in [("sam", "Support", ()), ("tia", "Tags", ()), ("uma", "", ["view_memorystore"])]:
    user = User.objects.create_user(name, password="{PASSWORD}", is_staff=True)
    user.groups.set(Group.objects.filter(name=group))
    user.user_permissions.set(named(*own))
    user.projects.set(Project.objects.all())
"""  # noqa: E501

# With no server running, so that nothing takes the jobs or finishes the erasure.
LEFT_UNDONE = """
from pals.conversations import end_conversation
from pals.models import Conversation
from reliant.privacy.erasure import begin_erasure
from reliant.privacy.receipts import Actor
for conversation in Conversation.objects.filter(project__name="backlog", ended_at=None):
    end_conversation(conversation)
begin_erasure(conversation.project_id, "%s", Actor.command("erase_user"))
"""


def said_in(request):
    return list(numbered("participant", request).items())


class Model:
    """Learns each sentence that starts with "I". Until `healthy`, it hangs or fails on request."""

    def __init__(self):
        self.healthy, self.stalled = False, []

    def __call__(self, request):
        last = request.prompt.splitlines()[-1]
        if is_check(request):
            return verdicts(request)
        # Each version words the rest differently.
        if not request.system.startswith("You keep notes"):
            answer = {"name": last[:50], "email": None, "phone": None}
            return answer if "email" in request.text else f"You said: {last[:50]}"
        if not self.healthy and "STALL" in request.prompt:
            self.stalled.append(request)
            return Reply(hold=threading.Event())
        if not self.healthy and "FAIL" in request.prompt:
            return Reply(status=401)
        homes = [at for at, text in numbered("known", request).items() if "I live in" in text]
        facts = [
            {"message": number, "quote": text, "text": text, "topic": "other", "repeats": None}
            | {"replaces": homes if text.startswith("I live in") else []}
            for number, line in said_in(request)
            for text in re.findall(r"\bI [^.]{1,60}\.", line)
        ]
        return {"facts": facts, "summary": " ".join(fact["text"] for fact in facts)}


class Client(Api):
    def read(self, path, **params):
        return ok(self.get(path, params=params))

    def write(self, path, **body):
        return ok(self.post(path, json=body))

    def start(self, who=None, *lines, pal=PAL, **fields):
        if who:
            fields["participant_tags"] = [who]
        conversation = self.write("/v2/conversations", pal_id=pal, **fields)["conversation_id"]
        for line in lines:
            self.write(f"/v2/conversations/{conversation}/respond", text=line)
        return conversation

    def end(self, conversation, until="done"):
        self.write(f"/v2/conversations/{conversation}/end")
        if until:
            wait_for(lambda: self.learning(conversation) == until)
        return conversation

    def talk(self, *arguments, **fields):
        return self.end(self.start(*arguments, **fields))

    def conversation(self, conversation):
        return self.read(f"/v2/conversations/{conversation}")

    def learning(self, conversation):
        return self.conversation(conversation)["learning"]["state"]

    def store(self, who):
        [store] = self.read("/v2/memory-stores", pal_id=PAL, participant_tag=who)["data"]
        return f"/v2/memory-stores/{store['memory_store_id']}"

    def facts(self, who):
        """The path of each current fact, by its text."""
        path = f"{self.store(who)}/facts"
        return {fact["memory"]: f"{path}/{fact['memory_id']}" for fact in self.read(path)["data"]}

    def export(self, who):
        """Without what differs from one export to the next."""
        document = self.write("/privacy/export", end_user_id=who)
        for name in ("exported_at", "receipt_id", "earlier_receipts"):
            del document[name]
        for conversation in document["conversations"]:
            conversation["tags"].sort()
        return document

    def everything(self):
        """What the API shows of the project, by address."""
        shown = {}

        def show(address):
            shown[address] = ok(self.get(address))
            return shown[address]

        for path in ("schemas", "schemas/contact/versions", "webhooks", "callback-secret"):
            show(f"/{path}")
        for path in ("pals", f"pals/{PAL}", "conversations?status=active"):
            show(f"/v2/{path}")
        for execution in show("/executions?limit=100")["executions"]:
            show(f"/executions/{execution['id']}")
        for path in ("summary", "by-schema", "by-provider", "schemas/contact"):
            show(f"/metrics/{path}")
        for thread in show("/memory/threads")["threads"]:
            show(f"/memory/threads/{thread['conversation_id']}/turns")
        for conversation in show("/v2/conversations?limit=100")["data"]:
            show(f"/v2/conversations/{conversation['conversation_id']}?verbose=true")
        for store in show("/v2/memory-stores?limit=100")["data"]:
            for part in ("", "/pinned", "/learned", "/facts", "/facts?status=retired"):
                show(f"/v2/memory-stores/{store['memory_store_id']}{part}")
        for tag in show("/v2/memories?limit=100")["data"]:
            for status in ("current", "retired"):
                show(f"/v2/memories/{tag['tag']}?status={status}")
        return shown


class Browser(httpx2.Client):
    def __init__(self, server, name):
        super().__init__(base_url=server.url, follow_redirects=True, trust_env=False, timeout=60)
        self.get("/admin/login/")
        self.submit("/admin/login/", username=name, password=PASSWORD, next="/admin/")

    def submit(self, path, **fields):
        response = self.post(path, data=fields | {"csrfmiddlewaretoken": self.cookies["csrftoken"]})
        assert response.status_code == 200 and response.history, response.text


class Story:
    def __init__(self, code, site, provider, receiver, folder):
        self.code, self.site, self.provider, self.receiver = code, site, provider, receiver
        self.folder, self.model = folder, Model()
        self.plan, self.receipts_file = folder / "plan.csv", folder / "receipts.jsonl"
        provider.respond_with(self.model)
        receiver.status = 503
        self.keys = {
            name: code.manage(site, "create_project", name).split()[-1]
            for name in ("shop", "brief", "backlog")
        }
        code.shell(site, STAFF)
        with code.serving(site, folder / "old.log") as server:
            shop, brief, backlog = self.clients(server)
            for client in (shop, brief, backlog):
                client.create_schema(memory_enabled=True)
                client.write("/v2/pals", pal_id=PAL, pal_name="Charlie", system_prompt="Be kind.")
            self._expire(brief)
            self._execute(shop)
            self._converse(shop, server)
            ok(shop.execute(SECRETS, end_user_id="gus"))
            shop.talk("gus", SECRETS)
            self._use_tags(shop)
            self._repeatable_requests(shop)
            self._owe_learning(shop)
            self._fill_backlog(backlog)
            self._erase(shop)
            wait_for(lambda: len(brief.conversation(self.half_cleared)["transcript"]) == 2)
            wait_for(lambda: not brief.conversation(self.cleared)["transcript"])
            self.shown = [client.everything() for client in (shop, brief)]
            self.exports = [shop.export(who) for who in PEOPLE]
            self.receipts = shop.read("/privacy/receipts")
        code.manage(site, "export_receipts", "-o", self.receipts_file)
        code.shell(site, LEFT_UNDONE % HALF_ERASED)

    def clients(self, server):
        return [Client(None, key, server.url) for key in self.keys.values()]

    def _command(self, *arguments):
        return self.code.manage(self.site, *arguments, "--project", "shop")

    def _expire(self, brief):
        """First, since it ages all that there is."""
        self.cleared = brief.talk("gil", "I am old.", "I am grey.", custom_greeting="Hello")
        self.half_cleared = brief.start("gil", "Long ago", custom_greeting="Hello")
        brief.execute("Long ago", end_user_id="gil")
        for table, column in [
            ("pals_conversation", "created_at"),
            ("pals_message", "created_at"),
            ("pals_storesource", "said_at"),
            ("memory_turn", "created_at"),
        ]:
            self.site.query(f"UPDATE {table} SET {column} = {LONG_AGO}")
        brief.write(f"/v2/conversations/{self.half_cleared}/respond", text="Today")
        self.site.query(
            "UPDATE projects_project SET memory_retention_days = 30 WHERE name = 'brief'"
        )

    def _execute(self, shop):
        shop.write("/webhooks", name="All", url=self.receiver.url, events=["execution.failed"])
        for who in (ANNA, "bo"):
            ok(shop.execute(f"Call me {who}", end_user_id=who))
            ok(shop.execute(f"{who} wrote {FILLER}", end_user_id=who, external_id="ticket"))
        self.provider.reply(Reply(status=500))
        assert shop.execute("Fail", options={"max_retries": 1}).json()["status"] == "FAILED"
        turn = {"input": "The parcel was lost", "created_at": "2026-01-05T10:00:00Z"}
        turn["output"] = {"name": "Bo", "email": None, "phone": None}
        self.imported = {"schema_id": "contact", "end_user_id": "bo", "turns": [turn]}
        shop.write("/memory/import", **self.imported)

    def _converse(self, shop, server):
        greeter = {"system_prompt": "Be brief.", "greeting": "Olá!"}
        shop.write("/v2/pals", pal_id=GREETER, pal_name="Gloria", **greeter)
        self.called_back = shop.talk(
            ANNA,
            f"I live in {ANNA}ville.",
            f"I like {ANNA} tea. I own a {ANNA} cat.",
            custom_greeting=f"Hello {ANNA}",
            conversation_name=f"With {ANNA}",
            conversational_context=f"About {ANNA}",
            callback_url=f"{self.receiver.url}/callback",
        )
        self.moved = shop.talk(ANNA, f"I live in {ANNA}burg.")
        store = shop.store(ANNA)
        shop.write(f"{store}/pinned", memory=f"{ANNA} is a member")
        ok(shop.patch(shop.facts(ANNA)[f"I like {ANNA} tea."], json={"memory": f"{ANNA} coffee"}))
        self.store_id = store.split("/")[-1]
        Browser(server, "sam").submit(
            f"/admin/pals/memorystore/{self.store_id}/pins/", memory=f"{ANNA} typed"
        )
        self.hidden = shop.talk(ANNA, f"I hide {ANNA} things.")
        ok(shop.delete(f"/v2/conversations/{self.hidden}"))
        shop.start("bo", test_mode=True)
        shop.talk("bo", pal=GREETER)
        shop.talk("bo", "I speak 日本語 & <b>100%</b>.", pal=GREETER)
        shop.end(shop.start(None, "Nobody is named"), until=None)
        shop.talk("flo", "I had a store.")
        ok(shop.delete(shop.store("flo")))

        shop.talk("bo", "I smoke cigars.")
        self.open = shop.start("bo", "I smoke cigars.", "I sing.", custom_greeting="Welcome")
        ok(shop.delete(shop.facts("bo")["I smoke cigars."]))
        shop.start(ANNA, f"I own a {ANNA} cat.")
        ok(shop.delete(shop.facts(ANNA)[f"I own a {ANNA} cat."]))

    def _use_tags(self, shop):
        for who in (ANNA, "bo", "cy"):
            own = f"{who}-{PAL}"
            shop.write(f"/v2/memories/{own}", memory=f"{who} pays monthly")
            shop.talk(None, f"I live in {who}ton.", memory_stores=[own])
            shop.talk(None, f"I live in {who}ford.", memory_stores=[own, "class"], end_user_id=who)
        lines = self.folder / "tags.jsonl"
        lines.write_text(json.dumps({"tag": "old-7", "memory_id": "m1", "memory": "Flo fences"}))
        self._command("import_legacy_tags", lines)
        flo = ["--pal", PAL, "--participant", "flo", "--learn", "m1"]
        self._command("migrate_legacy_tag", "old-7", "--no-input", *flo)
        self._command("migrate_legacy_tag", f"{ANNA}-{PAL}", "--no-input")
        self._command("migrate_legacy_tags", "--plan", self.plan, "--match", f"cy-{PAL}")

    def _repeatable_requests(self, shop):
        call = {"schema_id": "contact", "end_user_id": "bo", "provider": "openai"}
        call["model"] = "test-model"
        self.replies = []
        for number, (path, body) in enumerate(
            [
                ("/execute", call | {"prompt": "Once"}),
                ("/execute-batch", call | {"prompts": ["One", "Two"]}),
                (f"/v2/conversations/{self.open}/respond", {"text": "Only once"}),
            ]
        ):
            request = {"url": path, "json": body, "headers": {"Idempotency-Key": f"key-{number}"}}
            self.replies.append((request, ok(shop.post(**request))))

    def _owe_learning(self, shop):
        self.mid_message = shop.end(shop.start("di", "I keep bees.", LONG_MESSAGE), until="running")
        wait_for(lambda: len(self.model.stalled) == 1)
        lines = [f"I knit. {FILLER}", f"I sew. STALL {FILLER}", "I weave."]
        self.between_messages = shop.end(shop.start("ed", *lines), until="running")
        wait_for(lambda: len(self.model.stalled) == 2)
        self.given_up = shop.start("cy", "I bake. FAIL")
        self.site.query(
            f"UPDATE pals_learning SET tries = 4 WHERE conversation_id = '{self.given_up}'"
        )
        shop.end(self.given_up, until="failed")

    def _fill_backlog(self, backlog):
        ok(backlog.execute(f"I am {HALF_ERASED}", end_user_id=HALF_ERASED))
        backlog.talk(HALF_ERASED, f"I am {HALF_ERASED}.")
        self.queued = [backlog.start(f"guest-{n}", f"I have {n} dogs.") for n in range(5)]
        # The newest turn and message are deleted, so no row shows how far ids have come.
        last = backlog.execute("Last", end_user_id="hal").json()["metadata"]["conversation_id"]
        self.last_turn = max(int(turn["turn_id"]) for turn in backlog.turns(last))
        ok(backlog.delete(f"/memory/threads/{last}"))
        last = backlog.talk("hal", "I come last.")
        [(self.last_message,)] = self.site.query("SELECT max(id) FROM pals_message")
        ok(backlog.delete(f"/v2/conversations/{last}", params={"hard": "true"}))

    def _erase(self, shop):
        shop.write("/v2/memory-stores", pal_id=PAL, participant_tag=ERASED)
        self._command("erase_user", ERASED, "--no-input", "--vacuum")
