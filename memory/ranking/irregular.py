"""English forms that no stemmer joins: people ask "what did I buy?" about "I bought"."""

# Forms that are more often another word (left, rose, bit, ground, lay) are not listed.
_FAMILIES = """
    become became, begin began begun, bite bitten, blow blew blown, break broke broken,
    bring brought, build built, burn burnt, buy bought, catch caught, choose chose chosen,
    come came, deal dealt, die dying, dig dug, draw drew drawn, dream dreamt, drink drank drunk,
    drive drove driven, eat ate eaten, fall fell fallen, feed fed, feel felt, fight fought,
    find found, flee fled, fly flew flown, forget forgot forgotten, forgive forgave forgiven,
    freeze froze frozen, get got gotten, give gave given, go goes went gone, grow grew grown,
    hang hung, hear heard, hide hid hidden, hold held, keep kept, know knew known, lead led,
    learn learnt, lend lent, lose lost, make made, mean meant, meet met,
    overcome overcame, pay paid, ride rode ridden, ring rang, run ran, say said, see saw seen,
    seek sought, sell sold, send sent, shake shook shaken, shoot shot, show shown, sing sang sung,
    sink sank sunk, sit sat, sleep slept, speak spoke spoken, spend spent, stand stood,
    steal stole stolen, stick stuck, sting stung, strike struck, swim swam swum, take took taken,
    teach taught, tear tore torn, tell told, think thought, throw threw thrown,
    undergo underwent undergone, understand understood, wake woke woken, wear wore worn, win won,
    withdraw withdrew withdrawn, write wrote written,
    child children, foot feet, goose geese, grandchild grandchildren, knife knives, man men,
    mouse mice, person people, shelf shelves, tooth teeth, wife wives, wolf wolves, woman women
"""

FORMS = {base: forms for base, *forms in map(str.split, _FAMILIES.split(","))}
BASES = {form: base for base, forms in FORMS.items() for form in forms}
