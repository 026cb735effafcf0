"""A project with one of everything, in which every stored text holds a given word."""

from memory.models import Learning, LearningState
from reliant.webhooks import deliveries
from tests.pals.stage import CHARLIE, Stage, ok
from tests.support.jobs import run_jobs

MARKUP = '<img id="planted" src="x"></textarea><script id="planted">alert(1)</script>"\'>'


def furnish(api, provider, word, hook_url):
    """`word` is in everything. Each call to the function that this returns adds another person."""
    text = f"{word} {MARKUP}"
    api.project.name = text[:60]
    api.project.save(update_fields=["name"])
    api.project.keys.update(name=text)
    stage = Stage(api, provider)
    api.project.pals.update(name=text, context=text)
    stage.extracts("I live in Ghent", f"Lives in Ghent {text}")
    stage.extracts("I moved to Tartu", f"Lives in Tartu {text}")
    hook = {"name": text, "url": f"{hook_url}/{word}", "events": ["execution.success"]}
    assert api.post("/webhooks", json=hook).is_success
    fields = {"name": text, "memory_enabled": True, "memory_profile": True, "system_prompt": text}
    api.create_schema(word, **fields)
    api.create_schema(word, **fields | {"description": text})

    def add_person(name):
        who = f"{name} {text}"
        for _ in range(2):
            provider.reply(text, {"name": text, "email": None, "phone": None})
            assert api.execute(text, word, end_user_id=who, external_id=text).status_code == 200
        provider.reply(text)
        api.execute(text, word, end_user_id=who, options={"max_retries": 1})
        # The profile has only a pin, since learning from the thread has failed.
        owed = Learning.objects.filter(thread__end_user__identifier=who, thread__kind="execute")
        owed.update(state=LearningState.FAILED, error=text)
        ok(api.post(f"/v2/memory-stores/{owed.get().store_id}/pinned", json={"memory": text}))
        failed = stage.talk(who, f"I live in Ghent {text}", conversation_name=text)
        Learning.objects.filter(thread=failed).update(state=LearningState.FAILED, error=text)
        stage.pin(who, text)
        stage.talk(who, f"I moved to Tartu. {text}", tags=[f"class {text}", f"{who}-{CHARLIE}"])
        deliveries.send_callback(
            api.project.pk,
            f"{hook_url}/{word}",
            "system.shutdown",
            {"text": text},
            conversation_id=stage.start(who),
            person=None,
        )
        ok(api.post("/privacy/export", json={"end_user_id": who}))
        run_jobs()
        return who

    return add_person
