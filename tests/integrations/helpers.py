from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from django.db import connections

from reliant.projects.keys import create_key
from tests.support.api import Api

CALL = {"schema_id": "contact", "provider": "openai", "model": "test-model"}


def execute_once(api, key="k1", prompt="Hello", **fields):
    body = {**CALL, "prompt": prompt, **fields}
    return api.post("/execute", json=body, headers={"Idempotency-Key": key})


def batch(api, prompts, headers=None, **fields):
    return api.post("/execute-batch", json={**CALL, "prompts": prompts, **fields}, headers=headers)


def add_webhook(api, url, **fields):
    response = api.post("/webhooks", json={"user_id": "acct", "name": "Ops", "url": url, **fields})
    assert response.status_code == 201, response.text
    return response.json()


def limited(api):
    """The same project, with a key that cannot manage it."""
    return Api(api.project, create_key(api.project)[1])


@contextmanager
def in_background(function, *arguments, **keywords):
    def run():
        try:
            return function(*arguments, **keywords)
        finally:
            connections.close_all()

    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(run)
