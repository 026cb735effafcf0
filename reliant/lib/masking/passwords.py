"""Stated passwords. "My password is wrong" states none, so the word itself has to be judged too."""

import re
from collections.abc import Iterator

# Looked for first, which takes a fraction of the time that the patterns do.
_HINTS = (
    *("passw", "passc", "passp", "_pass", "de passe", "-passe", "pwd", "senha", "contrase"),
    *("kennwort", "wachtwoord", "пароль", "密", "パスワード", "비밀번호"),
)
_PIN_HINT = re.compile("pin(?![a-z])")
_NAMES = (
    r"pass(?:word|wd|code|phrase|wort)|(?<![a-z])(?:pwd|senha|contrase[ñn]a)|(?<=[a-z]_)pass"
    r"|mot de passe|kennwort|wachtwoord|palavra-passe|пароль|密[码碼]|パスワード|비밀번호"
)
# As in "the password for my bank account".
_WHOSE = (
    r"(?: (?:for|of|to|on|at|d[oaeu]|del|para|pour|für|voor|от|для)"
    r"(?: (?!(?:and|but|or|so|e|y|et|und) )[\w@.'’-]{1,40}+){1,4}?)?"
)
_IS = (
    r" (?:is|was|should be|will be|é|era|es|est|ist|lautet|è|это)"
    r"(?: (?:now|still|just|actually|agora|ahora|jetzt))?(?: ?:\s{0,2}| )"
)
_EQUALS = r"\\?[\"'`*]{0,2} {0,3}(?:=>|:=|[:=：是为為は는]：?)\*{0,2}\s{0,3}+"
_QUOTED = r"\\?[\"'`“‘«「](?P<quoted>[^\s\"`”»」][^\n\"`”»」]{0,99}?)\\?[\"'`”’»」](?!\w)"
# Chinese and Japanese go on with no space.
_BARE = r"(?P<bare>[^\s\"\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]{1,200}+)"
_STATED = re.compile(
    rf"(?:{_NAMES})(?![a-z])"
    rf"(?:{_WHOSE}(?:(?P<said>{_IS})|{_EQUALS})|(?P<hinted> (?:to|para|as|[-–—]) | ))"
    rf"(?=(?:{_QUOTED}|{_BARE}))",
    re.I,
)
# Six digits are left alone: in India a PIN is a postcode.
_PIN = re.compile(
    r"(?<![a-z])pin(?:[ _](?:code|number))?[\"']?(?: is:? | ?[:=] ?)[\"']?"
    r"(\d{4,5})(?![\w/-]|[.,]\d)",
    re.I,
)
_BEING_SET = re.compile(r"(?:\b(?:with|and|my|com|e|minha|con|y|мой) |--|, )$", re.I)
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
    r"|[A-Z]++(?:_[A-Z]++)++|\w++://.*|~?/.*"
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


def _bare_password(text: str, found: re.Match[str]) -> str:
    """Less the punctuation of its sentence. Empty if it is not a password."""
    value = found["bare"].rstrip(".,;:?)'`*\\}") if found["bare"][0] != "*" else ""
    plain = value.rstrip("!")
    if not _may_be_one(plain) or _CODE.fullmatch(plain):
        return ""
    if found["hinted"]:
        # "Reset password INC0012345" names a ticket.
        is_set = found["hinted"] != " " or _BEING_SET.search(
            text, max(0, found.start() - 8), found.start()
        )
        return value if is_set and re.search(r"\d", plain) and len(plain) >= 6 else ""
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
    if not any(hint in lower for hint in _HINTS):
        return
    for found in _STATED.finditer(text):
        if found["quoted"] is not None:
            if _may_be_one(found["quoted"]):
                yield found.span("quoted")
        elif password := _bare_password(text, found):
            yield found.start("bare"), found.start("bare") + len(password)
