"""A number as a spreadsheet's format code shows it (ECMA-376, part 1, 18.8.31), with a point as the decimal mark."""

import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache

_TOKEN = re.compile(r'"[^"]*"?|\[[^\]]*\]|[\\_*].|general|e[+-]|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=) *(-?\d+\.?\d*)\]")
_COMPARE = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_DIGITS = ("0", "#", "?")
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)


@lru_cache(maxsize=1024)
def _sections(code: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _literal(token: str) -> str:
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    # Colours, conditions and padding add no text.
    return {'"': token.strip('"'), "\\": token[1:], "[": "", "_": "", "*": ""}.get(token[0], token)


def shown_text(text: str, code: str) -> str:
    last = _sections(code)[-1]
    return "".join(text if token == "@" else _literal(token) for token in last) if "@" in last else text


def shown_number(number: float, code: str) -> str:
    tokens, is_signed = _section_for(number, _sections(code))
    # A spreadsheet keeps 15 digits, so 2.675 is not the binary number just below it.
    size = abs(Decimal(number) if isinstance(number, int) else Decimal(f"{number:.15g}"))
    if not any(token in _DIGITS for token in tokens):
        general = f"{size:f}" if -10 < size.adjusted() < 21 else f"{size:E}"
        text = "".join(general if token.lower() in ("general", "@") else _literal(token) for token in tokens)
    elif re.search(r"[0#?]/[\d#?]", "".join(token[0] for token in tokens)):
        text = _fraction(size, tokens)
    else:
        text = _decimal(size, tokens)
    return ("-" if is_signed and re.search("[1-9]", text) else "") + text.strip()


def _section_for(number: float, sections: list[list[str]]) -> tuple[list[str], bool]:
    """The section that applies, and whether a minus goes before it."""
    sections = [tokens for tokens in sections[:3] if "@" not in tokens] or [["General"]]
    conditions = [next(filter(None, map(_CONDITION.fullmatch, tokens)), None) for tokens in sections]
    if not any(conditions):
        at = 1 if number < 0 and len(sections) > 1 else 2 if number == 0 and len(sections) > 2 else 0
        return sections[at], number < 0 and not at
    for tokens, condition in zip(sections, conditions, strict=True):
        if not condition or _COMPARE[condition[1]](number, float(condition[2])):
            return tokens, number < 0 and not {"-", "("} & set(map(_literal, tokens))
    return ["General"], number < 0


def _decimal(size: Decimal, tokens: list[str]) -> str:
    end = next((at for at, token in enumerate(tokens) if token.lower() in ("e+", "e-")), len(tokens))
    point = tokens.index(".") if "." in tokens[:end] else end
    whole, part = tokens[:point], tokens[point + 1 : end]
    shape = "".join("0" if token in _DIGITS else token[0] for token in tokens[:end])
    # A comma between digits groups them, and one after the last divides by a thousand.
    thousands = sum(map(len, re.findall(r"(?<=0),++(?!0)", shape)))
    size = size.scaleb(2 * tokens.count("%") - 3 * thousands)
    places, exponent = sum(token in _DIGITS for token in part), ""
    if end < len(tokens):
        step = max(sum(token in _DIGITS for token in whole), 1)
        power = size.adjusted() // step * step if size else 0
        size, sign = size.scaleb(-power), "-" if power < 0 else tokens[end][1].strip("-")
        exponent = tokens[end][0] + sign + _integer(str(abs(power)), tokens[end + 1 :], False)
    digits, _, decimals = f"{size.quantize(Decimal(1).scaleb(-places), context=_EXACT):f}".partition(".")
    rest = iter(decimals.rstrip("0"))
    after = "".join(
        next(rest, "0" * (token == "0")) if token in _DIGITS else _literal(token) for token in part if token != ","
    )
    return _integer(digits, whole, "0,0" in shape) + ("." if after[:1].isdigit() else "") + after + exponent


def _integer(digits: str, tokens: list[str], is_grouped: bool) -> str:
    """Fill the placeholders from the right. The first takes all the digits that are left."""
    slots = [at for at, token in enumerate(tokens) if token in _DIGITS]
    digits = digits.lstrip("0").zfill(tokens.count("0"))
    pieces = ["" if token in (*_DIGITS, ",") else _literal(token) for token in tokens]
    if is_grouped or not slots:
        pieces.insert(slots[-1] if slots else len(pieces), re.sub(r"(?<=\d)(?=(\d{3})+$)", "," * is_grouped, digits))
        return "".join(pieces)
    for at in reversed(slots):
        pieces[at], digits = (digits, "") if at == slots[0] else (digits[-1:], digits[:-1])
    return "".join(pieces)


def _fraction(size: Decimal, tokens: list[str]) -> str:
    slots = [at for at, token in enumerate(tokens) if token in _DIGITS or token.isdigit()]
    above, _, below = "".join(map(_literal, tokens[slots[0] : slots[-1] + 1])).partition("/")
    whole = int(size) if " " in above else 0
    if below.isdigit() and int(below):
        top, bottom = round((size - whole) * int(below)), int(below)
    else:
        top, bottom = Fraction(size - whole).limit_denominator(10 ** max(len(below), 1) - 1).as_integer_ratio()
    text = str(whole + top // bottom) if top % bottom == 0 else f"{whole or ''} {top}/{bottom}".strip()
    return "".join([*map(_literal, tokens[: slots[0]]), text, *map(_literal, tokens[slots[-1] + 1 :])])
