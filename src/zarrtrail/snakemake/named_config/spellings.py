"""The uses of the config in R, Julia, Rust and bash, found by how these languages spell them."""

import re

from zarrtrail.snakemake.named_config.uses import Keys, Uses

_CONFIG = r"snakemake[@._]config"
_QUOTED = r"""(?:"(?P<double>[^"$\n]*)"|'(?P<single>[^'\n]*)')"""
_LITERAL_KEYS = (
    re.compile(rf"\[\[\s*{_QUOTED}\s*\]\]"),
    re.compile(rf"\[\s*{_QUOTED}\s*\]"),
    re.compile(rf"\.get\(\s*{_QUOTED}\s*(?:,[^()]*)?\)"),
    re.compile(r"\$(?:`(?P<ticked>[^`]+)`|(?P<listed>[A-Za-z][\w.]*))"),  # R
    re.compile(r"\.(?P<field>[A-Za-z_]\w*)(?![\w(])"),  # Rust
)
_BASH_KEY = re.compile(r"\[(?P<bare>[\w.-]+)\]")
_JULIA_KEY = re.compile(rf"\s*,\s*{_QUOTED}\s*(?:,[^()]*)?\)")
_COMPUTED_KEY = re.compile(r"\[|\.get\(")
_JULIA_LOOKUP = re.compile(r"\b(?:get|haskey)\(\s*$")
_ASSIGNED_TO = re.compile(r"(?:^|{)\s*(?:(?:let|const|local)\s+)?([A-Za-z_][\w.]*)\s*(?:<-|=)\s*&?$")


def _without_comments(text: str, start: str) -> str:
    strings = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
    comments = rf"(?s:#=.*?=#|/\*\s.*?\*/)|(?<![$\{{]){start}.*"
    return re.sub(f"({strings})|{comments}", lambda found: found[1] or "", text)


def _follow(uses: Uses, keys: Keys, rest: str, patterns: list[re.Pattern[str]]) -> tuple[Keys | None, str]:
    """Follow the literal keys that `rest` starts with. Returns where they lead, and the text after them."""
    for pattern in patterns:
        found = pattern.match(rest)
        if found:
            key = found[found.lastgroup or 0]
            below = uses.below(keys, key)
            if below is None:
                return None, rest
            return _follow(uses, below, rest[found.end() :], patterns)
    return keys, rest


def _read_use(uses: Uses, use: re.Match[str], aliases: dict[str, Keys]) -> None:
    before = use.string[: use.start()]
    patterns = list(_LITERAL_KEYS)
    if use[0] == "snakemake_config":
        patterns.append(_BASH_KEY)
    is_lookup = _JULIA_LOOKUP.search(before) is not None
    if is_lookup:
        patterns.append(_JULIA_KEY)
    keys, rest = _follow(uses, aliases.get(use[0], ()), use.string[use.end() :], patterns)
    if keys is None:
        return
    assigned = _ASSIGNED_TO.search(before)
    if _COMPUTED_KEY.match(rest) or (is_lookup and rest.lstrip().startswith(",")):
        uses.search(keys)
    elif assigned and not rest.strip() and uses.leads_to_collection(keys):
        aliases[assigned[1]] = keys
    elif not re.match(r"\s*(?:<-|=(?!=))", rest):
        uses.take(keys)


def read_spellings(uses: Uses, text: str, comment: str = "#") -> None:
    """Note the uses in a script, in which `comment` starts a comment."""
    aliases: dict[str, Keys] = {}
    for statement in re.split(r"[;\n]", _without_comments(text, comment)):
        names = "|".join([_CONFIG, *map(re.escape, aliases)])
        for use in re.finditer(rf"""(?<![\w.@"'])(?<!\w\$)(?:{names})(?!\w)""", statement):
            _read_use(uses, use, aliases)
