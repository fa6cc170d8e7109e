"""Whether tables and plain results are still as their steps left them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from zarrtrail.files import limits, names
from zarrtrail.files.paths import real
from zarrtrail.forms.intact import Inspection
from zarrtrail.forms.recorded import was_left_out
from zarrtrail.models.errors import DataError, describe
from zarrtrail.models.outcome import Verdict
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.multiscales import Node
from zarrtrail.ngff.parts import annotated, is_table, tables_in
from zarrtrail.provenance import history
from zarrtrail.provenance.plain_files import checksums_at, size_of
from zarrtrail.provenance.plain_results import Noted, is_as_noted
from zarrtrail.provenance.reading import node_steps
from zarrtrail.provenance.references import lies_in
from zarrtrail.provenance.statements import Statements
from zarrtrail.provenance.steps import RecordedStep
from zarrtrail.provenance.tables import table_size, table_tally


def _stated_tables(statements: Statements) -> dict[str, str]:
    """The tables that the last statements on them list, each with the title of that step."""
    found = {}
    for statement in statements.by_holder.values():
        listed = (
            names.join(statement.holder, path)
            for path in statement.chunks.keys() - statement.identities.keys()
        )
        for table in filter(is_table, listed):
            if statements.last(table) is statement:
                found[table] = statement.step.title
    return found


def _tables_as_outputs(store: Hierarchy) -> dict[str, str]:
    """The tables that were a job's whole scope. Once one is gone, only the root tells of it."""
    found: dict[str, str] = {}
    for step in map(RecordedStep, filter(history.is_own, node_steps(store, "."))):
        if not step.is_check:
            scopes = step.scopes or ["."]
            found = {
                table: title
                for table, title in found.items()
                if not any(lies_in(table, top) for top in scopes)
            }
            found |= dict.fromkeys(filter(is_table, scopes), step.title)
    return found


def _missing_tables(store: Hierarchy, statements: Statements, present: Sequence[str]) -> Iterator[str]:
    recorded = _tables_as_outputs(store) | _stated_tables(statements)
    root = statements.by_holder.get(".")
    # A copy of some wells has none of the tables that belong to the whole plate.
    is_partial = bool(root) and any(
        was_left_out(store, node) for node in (root.identities if root else ()) if node != "."
    )
    for table, title in recorded.items():
        holder = annotated(table)
        is_left_behind = is_partial if holder == "." else was_left_out(store, holder)
        if table not in present and not is_left_behind:
            yield f"{store.root / table} is missing: the step {title} recorded it"


def inspect_tables(store: Hierarchy, nodes: Sequence[Node], *, read_all: bool) -> Inspection:
    """Compare each table with its tally. Unless `read_all`, a large one is compared by its size alone."""
    tables = tables_in(store)
    statements = Statements(store, [*(node.path for node in nodes), *tables])
    problems = list(_missing_tables(store, statements, tables))
    checked = False
    for table in tables:
        statement, tally = statements.last(table), statements.tally(table)
        if not (statement and tally) or statements.silent_above(statement, table):
            continue
        checked = True
        try:
            size = table_size(store.tree, table)
            is_read = read_all or size <= limits.QUICK_TO_CHECK
            if size != tally.size or (is_read and table_tally(store.tree, table) != tally):
                problems.append(
                    f"{store.root / table} has been changed since the step {statement.step.title}"
                )
        except DataError as error:
            problems.append(str(error))
    return Inspection(problems, checked)


def _step_of(noted: Noted) -> str:
    page = noted.page
    return f"the step {RecordedStep(page.step).title}" if page and page.step else "a step"


def _problem(path: Path, noted: Noted, *, read_all: bool) -> str | None:
    if not path.exists():
        return f"{path} is missing: {_step_of(noted)} wrote it"
    is_the_result = noted.logbook.path_of(noted.note) not in real(path).parents
    size = size_of(path)
    has_other_size = is_the_result and (size < noted.note.size if path.is_dir() else size != noted.note.size)
    is_read = read_all or size <= limits.QUICK_TO_CHECK
    if noted.note.checksum and (
        has_other_size or (is_read and not is_as_noted(noted, real(path), checksums_at(path)))
    ):
        return f"{path} has been changed since {_step_of(noted)} wrote it"
    return None


def plain_verdict(path: Path, noted: Noted, *, read_all: bool) -> Verdict:
    """Compare a plain result with its note. Unless `read_all`, a large one is compared by its size alone."""
    try:
        problem = _problem(path, noted, read_all=read_all)
    except OSError as error:
        problem = describe(error)
    checked = bool(problem or noted.note.checksum)
    return Verdict(
        path=str(path), shallow=False, ok=not problem, checked=checked, problems=(problem,) if problem else ()
    )
