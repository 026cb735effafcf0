import re

from tests.support.server import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples(page):
    """The language and code of each block that calls the API, or could."""
    return [
        (language, code)
        for language, code in FENCED.findall(page.read_text())
        if language in ("python", "ts") or (language == "sh" and re.search(r"\bcurl ", code))
    ]
