"""Stated passwords. "My password is wrong" states none, so the word itself has to be judged too."""

import re
from collections.abc import Iterator

# Looked for first, which takes a fraction of the time that the patterns do.
_HINTS = (
    *("passw", "passc", "passp", "_pass", "de passe", "-passe", "pwd", "senha", "contrase"),
    *("pasword", "pass:", "pw:", "mdp", "mi clave"),
    *("kennwort", "wachtwoord", "пароль", "密", "パスワード", "비밀번호"),
)
_PIN_HINT = re.compile("pin(?![a-z])")
_NAMES = (
    r"pass(?:word|wd|code|phrase|wort)|(?<![a-z])(?:pwd|senha|contrase[ñn]a)|(?<=[a-z]_)pass"
    r"|mot de passe|kennwort|wachtwoord|palavra-passe|пароль|密[码碼]|パスワード|비밀번호"
    r"|(?<![a-z])(?:pasword|mdp|mi clave|(?P<short>pass|pw)(?=:))"
)
# As in "the password for my bank account".
_WHOSE = (
    r"(?: (?:for|of|to|on|at|d[oaeu]|del|para|pour|für|voor|от|для)"
    r"(?: (?!(?:and|but|or|so|e|y|et|und) )[\w@.'’-]{1,40}+){1,4}?)?"
)
_IS = (
    r"(?:['’]s(?= \S*\d)| (?:is|was|should be|will be|é|eh|era|es|est|ist|lautet|è|это))"
    r"(?: (?:now|still|just|actually|agora|ahora|jetzt))?(?: ?:\s{0,2}| )"
)
_EQUALS = r"\\?[\"'`*]{0,2} {0,3}(?:=>|:=|[:=：是为為は는]：?)\*{0,2}\s{0,3}+"
_QUOTED = r"\\?[\"'`“‘«「](?P<quoted>[^\s\"`”»」][^\n\"`”»」]{0,99}?)\\?[\"'`”’»」](?!\w)"
# Chinese and Japanese go on with no space.
_BARE = r"(?P<bare>[^\s\"\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]{1,200}+)"
_STATED = re.compile(
    rf"(?:{_NAMES})(?![a-z])"
    rf"(?:{_WHOSE}(?:{_IS}|{_EQUALS})|(?P<hinted> (?:to|para|as|[-–—]) | ))"
    rf"(?=(?:{_QUOTED}|{_BARE}))",
    re.I,
)
# Where it does not follow its name, or has none. Each pattern's hint is looked for first.
_VALUE = r"([^\s\"'<>`]{4,100}+)"
_ELSEWHERE = {
    hint: re.compile(pattern, re.I)
    for hint, pattern in {
        "curl ": rf"\s(?:-u ?|--user )[\"']?[\w.@+-]{{1,100}}+:(?!\d+\s){_VALUE}",
        "mysql": rf"mysql[a-z]{{0,5}}(?: \S{{1,100}}+){{0,8}}? (?-i:-p)[\"']?{_VALUE}",
        "sshpass": rf"sshpass -p ?[\"']?{_VALUE}",
        "identified by": rf"identified by '{_VALUE}'",
        "password>": rf"<[\w:]{{0,20}}password>{_VALUE}</",
        "define(": rf"define\( ?[\"']\w{{0,20}}password[\"'], ?[\"']{_VALUE}[\"']",
        " is my password": rf"(?<!\S)(?=\S{{0,99}}\d){_VALUE} is my password(?=[.,!]|$| and )",
        "密码": r"密码(?a:(?=\w{0,99}\d)(?=\d{0,99}[a-z]))([!-~]{6,100}+)",
    }.items()
}
# Six digits are left alone: in India a PIN is a postcode.
_PIN = re.compile(
    r"(?<![a-z])pin(?:[ _](?:code|number))?[\"']?(?: is:? | ?[:=] ?)[\"']?"
    r"(\d{4,5})(?![\w/-]|[.,]\d)",
    re.I,
)
_BEING_SET = re.compile(r"(?:\b(?:with|and|my|com|e|minha|con|y|мой) |--|, )$", re.I)
_AFTER_A_LOGIN = re.compile(
    r"(?:\b(?:user(?:name)?|login|e-?mail|usu[aá]rio):? \S+|\w@[\w.-]+)[\s,/|]+$", re.I
)
_BEING_SENT = re.compile(r"\b(?:sen[dt]|text|e-?mail|envi|mand)\w* (?:\w+ ){0,3}$", re.I)
_CONTEXT_CHARS = 60
_STRONG = re.compile(r"(?=.*[a-z])(?=.*[!@#$%&*])")
_EMAIL = re.compile(r"[\w.+-]+@[\w-]+(?:\.[a-z]{2,})+", re.I)
_NEXT_SETTING = re.compile(r"[\w.-]+(?:=|:$)")
_CLAUSE_END = re.compile(
    r"[.,;!)]*+ *+(?:$|[\r\n\"\u3000-\u9fff\uff00-\uffef]|(?:and|but|so|e|y|et|und|mas|pero) )"
)

