"""Runs the code of a released commit, or today's, on one installation."""

import subprocess
import sys
from contextlib import contextmanager

from tests.support.server import ROOT, Server, environment

RELEASES = ["3c6cb0e", "091d160"]


def _pins(folder):
    lines = (folder / "requirements.txt").read_text().splitlines()
    return {line.split()[0]: line.rstrip(" \\") for line in lines if line[:1].isalpha()}


class Code:
    def __init__(self, *folders):
        self.program = [sys.executable, str(folders[0] / "manage.py")]
        self.environ = {"PYTHONPATH": ":".join(map(str, folders))}

    @classmethod
    def released(cls, commit, folder):
        """With those of its pinned requirements that are not today's too."""
        source, packages = folder / "source", folder / "packages"
        source.mkdir()
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        if lacking := [line for pin, line in _pins(source).items() if pin not in _pins(ROOT)]:
            install = [sys.executable, "-m", "uv", "--quiet", "pip", "install", "--no-deps"]
            where = ["--python", sys.executable, "--target", packages]
            subprocess.run([*install, *where, *lacking], check=True)
        return cls(source, packages)

    def run(self, site, *arguments):
        command = [*self.program, *map(str, arguments)]
        environ = environment(**site.environ, **self.environ)
        return subprocess.run(command, env=environ, capture_output=True, text=True, timeout=300)

    def manage(self, site, *arguments):
        """What a command printed. It has to succeed."""
        run = self.run(site, *arguments)
        assert run.returncode == 0, run.stderr
        return run.stdout

    def shell(self, site, script):
        return self.manage(site, "shell", "--no-imports", "--command", script)

    @contextmanager
    def serving(self, site, log_path):
        """The server is killed afterwards, so whatever it was doing stays owed."""
        server = Server(log_path, [], site.environ | self.environ, program=self.program)
        try:
            yield server.wait_until_up()
        finally:
            server.kill()


TODAY = Code(ROOT)
