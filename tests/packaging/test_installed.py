"""The project as users get it: installed in an environment of its own, away from the checkout."""

import re
import shutil
import subprocess
import sys

import httpx2
import pytest

from tests.service.test_demo import WITH_PHONE, answers
from tests.support.api import JOAO
from tests.support.server import ROOT, Server, wait_for

pytestmark = pytest.mark.packaging

UV = [sys.executable, "-m", "uv", "--quiet"]


def run(*command, cwd):
    subprocess.run(command, cwd=cwd, check=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What a clone would hold if the checkout were committed as it is."""
    folder = tmp_path_factory.mktemp("repository")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", "--quiet", cwd=folder)
    run("git", "add", ".", cwd=folder)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    run("git", *author, "commit", "--quiet", "--no-gpg-sign", "-m", "Everything", cwd=folder)
    return folder


@pytest.fixture(params=["wheel", "git"])
def source(request, repository, tmp_path):
    if request.param == "git":
        return f"git+{repository.as_uri()}"
    # By way of the source distribution, so that it is checked too.
    run(*UV, "build", "--out-dir", tmp_path / "dist", cwd=repository)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    return wheel


@pytest.fixture
def installed_demo(source, provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("DJANGO_SETTINGS_MODULE", raising=False)
    run(*UV, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    pins = ["--constraints", ROOT / "requirements.txt"]
    run(*UV, "pip", "install", "--python", "venv/bin/python", *pins, source, cwd=tmp_path)

    provider.respond_with(lambda request: WITH_PHONE if "<memory>" in request.prompt else JOAO)
    environ = {**provider.environ, "DATABASE_URL": "", "RELIANT_DATA_DIR": str(tmp_path / "data")}
    program = [tmp_path / "venv/bin/reliant"]
    server = Server(tmp_path / "demo.log", [], environ, command="demo", program=program)
    try:
        wait_for(lambda: "Serving." in server.log or server.process.poll() is not None, 600)
        yield server
    finally:
        server.kill()


def test_the_command_runs_the_example_and_serves_the_dashboard_and_the_reference(installed_demo):
    assert answers(installed_demo) == [JOAO, WITH_PHONE], installed_demo.log

    with httpx2.Client(base_url=installed_demo.url, trust_env=False, timeout=60) as browser:

        def page(path):
            text = browser.get(path).raise_for_status().text
            assets = re.findall(r'(?:href|src)="(/static/[^"]+)"', text)
            assert assets
            for asset in assets:
                assert browser.get(asset).raise_for_status().content
            return text

        assert 'type="password"' in page("/admin/login/")
        login = {
            "username": "admin",
            "password": re.search(r"password: (\S+)", installed_demo.log)[1],
            "csrfmiddlewaretoken": browser.cookies["csrftoken"],
        }
        assert browser.post("/admin/login/", data=login).status_code == 302
        assert "Memory" in page("/admin/")
        assert "swagger-ui" in page("/docs")
        assert "/execute" in browser.get("/openapi.json").json()["paths"]
