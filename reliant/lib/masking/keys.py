"""API keys, tokens and private keys, by their issuers' prefixes or by what they are called."""

import re
from collections.abc import Iterator

from reliant.lib.masking.passwords import is_placeholder

_SHORTEST_KEY = 16
_LONG_WORD = re.compile(rf"(?<![!-~])[!-~]{{{_SHORTEST_KEY},}}+")
_ISSUED = (
    # OpenAI, Anthropic, OpenRouter and DeepSeek; Groq, xAI, Perplexity, Hugging Face, Replicate.
    r"sk-[\w-]{20,}+",
    r"(?:gsk_|xai-|pplx-|hf_|r8_)[A-Za-z0-9]{30,}+",
    # Reliant's own.
    r"rel_[0-9a-f]{32}",
    # Stripe's secret keys. Its publishable ones are public.
    r"(?:[sr]k_(?:live|test)_|whsec_)[A-Za-z0-9]{16,}+",
    # GitHub, GitLab, npm and PyPI.
    r"(?:gh[pousr]_|github_pat_|npm_)\w{30,}+",
    r"gl(?:pat|dt|rt|ptt)-[\w-]{20,}+(?:\.[\w-]{2,}+){0,2}",
    r"pypi-AgE[\w-]{40,}+",
    # AWS and Google.
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"(?:AIza|ya29\.|GOCSPX-|1//0)[\w-]{28,}+",
    # Slack, SendGrid, Shopify, DigitalOcean, Linear, Notion, Doppler and Telegram.
    r"(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{16,}+",
    r"SG\.[\w-]{16,64}+\.[\w-]{16,}+",
    r"(?:shp(?:at|ca|pa|ss)_|do[opr]_v1_|lin_api_|ntn_|dp\.pt\.)[A-Za-z0-9]{32,}+",
    r"\d{8,10}+:AA[\w-]{33}",
    # What Django puts into a new project's settings.
    r"django-insecure-[^\s\"']{40,}+",
    # A JSON Web Token.
    r"eyJ[\w-]{8,}+\.[\w-]{2,}+\.[\w-]*+(?:\.[\w-]{16,}+){0,2}",
)
_ISSUED_KEY = re.compile(rf"(?<![\w-])(?:{'|'.join(_ISSUED)})(?![A-Za-z0-9])", re.ASCII)
_WEBHOOK = re.compile(
    r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{24,}+)", re.ASCII
)
_NAMES = (
    r"(?:api|secret|access|private|account|client|app|auth|subscription)[ _-]?(?:key|secret)"
    r"|secret|(?<!page_)(?<!page)(?<!tracking )(?<!tracking_)token|chave d[ea] api|clave de api"
    r"|api-schlüssel|clé (?:d['’])?api|密钥|令牌|(?:sessionid|phpsessid)(?==)"
    # A variable such as ENCRYPTION_KEY.
    r"|(?-i:(?<!PUBLIC)(?<!PUBLISHABLE)(?<!SITE)(?<!IDEMPOTENCY)(?<!CACHE)(?<!OBJECT)_KEY(?==))"
)
_IS = (
    r"(?:(?:for|of)(?: [\w.-]{1,30}+){1,3}? )?(?:is|é|es|est|ist|lautet):?\s"
    r"|=>|[:=：是]\*{0,2}|value="
)
_NAMED_KEY = re.compile(
    rf"(?:(?:{_NAMES})[\"'`*\\]{{0,2}}\s{{0,3}}(?:{_IS}|(?<=\s))"
    r"|(?<![a-z])bearer\s|authorization[\"']?:\s{0,3}[\"']?(?:basic|token)\s)"
    rf"\s{{0,3}}(?:```[a-z]{{0,10}}\s|[\"'`\\]{{0,2}})(?:base64:)?"
    rf"([\w+/~.-]{{{_SHORTEST_KEY},}}+={{0,2}})",
    re.I | re.ASCII,
)
_NAME_HINTS = (
    *("key", "secret", "token", "bearer", "authorization"),
    *(" api", "'api", "’api", "api-", "id=", "密钥", "令牌"),
)
# Words with underscores or hyphens between them, such as a variable's name.
_WORDS = re.compile(
    r"[A-Za-z]{1,15}+\d{0,2}+(?:[_./-]{1,2}+(?:[A-Za-z]{1,15}+\d{0,2}+|\d{1,4}+))++"
)

