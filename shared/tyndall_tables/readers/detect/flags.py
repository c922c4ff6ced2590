"""Which codes in a status column void a row."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tyndall_shared.errors import TyndallError
from tyndall_tables.readers.detect.roles import ColumnRoles
from tyndall_tables.readers.formatting import listed, quoted
from tyndall_tables.readers.layout import RowFilter
from tyndall_tables.readers.names import words
from tyndall_tables.readers.options import split_list
from tyndall_tables.readers.sources import Source, matches
from tyndall_tables.readers.values import plain_number

# A few rows with an unknown code are dropped. If many have it, it may well mean "good".
MAX_UNKNOWN_SHARE = 0.25
GOOD = (
    r"(?:|no (?:error|fault|alarm)s?|calibrated|active|running|online|sampling|sample|"
    r"measur(?:e|ing|ement)|"
    r"ok|good|normal|none|nan|null|pass(?:ed)?|v|r|p|raw|final|approved|measured|gultig"
    r"|(?:un|not )?(?:verifi|ratifi|validat)\w+|valid[oae]?|provisional\w*|preliminary|va|vl)"
    r"(?: (?:data|value|[uμm]g ?m.*))?"
)
BAD = (
    r"in ?vali|inv\b|not? ?valid[oa]?\b|non valid|ungultig|\bbad|suspect|error|fault|fail|malfunc"
    r"|(?<!un)calib(?!rated)|maint|missing|no data|reject|void|offline"
    r"|\bdown|alarm|zero|span|audit|outlier|\bnok\b"
)
AIR_GRADE = "moderate|unhealthy|hazardous|satisfactory"  # A status of the air, not of the reading.
TRUE, FALSE = ("true", "yes", "y", "t"), ("false", "no", "n", "f")


def invalid_rows(
    roles: ColumnRoles, columns: Sequence[int], rows: Sequence[RowFilter]
) -> list[RowFilter]:
    """Those of `rows` that each of these flag columns voids."""
    header, given, rules = roles.table.header, set(split_list(roles.options.valid)), []

    def is_given(code: str) -> bool:
        return code in given or _plain(code) in given

    # `--valid` is about the columns that hold its codes. If none does, this file has no good row.
    meant = [c for c in roles.flags if given and any(map(is_given, roles.combinations[c]))]
    for column in columns:
        counts: Any = roles.combinations_in(rows).groupby(column)["rows"].sum().to_dict()
        if given and (column in meant or not meant):
            bad = [code for code in counts if code and not is_given(code)]
        else:
            bad = _bad_codes(header.written[column], counts, roles.source)
        reason = f"flagged {listed(sorted(bad))} in {quoted(header.names[column])}"
        rules += [RowFilter(column, frozenset(bad), reason)] if bad else []
    return rules


def _plain(code: str) -> str:
    return plain_number(re.sub(r"[.,]00$", "", code))


def _bad_codes(name: str, counts: Mapping[str, int], source: Source) -> list[str]:
    codes = [code for code in counts if code]
    if source.valid is not None:
        return [code for code in codes if not matches(source.valid, _plain(code))]
    if name == "flags" and source.is_tyndalls:  # Most of Tyndall's own are only cautions.
        foreign = [code for code in codes if "_" not in code and re.search(BAD, words(code))]
        return foreign + [code for code in codes if re.search(source.voiding, code)]
    verdicts = {code: _is_good(words(name), _plain(code)) for code in codes}
    unknown = sum(counts[code] for code in codes if verdicts[code] is None)
    same_on_every_row = unknown and len(counts) == 1
    if same_on_every_row or re.search(AIR_GRADE, words(" ".join(codes))):
        return []
    if unknown and unknown >= MAX_UNKNOWN_SHARE * sum(counts.values()):
        raise TyndallError(
            f"the codes in {quoted(name)} are not known: {listed(counts)}; "
            f"list those of good rows with --valid"
        )
    return [code for code in codes if not verdicts[code]]


def _is_good(name: str, code: str) -> bool | None:
    """What a code means in a column of this name, or None if that is not known."""
    true_is_good = bool(re.search(r"(?<!in)valid|(?<!un)gultig|\bok\b|\bpass|\bgood", name))
    true_is_bad = bool(re.search("invalid|error|alarm|fault", name))
    if re.fullmatch(r"(?i)[-+]?\d+|0x[\da-f]+", code):
        zero = not code.strip("0xX")
        if true_is_good:
            return not zero and not code.startswith("-")
        return True if zero else False if true_is_bad else None
    # A flag that is true is raised, but a status that is true may as well mean that all is well.
    is_flag = bool(re.search("flag", name)) and len(code) > 1
    if words(code) in (*TRUE, *FALSE) and (true_is_good or true_is_bad or is_flag):
        return (words(code) in TRUE) == true_is_good
    if re.fullmatch(GOOD, words(code)):
        return True
    return False if re.search(BAD, words(code)) else None
