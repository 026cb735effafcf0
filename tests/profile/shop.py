"""Two schemas and two PALs that share profiles, and a schema that does not."""

from tests.pals.stage import CHARLIE, GLORIA, Stage, ok
from tests.support.api import JOAO
from tests.support.jobs import run_sweeps


class Shop(Stage):
    def __init__(self, api, provider, settings):
        super().__init__(api, provider)
        self.settings, self.answer = settings, "I see."
        for slug in ("orders", "returns"):
            api.create_schema(slug, memory_enabled=True, memory_profile=True)
        api.create_schema("surveys", memory_enabled=True)
        for pal in (CHARLIE, GLORIA):
            self.set_pal(pal, memory_profile=True)
        self.extracts("I live in Ghent", "Lives in Ghent")
        self.extracts("I moved to Tartu", "Lives in Tartu", replaces="Lives in Ghent")
        self.extracts("I'm a nurse", "Is a nurse", topic="work")
        self.extracts("My badge is 5521", "Has badge 5521")

    def model(self, request):
        if request.system.startswith("Answer the user's message"):
            return JOAO
        answer = super().model(request)
        return self.answer if answer == "I see." else answer

    def set_pal(self, pal=CHARLIE, **fields):
        patch = [{"op": "replace", "path": f"/{name}", "value": fields[name]} for name in fields]
        return ok(self.api.patch(f"/v2/pals/{pal}", json=patch))

    def set_schema(self, slug, **fields):
        return ok(self.api.put(f"/schemas/{slug}", json=fields))

    def call(self, slug, text="Hello", who="ana", **fields):
        """Returns the id of the thread."""
        reply = ok(self.api.execute(text, slug, end_user_id=who, **fields))
        return reply["metadata"].get("conversation_id")

    def sent(self, slug, text="Hello", who="ana", **fields):
        """The user message that the model gets for a call."""
        self.call(slug, text, who, **fields)
        return self.provider.requests[-1].prompt

    def go_idle(self):
        minutes, self.settings.CONVERSATION_IDLE_MINUTES = (
            self.settings.CONVERSATION_IDLE_MINUTES,
            0,
        )
        run_sweeps()
        self.settings.CONVERSATION_IDLE_MINUTES = minutes

    def profile(self, who="ana"):
        """Its path, or None."""
        params = {"participant_tag": who, "profile": "true"}
        found = ok(self.api.get("/v2/memory-stores", params=params))["data"]
        return f"/v2/memory-stores/{found[0]['memory_store_id']}" if found else None

    def profile_facts(self, who="ana"):
        return {
            each["memory"]: each for each in ok(self.api.get(f"{self.profile(who)}/facts"))["data"]
        }

    def summaries(self, who="ana"):
        timeline = ok(self.api.get(self.profile(who)))["learned"]["timeline"]
        return [each["summary"] for each in timeline["recent_conversations"]]
