"""Read the free text of a corporate action.

Each word has a one-letter role, so a text has a shape: "Bonus 1:2" is `Bn:n`. A clause gets a value
only if its whole shape is a known one. All else is reported as unread, because a wrong factor
would silently rewrite a price history.
"""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Literal


@dataclass(frozen=True)
class Effect:
    """One thing that an action does to a share.

    | kind     | ratio                      | amount                         |
    |----------|----------------------------|--------------------------------|
    | split    | new face value over old    | the old face value             |
    | bonus    | the price factor           |                                |
    | rights   | new shares per share held  | the premium over face value    |
    | dividend |                            | rupees a share                 |
    """

    kind: Literal[
        "split",
        "bonus",
        "rights",
        "dividend",
        "demerger",
        "other_bonus",
        "unread",
        "unread_dividend",
    ]
    ratio: Fraction | None = None
    amount: Fraction | None = None


_UNREAD = Effect("unread")
_UNREAD_DIVIDEND = Effect("unread_dividend")

# A capital letter starts a clause. Numbers are n, rupees m, garbled numbers #, unknown words ?.
_WORDS = {
    "B": "bonus",
    "D": "dividend",
    "F": "face value",
    "G": "demerger",
    "I": "interest buyback",
    "K": "consolidation",
    "Q": "interim final special additional",
    "R": "rights",
    "S": "split",
    "X": "scheme composite arrangement amalgamation merger reconstruction capital reduction "
    "pursuant nclt order nature",
    "a": "par",
    "e": "each",
    "i": "including",
    "o": "preference debenture ncrps ncd ccps ccd fcd pcd dvr bond warrant convertible redeemable "
    "partly",
    "p": "premium",
    "t": "to",
    "z": "nil",
    ":": ":",
    "%": "%",
    "$": "rs per",
    # Tells one action from another, but does not change its value.
    "_": "first second third fourth golden silver diamond platinum jubilee centenary",
    # Noise: meetings, notes of a revision, and small words.
    " ": "annual general extra ordinary meeting agm egm eogm adjourned shareholders postal ballot "
    "voting election directors book closure closing bc record start end date dt rate purpose "
    "revised rev updated change registrar transfer agent payment and plus of in the for every "
    "from at on with one time equity eq share sh shr unit stock issue ratio held fully paid up",
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}
_SHORT_FORMS = {
    "bonus": "bon",
    "book": "bokk",
    "consolidation": "cons consol",
    "debenture": "deb",
    "dividend": "div divi divid dv",
    "face": "fv",
    "final": "fin fnl",
    "first": "1st",
    "fourth": "4th",
    "from": "frm",
    "including": "incl includes inclusive",
    "interim": "int",
    "per": "pr /-",
    "preference": "pref",
    "premium": "prem prm",
    "rights": "rght rgt rgts rhs rht rhts",
    "rs": "re inr rupee rupees ₹",
    "scheme": "sch",
    "second": "2nd",
    "special": "spl",
    "split": "splt subdivision",
    "third": "3rd",
}
_SPELLINGS = {word: word for word in _ROLES} | {
    form: word for word, forms in _SHORT_FORMS.items() for form in forms.split()
}
# Slips that span more than one word, mended in order before the text is cut into words.
_REPAIRS = [
    (re.compile(pattern), repair)
    for pattern, repair in (
        (r"\bsub[ -]{0,3}div(ision|ided|n)?\b|(?<=fv) ?spl\b", " split "),
        (r"\bde[ -]merger|\b(spin|hive)[ -]?off", " demerger "),
        (r"\bbuy[ -]back", "buyback"),
        (r"\bper ?cent\b", "%"),
        (r"\b(pe r|er) (?=share)", "per "),
        (r"(?<=[ -])(r e|s) (?=\d)", "rs "),
        (r" 9(?=purpose)", " "),  # a bracket typed without shift
        (r"(?<![\d.,])0[ .]\.(?=\d)", "0."),
        # The dot of "Rs.50" ends the abbreviation, but "Re.50" may well mean half a rupee.
        (r"(?<=rs)\.|(?<=re)\.(?!\d\d)", " "),
    )
]
_TOKEN = re.compile(r"\d{1,3}(?:st|nd|rd|th)\b|\.?\d+(?:[.,]+\d+)*|[^\W\d_]+|/-|[:%₹$€£]")
_NUMBER = re.compile(r"(0|[1-9][0-9]{0,8}|[1-9][0-9]?(,[0-9]{2})?,[0-9]{3})(\.[0-9]{1,8})?")
_CLAUSE = re.compile(r"(?:Q+D?|D)Q*[^A-Zi]*(?:i[^ABCE-PR-Z]*)?|(?:[FKS]+|[A-Z]|^)[^A-Z]*")
_LONGEST_WORD = 30
_LONGEST_TEXT = 1000


def _slips(word: str) -> list[str]:
    """Two words share an entry when one letter was dropped, added, changed or moved."""
    return [word, *(word[:n] + word[n + 1 :] for n in range(len(word)))]


_TYPOS = {slip: word for word in _ROLES if len(word) >= 5 for slip in _slips(word)}


