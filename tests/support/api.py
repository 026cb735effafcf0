"""A client for the real WSGI application, or for a running server."""

import httpx2

from reliant.projects.keys import create_project

CONTACT = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "email": {"type": ["string", "null"], "format": "email"},
        "phone": {"type": ["string", "null"]},
    },
    "required": ["name", "email", "phone"],
    "additionalProperties": False,
}
JOAO = {"name": "João Silva", "email": "joao@empresa.com", "phone": None}


class Api(httpx2.Client):
    def __init__(self, project, key, url=None):
        from reliant.wsgi import application

        super().__init__(
            base_url=url or "http://localhost",
            transport=None if url else httpx2.WSGITransport(app=application),
            headers={"X-Reliant-Key": key, "x-api-key": key},
            timeout=60,
            trust_env=False,
        )
        self.project, self.key = project, key

    @classmethod
    def for_new_project(cls, name):
        return cls(*create_project(name))

    def at(self, server):
        """The same key, over HTTP to a running server."""
        return Api(self.project, self.key, server.url)

    def create_schema(self, slug="contact", definition=CONTACT, **fields):
        body = {"name": slug.title(), "slug": slug, "definition": definition, **fields}
        response = self.post("/schemas", json=body)
        assert response.status_code == 201, response.text
        return response.json()

    def execute(self, prompt="Hello", schema_id="contact", **fields):
        body = {"provider": "openai", "model": "test-model", **fields}
        return self.post("/execute", json={"prompt": prompt, "schema_id": schema_id, **body})

    def turns(self, conversation_id):
        response = self.get(f"/memory/threads/{conversation_id}/turns", params={"limit": 100})
        assert response.status_code == 200, response.text
        return response.json()["turns"]