_PLACEHOLDER = re.compile(
    r"[*•.…x_#?-]+|[$%]?[{<\[(%].*|\$[A-Za-z_]+|(?:my|your|the|some)?[_-]?(?:pass(?:word)?|senha)"
    r"|your[\w-]+",
    re.I,
)
_CODE = re.compile(
    r"[A-Za-z_][\w.]*+[(\[].*|[A-Za-z_]++(?:\.[A-Za-z_]++)++|[a-z]++(?:_[a-z]++)++"
    r"|[A-Z]++(?:_[A-Z]++)++|\w++://.*|~?/.*|\w++-(?:encoded|encrypted|hashed|based|protected)"
)
# "12-character", "8+", "100%", "2FA", "3rd", a date or a time.
_AMOUNT = re.compile(
    r"\d{1,3}(?:[-–]\d{1,3})?(?:[+%x]|-?(?:char|digit|letter|day|bit|fa|st|nd|rd|th)[a-z]*)?"
    r"|\d{1,4}(?:[/:-]\d{1,4}){1,2}",
    re.I,
)
_ONE_WORD = re.compile(r"[^\W\d_]++(?:['’/-][^\W\d_]++)*+")
_DESCRIBES = re.compile(
    r".*(?:[^e]ed|[a-z]{3}(?:ing|ly)|[ai]ble|ive|ous|ful|less|ient|proof|n['’]t"
    r"|[ai]d[ao]|[áí]vel|nte|ndo|[a-z]ée?|[a-z]{3}(?:ig|lich)|ы[йм]|ен|ет|ит)",
    re.I,
)
# What people say of a password, what code and forms have in its place, and the commonest words.
_NOT_PASSWORDS = frozenset(
    """
    wrong incorrect invalid correct right fine okay good great bad weak strong safe unsafe secure
    insecure secret private personal public long short simple easy hard difficult complex tough
    different same similar unique random blank empty gone lost stolen broken forgotten unknown
    known hidden shown written given sent reset set unset kept valid current new old older stale
    temporary permanent default optional mandatory necessary important fake real ready due done
    what where which there here this that these those something nothing anything everything mine
    yours below above inside elsewhere somewhere again too also still always never enough better
    best worse longer shorter stronger weaker safer fresh dead crap rubbish garbage trash stupid
    dumb silly terrible awful weird odd funny tricky numeric alphanumeric lowercase uppercase
    plaintext case-sensitive out-of-date up-to-date one-time with without from about over under
    not none null nil true false yes undefined string str text varchar char bytes any number
    boolean bool integer secretstr help forgot change update error please test example n/a low
    medium high enter type confirm field input value user username email login hash
    errada incorreta correta certa fraca forte segura curta longa nova antiga mesma outra essa esta
    boa ruim fácil difícil secreta obrigatória temporária provisória
    incorrecta correcta débil fuerte corta larga nueva vieja misma mala buena obligatoria
    faux bon mauvais faible fort court invalide valide obligatoire requis perdu
    falsch korrekt schwach stark sicher unsicher kurz lang neu alt abgelaufen gesperrt vergessen
    weg leer geheim fout verkeerd onjuist verlopen sbagliata errata scaduta
    """.split()  # noqa: SIM905
)
_OF_A_SENTENCE = frozenset(
    "the a an is are was be must not to of has have should least your user de não no".split()  # noqa: SIM905
)


def is_placeholder(value: str) -> bool:
    """Such as ****, ${PASSWORD} or <password>."""
    return bool(_PLACEHOLDER.fullmatch(value))


def _is_word(value: str) -> bool:
    return bool(_ONE_WORD.fullmatch(value)) and (value[1:].islower() or value.isupper())


def _may_be_one(value: str) -> bool:
    if len(value) < 4 or is_placeholder(value) or _AMOUNT.fullmatch(value):
        return False
    if " " in value:
        return _OF_A_SENTENCE.isdisjoint(value.lower().split())
    return value.lower() not in _NOT_PASSWORDS and not (
        _is_word(value) and _DESCRIBES.fullmatch(value)
    )


def _follows(words: re.Pattern[str], found: re.Match[str]) -> bool:
    start = found.start()
    return bool(words.search(found.string, max(0, start - _CONTEXT_CHARS), start))


def _is_hinted_at(value: str, found: re.Match[str]) -> bool:
    """With no "is" or colon. "Reset password INC0012345" names a ticket."""
    if len(value.rstrip("!")) < 6 or not re.search(r"\d", value) or _EMAIL.fullmatch(value):
        return False
    if found["hinted"] != " ":
        return not _follows(_BEING_SENT, found)
    return bool(
        _STRONG.match(value) or _follows(_BEING_SET, found) or _follows(_AFTER_A_LOGIN, found)
    )


def _bare_password(text: str, found: re.Match[str]) -> str:
    """Less the punctuation of its sentence. Empty if it is not a password."""
    value = found["bare"].rstrip(".,;:?)'`*\\}") if found["bare"][0] != "*" else ""
    plain = value.rstrip("!")
    if not _may_be_one(plain) or _CODE.fullmatch(plain):
        return ""
    # It was left empty.
    if "\n" in found[0] and _NEXT_SETTING.match(found["bare"]):
        return ""
    if found["hinted"]:
        return value if _is_hinted_at(value, found) else ""
    if not _is_word(plain):
        return value
    # An ordinary word counts only where nothing more is said of it.
    end = found.start("bare") + len(plain)
    is_assigned = " " not in found[0] and found[0].endswith("=")
    return plain if is_assigned or _CLAUSE_END.match(text, end) else ""


def passwords(text: str) -> Iterator[tuple[int, int]]:
    lower = text.lower()
    if _PIN_HINT.search(lower):
        yield from (found.span(1) for found in _PIN.finditer(text))
    for hint, pattern in _ELSEWHERE.items():
        if hint in lower:
            yield from (found.span(1) for found in pattern.finditer(text) if _may_be_one(found[1]))
    if not any(hint in lower for hint in _HINTS):
        return
    for found in _STATED.finditer(text):
        # A boarding pass, or a program's first pass.
        if found["short"] and not _follows(_AFTER_A_LOGIN, found):
            continue
        if found["quoted"] is not None:
            if _may_be_one(found["quoted"]):
                yield found.span("quoted")
        elif password := _bare_password(text, found):
            yield found.start("bare"), found.start("bare") + len(password)
