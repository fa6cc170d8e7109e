"""Files that keep a store as it is. A store gives up, or shares, only files that are its own."""

from zarrtrail.files import names
from zarrtrail.files.journal import holds_strays
from zarrtrail.forms.proof import Doubt
from zarrtrail.ngff.finder import is_linked
from zarrtrail.ngff.tree import Tree
from zarrtrail.pool.hardlinks import has_other_names


def first_symbolic_link(tree: Tree) -> str | None:
    links = (names.join(parent, min(folder.links)) for parent, folder in tree.walk() if folder.links)
    return next(links, None)


def _first_hard_link(tree: Tree) -> str | None:
    """A chunk to which the step has given a second name. That name may lie in raw data."""
    if is_linked(tree.root):
        return None
    chunks = (path for path, _ in tree.files() if names.CHUNK.fullmatch(names.split(path)[1]))
    return next((path for path in chunks if has_other_names(tree.locate(path))), None)


def refuse_unfit_files(tree: Tree) -> None:
    """Raise `Doubt` if a store's files must not be dropped or shared."""
    symbolic = first_symbolic_link(tree)
    if symbolic:
        raise Doubt(f"it could be smaller, but {symbolic} is a symbolic link; have the step write real files")
    if holds_strays(tree):
        raise Doubt(f"it holds {names.STRAYS} from another store; move those files away")
    hard = _first_hard_link(tree)
    if hard:
        raise Doubt(f"its chunk {hard} is a hard link that zarrtrail did not make, so it is left as it is")