def _spell(token: str) -> list[str]:
    """The known word or two that a token stands for, or else the token."""
    if token in _SPELLINGS:
        return [_SPELLINGS[token]]
    if _NUMBER.fullmatch(token):
        return [(token.rstrip("0").rstrip(".") if "." in token else token).replace(",", "")]
    if token.isalpha() and len(token) <= _LONGEST_WORD:
        if token.removesuffix("s") in _SPELLINGS:
            return [_SPELLINGS[token[:-1]]]
        for n in range(2, len(token) - 1):
            if token[:n] in _SPELLINGS and token[n:] in _SPELLINGS:
                return [_SPELLINGS[token[:n]], _SPELLINGS[token[n:]]]
        for slip in _slips(token):
            if slip in _TYPOS:
                return [_TYPOS[slip]]
    return [token]


def _role(word: str) -> str:
    if word in _ROLES:
        return _ROLES[word]
    if word[0] == "." or word[0].isdecimal():
        return "_" if word[-1].isalpha() else "n" if _NUMBER.fullmatch(word) else "#"
    return "m" if word.startswith("rs ") else "?"


def _words(text: str) -> list[str]:
    text = " ".join(text.casefold().split())
    for pattern, repair in _REPAIRS:
        text = pattern.sub(repair, text)
    return [word for token in _TOKEN.findall(text) for word in _spell(token)]


def _terms(words: list[str]) -> list[str]:
    """The words that carry meaning, with each sum of money as one term, "rs 2.5"."""
    padded = ["", *words, "", ""]
    terms = []
    for before, word, after, beyond in zip(padded, words, padded[2:], padded[3:], strict=False):
        role = _role(word)
        marked = before == "rs" or after == "per" or (after == "rs" and not beyond[:1].isdecimal())
        if role not in " $":
            terms.append(f"rs {word}" if role == "n" and marked else word)
    return terms


@lru_cache(maxsize=16384)
def normalise(text: str) -> str:
    """The identity of an action's text, free of spelling, punctuation and notes.

    A meeting named beside a dividend is a note too: NSE lists some dividends both with and without.
    """
    words = _words(text)
    return " ".join(_terms(words) or words)


@lru_cache(maxsize=16384)
def read_action(text: str) -> tuple[Effect, ...]:
    """What the text does to a share's price: nothing for a meeting, a buyback or interest."""
    if len(text) > _LONGEST_TEXT:
        return (_UNREAD,)
    terms = [term for term in _terms(_words(text)) if _role(term) != "_"]
    shape = "".join(map(_role, terms))
    effects = []
    for clause in _CLAUSE.finditer(shape):
        numbers = [
            Fraction(term.removeprefix("rs "))
            for term in terms[clause.start() : clause.end()]
            if _role(term) in "nm"
        ]
        if effect := _read_clause(clause[0], numbers, names_dividend="D" in shape):
            effects.append(effect)

    kinds = {effect.kind for effect in effects}
    # A word out of place may undo any clause: "Cancellation of bonus", "Preference dividend".
    if "?" in shape or re.match(r"[^A-Z]*o", shape):
        effects = [*map(_without_value, effects), _UNREAD]
    # A scheme is only the vehicle of a demerger or a bonus of debentures that the text names.
    elif "X" in shape and not kinds & {"demerger", "other_bonus"}:
        effects = [e if e.kind == "dividend" else _without_value(e) for e in effects] + [_UNREAD]
    return tuple(e for n, e in enumerate(effects) if e.kind == "dividend" or e not in effects[:n])


def _without_value(effect: Effect) -> Effect:
    if effect.kind == "dividend":
        return _UNREAD_DIVIDEND
    return _UNREAD if effect.ratio else effect


def _read_clause(shape: str, numbers: list[Fraction], names_dividend: bool) -> Effect | None:
    match shape[:1]:
        case "" | "X":
            return None
        case "I":
            return _UNREAD if ":" in shape or "t" in shape else None
        case "G":
            return Effect("demerger")
        case "D" | "Q" if names_dividend:
            return _read_dividend(shape, numbers)
        case "F" | "K" | "S" if re.fullmatch(r"[FKS]+(me?t[nm]|ne?tm)e?", shape) and all(numbers):
            old, new = numbers
            # The numbers must run the way that the word says.
            if (new > old and "S" not in shape) if "K" in shape else new < old:
                return Effect("split", new / old, old)
        case "B" if "o" in shape:
            return Effect("other_bonus")
        case "B" if re.fullmatch(r"Bn:[nm]", shape) and all(numbers):
            return Effect("bonus", numbers[1] / sum(numbers))
        case "R" if re.fullmatch(r"Rn:[nm](p[nm]|a)", shape) and all(numbers[:2]):
            premium = numbers[2] if "p" in shape else Fraction(0)
            return Effect("rights", numbers[0] / numbers[1], premium)
        case "m" if shape == "m":
            return _UNREAD_DIVIDEND
    return _UNREAD


def _read_dividend(shape: str, numbers: list[Fraction]) -> Effect | None:
    if re.fullmatch(r"[DQ]+z", shape):
        return None
    if re.fullmatch(r"[DQ]+m(i([DQ]+m)*[DQ]*)?", shape) and all(numbers):
        total, *parts = numbers
        # Of several sums after "including", the last could be a further dividend.
        if sum(parts) == total or (len(parts) <= 1 and sum(parts) < total):
            return Effect("dividend", amount=total)
    # "Spl" is short for split as well as for special.
    return _UNREAD if re.search(r"[t:]|^Q+[mn]{2}", shape) else _UNREAD_DIVIDEND


def read_short_action(text: str) -> tuple[Effect, ...]:
    return read_action(text)