_BASE64_LINES = r"(?:(?:\s|\\[rn])*+[A-Za-z0-9+/=]{16,}+)++"
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    # With no end, it was pasted in part.
    r"(?:((?:[^-]|-(?!----))*+)-----END [A-Z0-9 ]{0,40}-----"
    rf"|(?:\r?\n[\w-]{{1,20}}: .{{0,100}}+){{0,3}}{_BASE64_LINES})"
    r"|AGE-SECRET-KEY-1[A-Z0-9]{58}"
    rf"|(?<=Private-Lines: )\d{{1,3}}{_BASE64_LINES}"
)
_KEY_MATERIAL = re.compile(r"[A-Za-z0-9+/]{16}|\n|\\n")

_USER_AND_PASSWORD = re.compile(
    r"://[^\s:/\"<>\[]{0,200}+:(?!\d{1,5}[?#])([^\s/\"<>]{1,300})@[\w\[]"
)
_PARAMETER = re.compile(
    r"[?&;](?:(?:password|passwd|pwd|pass|senha)=([^\s&#;\"'<>]++)"
    r"|(?:(?:access|refresh|id|auth|private|x-amz-security)[_-]?token|token|(?:api[_-]?)?key"
    r"|(?:client_)?secret|sig|(?:x-amz-|x-goog-)?signature)=([\w%+/=~.-]{12,}+))",
    re.I | re.ASCII,
)


def _is_blank(value: str) -> bool:
    """As in a manual: ghp_xxxxxxxxxxxx."""
    return value.lower().endswith("x" * 12)


def _looks_random(value: str) -> bool:
    """Or like a key that someone made up, which a name such as sk-learn-for-beginners is not."""
    return not _WORDS.fullmatch(value) and len(set(value)) > 2 and not _is_blank(value)


def api_keys(text: str) -> Iterator[tuple[int, int]]:
    if len(text) < _SHORTEST_KEY or max(map(len, text.split()), default=0) < _SHORTEST_KEY:
        return
    for word in _LONG_WORD.finditer(text):
        for found in _ISSUED_KEY.finditer(text, *word.span()):
            if _looks_random(found[0]) if found[0].startswith("sk-") else not _is_blank(found[0]):
                yield found.span()
        if "hooks" in word[0]:
            yield from (found.span(1) for found in _WEBHOOK.finditer(text, *word.span()))
    lower = text.lower()
    if any(hint in lower for hint in _NAME_HINTS):
        for found in _NAMED_KEY.finditer(text):
            key = found[1].rstrip(".")
            is_path = key.startswith(("/", "./", "~/")) or (key.count("/") > 2 and key.islower())
            if not (is_path or key.isalpha() or key.isdigit()) and _looks_random(key):
                yield found.start(1), found.start(1) + len(key)


def private_keys(text: str) -> Iterator[tuple[int, int]]:
    if "PRIVATE KEY" in text or "AGE-SECRET" in text or "Private-Lines" in text:
        for found in _PRIVATE_KEY.finditer(text):
            # A sentence may name both lines, with no key between them.
            if found[1] is None or _KEY_MATERIAL.search(found[1]):
                yield found.span()


def url_credentials(text: str) -> Iterator[tuple[int, int]]:
    if "://" not in text:
        return
    for found in (*_USER_AND_PASSWORD.finditer(text), *_PARAMETER.finditer(text)):
        group = found.lastindex or 1
        secret = found[group].rstrip(".,)") if found.re is _PARAMETER else found[group]
        if secret and not is_placeholder(secret) and (group == 1 or _looks_random(secret)):
            yield found.start(group), found.start(group) + len(secret)
