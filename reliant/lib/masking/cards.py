"""Card numbers. One in ten of all numbers passes their checksum, so much else has to fit too."""

import re
from collections.abc import Iterator, Sequence

from stdnum import luhn

Group = re.Match[str]

_THREE_DIGITS = re.compile(r"\d\d\d")
_RUN = re.compile(r"\d(?:[ \xa0\u202f.\-–]{0,3}+\d){12,}+")
_GROUP = re.compile(r"\d+")
# How many digits each group has, the longest first.
_LAYOUTS = ((4, 4, 4, 4, 3), (4, 4, 4, 4), (4, 6, 5), (4, 4, 4, 3), (4, 6, 4))

# Visa, Mastercard, American Express, Discover, JCB and UnionPay, at their usual lengths.
_COMMON = re.compile(r"(?=\d{16}$)(?:4|5[1-5]|6011|64[4-9]|65|62|35[2-8])|(?=\d{15}$)3[47]")
# Those whose digits are more often a date, a phone or a barcode, unless something says otherwise.
_GROUPED = re.compile(
    r"(?=\d{16}$)(?:220[0-4]|22[2-9]|2[3-6]|27[0-2]|50|5[6-8]|6)|(?=\d{14}$)3(?:0[0-5]|[689])"
)
_LABELLED = re.compile(r"(?=(?:\d{13}|\d{19})$)4|(?=\d{17,19}$)(?:50|5[6-8]|6|35|3841)")

_CARD_WORDS = (
    r"(?<![a-z])(?:cards?|cc|pan|visa|mastercard|amex|maestro|diners|discover|jcb|unionpay|elo"
    r"|hipercard|cr[eé]dito?|d[eé]bito?|cart[aã]o|tarjeta|carte|carta|[a-z]{0,8}karte|cv[vc]2?"
    r"|exp|expiry|expires|validade)(?![a-z])|card_?n|карт|卡|カード|카드"
)
_OTHER_WORDS = (
    r"(?<![a-z])(?:orders?|ord|invoices?|inv|tracking|track|parcel|package|shipment|waybill|awb"
    r"|tickets?|case|booking|reservation|confirmation|ref|reference|receipt|transaction|txn|serial"
    r"|imei|sku|ean|barcode|isbn|policy|claim|id|phone|tel|mobile|whatsapp|timestamp"
    r"|pedido|fatura|factura|rastreio|rastreamento|seguimiento|protocolo|encomenda|telefone"
    r"|commande|facture|suivi|(?:bestell|rechnungs|sendungs|auftrags)[a-z]{0,6}|ordine)"
    r"|заказа?|订单号?|訂單號?|单号|注文番号|주문번호|#"
)
# What may stand between a label and its number, other numbers of a list included.
_FILLER = r"(?:[\W\d_]|(?:number|num|no|nr|nº|id|code|is|was|are|and|or|é|es|est|ist)(?![a-z]))*+"
_NEAR_A_CARD = re.compile(_CARD_WORDS, re.I)
_CALLED_A_CARD = re.compile(rf"(?:{_CARD_WORDS}){_FILLER}$", re.I)
_CALLED_OTHERWISE = re.compile(rf"(?:{_OTHER_WORDS}){_FILLER}$", re.I)
_EXPIRY = re.compile(r"\W{1,3}(?:exp[a-z]{0,6}\W{0,3})?[01]\d ?/ ?(?:20)?\d\d(?![\d/])", re.I)
_GLUED = re.compile(r"[A-Za-z0-9+]")
_PREFIXED = re.compile(r"[A-Za-z][-_/]")
_IBAN_OPENING = re.compile(r"\b[A-Z]{2}\d\d $")
_CODE = r"(?: code| number)?[\W_]{0,4}(?:(?:is|é|es|est|ist)\W{1,3})?(\d{3,4})(?![\d/-])"
# "CVC 2026" is a company and a year.
_SECURITY_CODE = re.compile(rf"(?<![a-z])cv[vc]2?(?! 20\d\d){_CODE}", re.I)
# These names have other meanings, so they count only in a text that has a card.
_CODE_OF_A_CARD = re.compile(
    r"(?<![a-z])(?:cv[vc]2?|cid|csc|security code(?: on the back)?|c[oó]digo de segur[a-zç]{4}"
    rf"|prüf(?:ziffer|nummer)|cryptogramme|安全码是?){_CODE}",
    re.I,
)
_CONTEXT_CHARS = 60


def cards(text: str) -> Iterator[tuple[int, int]]:
    if len(text) < 7 or not _THREE_DIGITS.search(text):
        return
    numbers = [
        number
        for run in _RUN.finditer(text)
        for number in _in_run(text, list(_GROUP.finditer(text, *run.span())))
    ]
    yield from numbers
    if numbers or "cv" in text.lower():
        codes = _CODE_OF_A_CARD if numbers else _SECURITY_CODE
        yield from (code.span(1) for code in codes.finditer(text))


def _in_run(text: str, groups: list[Group]) -> Iterator[tuple[int, int]]:
    at, after_a_card = 0, False
    while at < len(groups):
        for own in _numbers_at(groups, at):
            following = at + len(own)
            before = groups[at - 1] if at and not after_a_card else None
            after = groups[following] if following < len(groups) else None
            if after and any(_numbers_at(groups, following)):
                after = None
            if _is_card(text, own, before, after):
                yield own[0].start(), own[-1].end()
                at, after_a_card = following, True
                break
        else:
            at, after_a_card = at + 1, False


def _digits(groups: Sequence[Group]) -> str:
    digits = "".join(group[0] for group in groups)
    return digits if digits.isascii() else "".join(str(int(digit)) for digit in digits)


def _numbers_at(groups: list[Group], at: int) -> Iterator[list[Group]]:
    """The groups from there on that are laid out as a card is, and pass its checksum."""
    first = len(groups[at][0])
    if first != 4 and not 13 <= first <= 19:
        return
    sizes = tuple(len(group[0]) for group in groups[at : at + 5])
    for layout in _LAYOUTS if first == 4 else [(first,)]:
        if sizes[: len(layout)] == layout:
            digits = _digits(own := groups[at : at + len(layout)])
            if "2" <= digits[0] <= "6" and luhn.is_valid(digits):
                yield own


def _is_card(text: str, own: list[Group], before: Group | None, after: Group | None) -> bool:
    start, end, digits = own[0].start(), own[-1].end(), _digits(own)
    if (start and _GLUED.match(text, start - 1)) or _GLUED.match(text, end):
        return False
    gaps = [
        text[before.end() : start] if before else "",
        text[end : after.start()] if after else "",
    ]
    if "." in gaps or "-" in gaps:
        return False
    common, rare = _COMMON.match(digits), _GROUPED.match(digits)
    context = max(0, start - _CONTEXT_CHARS)
    if _CALLED_A_CARD.search(text, context, start) or _EXPIRY.match(text, end):
        return bool(common or rare or _LABELLED.match(digits))
    if _CALLED_OTHERWISE.search(text, context, start) or _PREFIXED.match(text, max(0, start - 2)):
        return False
    if len(own) == 1:
        return bool(common or (rare and _NEAR_A_CARD.search(text, context, end + _CONTEXT_CHARS)))
    # An IBAN or a parcel's code goes on in groups of four.
    own_gap, neighbours = (
        text[own[0].end() : own[1].start()],
        zip((before, after), gaps, strict=True),
    )
    goes_on = any(group and len(group[0]) == 4 and gap == own_gap for group, gap in neighbours)
    return bool(common or rare) and not (goes_on or _IBAN_OPENING.search(text, context, start))
