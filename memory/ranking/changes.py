"""The words with which people say that something they told before is no longer so."""

import re

from memory.ranking.words import fold, normalize

# English, Portuguese, Spanish, French, German, Italian, Dutch and Russian.
_SPACED = """
    moved, relocated, changed, switched, no longer, anymore, any more, from now on, correction,
    i meant, my new, our new, scratch that,
    mudei, mudamos, mudou, troquei, já não, a partir de agora, meu novo, minha nova, correção,
    mudé, cambié, cambiado, ya no, a partir de ahora, mi nuevo, mi nueva,
    déménagé, changé de, désormais, mon nouveau, ma nouvelle,
    umgezogen, gezogen, geändert, gewechselt, nicht mehr, ab jetzt, mein neuer, meine neue,
    trasferito, trasferita, cambiato, mio nuovo, mia nuova, verhuisd, niet meer, mijn nieuwe,
    переехал, переехала, переехали, больше не, мой новый
"""
_UNSPACED = "搬家 搬到 改成 改为 换了 不再 引っ越 変更 変わりました 이사했 바꿨".split()  # noqa: SIM905

_PHRASES = [fold(normalize(phrase.strip())) for phrase in _SPACED.split(",")]
_CHANGE = re.compile(rf"\b(?:{'|'.join(_PHRASES)})\b|{'|'.join(_UNSPACED)}")


def tells_of_change(said: str) -> bool:
    return bool(_CHANGE.search(fold(normalize(said))))
