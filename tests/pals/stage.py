"""A scripted PAL and extractor, and the calls that tests make of /v2."""

from tests.support.jobs import run_jobs
from tests.support.learning import is_check, is_extraction, is_learning, numbered, verdicts
from tests.support.provider import Reply

CHARLIE, GLORIA = "p123456789ab", "p456789abcdef"
TOO_LONG = Reply(status=400, error={"code": "context_length_exceeded", "message": "Too long"})


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def claim(text, quote, message=1, **fields):
    defaults = {"topic": "other", "repeats": None, "replaces": []}
    return {"message": message, "quote": quote, "text": text, **defaults, **fields}


class Stage:
    def __init__(self, api, provider):
        self.api, self.provider = api, provider
        self._rules = []
        # The texts of the claims that the check turns down.
        self.unsupported = set()
        provider.respond_with(self.model)
        for pal_id, name in ((CHARLIE, "Charlie"), (GLORIA, "Gloria")):
            body = {"pal_id": pal_id, "pal_name": name, "system_prompt": f"You are {name}."}
            ok(api.post("/v2/pals", json=body))

    def extracts(self, quote, text, *, replaces=None, repeats=None, topic="other"):
        """From now on the extractor finds `text` wherever a participant says `quote`."""
        self._rules.append((quote, text, replaces, repeats, topic))

    def model(self, request):
        if is_check(request):
            return verdicts(request, self.unsupported)
        if not is_extraction(request):
            return "I see."
        said = numbered("participant", request)
        known = {text: number for number, text in numbered("known", request).items()}
        facts = [
            claim(
                text,
                quote,
                number,
                topic=topic,
                repeats=known.get(repeats),
                replaces=[known[replaces]] if replaces in known else [],
            )
            for number, line in said.items()
            for quote, text, replaces, repeats, topic in self._rules
            if quote.lower() in line.lower()
        ]
        return {"facts": facts, "summary": f"They wrote {len(said)} times."}

    @property
    def extractions(self):
        return [request for request in self.provider.requests if is_extraction(request)]

    @property
    def checks(self):
        return [request for request in self.provider.requests if is_check(request)]

    def create(self, who=None, *, pal=CHARLIE, tags=None, **fields):
        """With `tags`, `who` is the end_user_id; without, the participant tag."""
        if tags is not None:
            fields |= {"memory_stores": tags, "end_user_id": who}
        elif who:
            fields["participant_tags"] = [who]
        return self.api.post("/v2/conversations", json={"pal_id": pal, **fields})

    def start(self, who=None, **fields):
        return ok(self.create(who, **fields))["conversation_id"]

    def respond(self, conversation, text="Hello", headers=None, **fields):
        path = f"/v2/conversations/{conversation}/respond"
        return self.api.post(path, json={"text": text, **fields}, headers=headers)

    def say(self, conversation, text="Hello"):
        """Returns what the model was sent."""
        ok(self.respond(conversation, text))
        return [each for each in self.provider.requests if not is_learning(each)][-1]

    def end(self, conversation):
        assert self.api.post(f"/v2/conversations/{conversation}/end").status_code == 200

    def talk(self, who, *texts, learn=True, **fields):
        """A whole conversation."""
        conversation = self.start(who, **fields)
        for text in texts:
            self.say(conversation, text)
        self.end(conversation)
        if learn:
            run_jobs()
        return conversation

    def shown(self, who=None, text="Hello", **fields):
        """The user message that the model gets when someone returns."""
        conversation = self.start(who, **fields)
        prompt = self.say(conversation, text).prompt
        self.delete(conversation)
        return prompt

    def get(self, conversation, **params):
        return ok(self.api.get(f"/v2/conversations/{conversation}", params=params))

    def transcript(self, conversation):
        return [message["content"] for message in self.get(conversation)["transcript"]]

    def learning(self, conversation):
        return self.get(conversation)["learning"]

    def delete(self, conversation, hard="true"):
        response = self.api.delete(f"/v2/conversations/{conversation}", params={"hard": hard})
        assert response.status_code == 204, response.text

    def store(self, who, pal=CHARLIE):
        """The path of the store, made if need be."""
        names = {"pal_id": pal, "participant_tag": who}
        found = ok(self.api.get("/v2/memory-stores", params=names))["data"]
        store = found[0] if found else ok(self.api.post("/v2/memory-stores", json=names))
        return f"/v2/memory-stores/{store['memory_store_id']}"

    def pin(self, who, text):
        return ok(self.api.post(f"{self.store(who)}/pinned", json={"memory": text}))

    def facts(self, who, status="current"):
        return ok(self.api.get(f"{self.store(who)}/facts", params={"status": status}))["data"]

    def known(self, who, status="current"):
        return sorted(fact["memory"] for fact in self.facts(who, status))

    def add(self, tag, text):
        return ok(self.api.post(f"/v2/memories/{tag}", json={"memory": text}))

    def memories(self, tag, status="current"):
        return ok(self.api.get(f"/v2/memories/{tag}", params={"status": status}))["data"]

    def in_tag(self, tag, status="current"):
        return sorted(memory["memory"] for memory in self.memories(tag, status))

    def owners(self):
        return {tag["tag"]: tag["owner"] for tag in ok(self.api.get("/v2/memories"))["data"]}
