import http.client
import json
import shlex
import sys
import threading
import time
from contextlib import closing
from typing import Any

from django.conf import settings
from django.core.management import call_command

from reliant import llm
from reliant.llm import embedded
from reliant.operations import demo
from reliant.operations.management.commands import serve
from reliant.operations.server import check_port_is_free

HOW_TO_CONFIGURE = (
    "To use another model, set ANTHROPIC_API_KEY, OPENAI_API_KEY or another provider's key, or "
    "LOCAL_BASE_URL and LOCAL_DEFAULT_MODEL for a server such as Ollama, and run this again."
)


class Command(serve.Command):
    help = "Make a demo project and a login, run a two-turn example, and keep serving."

    def handle(self, *, host: str, port: int, workers: int, **options: Any) -> None:
        check_port_is_free(host, port)
        call_command("migrate", verbosity=0)
        self.model = self.choose_model()
        self.key = demo.prepare_project()
        self.scope = demo.scope()
        self.username, self.password = demo.prepare_login()
        super().handle(host=host, port=port, workers=workers, **options)

    def choose_model(self) -> llm.ModelRef | None:
        try:
            hosted = set(llm.configured_providers()) - {"embedded"}
            if settings.DEFAULT_MODEL.startswith("embedded") or not (
                hosted or settings.DEFAULT_MODEL
            ):
                self.say("Using the embedded model, which is only for trying the product.")
                embedded.download()
            model = llm.default_model()
            llm.check_configured(model)
        except (embedded.DownloadFailed, llm.ProviderError) as error:
            self.say(f"The example cannot run. {error}\n{HOW_TO_CONFIGURE}")
            return None
        return model

    def started(self, address: str) -> None:
        threading.Thread(target=self.show_around, args=[address], daemon=True).start()

    def show_around(self, address: str) -> None:
        try:
            if self.model:
                self.say(f"\nTwo calls to {self.model}, with memory:")
                for prompt in demo.PROMPTS:
                    self.say(f"  > {prompt}")
                    self.say(f"  < {self.ask(address, prompt)}")
        finally:
            password = self.password or "shown on the first run (`changepassword` sets another)"
            body = json.dumps(self.body("My phone is now (11) 97777-6666"), ensure_ascii=False)
            self.say(
                f"\nDashboard: {address}/admin/\n  user: {self.username}\n  password: {password}\n"
                f"\nMake the next call yourself:\n  curl {address}/execute "
                f"-H 'X-Reliant-Key: {self.key}' -H 'Content-Type: application/json' "
                f"-d {shlex.quote(body)}\n{self.with_an_sdk(address)}\n"
                "Serving. Press Ctrl+C to stop."
            )

    def with_an_sdk(self, address: str) -> str:
        if not (model := self.model):
            return ""
        template = demo.WITH_ANTHROPIC if model.provider == "anthropic" else demo.WITH_OPENAI
        program = template.format(address=address, key=self.key, model=model)
        names = f"RELIANT_URL={address} RELIANT_KEY={self.key} MODEL={shlex.quote(str(model))}"
        return (
            f"\nOr give your own SDK memory:\n  {shlex.quote(sys.executable)} -c '\n{program}'\n"
            f"\nFor the examples in the README and the manual:\n  export {names}\n"
        )

    def body(self, prompt: str) -> dict[str, Any]:
        model = self.model or llm.ModelRef("PROVIDER", "MODEL")
        return {"prompt": prompt, **self.scope, "provider": model.provider, "model": model.name}

    def ask(self, address: str, prompt: str) -> str:
        with closing(http.client.HTTPConnection(address.removeprefix("http://"))) as server:
            while server.sock is None:
                try:
                    server.connect()
                except ConnectionRefusedError:
                    time.sleep(0.1)
            server.request(
                "POST", "/execute", json.dumps(self.body(prompt)), {"X-Reliant-Key": self.key}
            )
            reply = json.load(server.getresponse())
        if reply.get("success"):
            return json.dumps(reply["output"], ensure_ascii=False)
        return f"{reply.get('status', 'Error')}: {reply.get('error_message') or reply['message']}"
