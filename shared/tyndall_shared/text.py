"""Text that came from another program or computer, and counts in words."""


def printable(text: str) -> str:
    """Without control characters, which terminals obey and PostgreSQL refuses."""
    return "".join(filter(str.isprintable, text))


def escape_formula(text: str) -> str:
    """The text as a CSV cell that no spreadsheet takes for a formula."""
    return f"'{text}" if _needs_escape(text) else text


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_escape(cell[1:]) else cell


def _needs_escape(text: str) -> bool:
    return text.startswith(("+", "-", "@", "\t", "\r", "'")) or text.lstrip().startswith("=")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
