"""Rules that hold for the whole source."""

import ast
import re
from collections import defaultdict

from stores import PROJECT

SOURCE = sorted((PROJECT / "src/zarrtrail").rglob("*.py"))


def test_no_advisory_lock_is_taken():
    """On some cluster file systems those hold on one node only, so claims are made of folders."""
    locking = re.compile(r"\b(flock|lockf|F_(OFD_)?SETLKW?|filelock|fasteners|portalocker)\b")
    scripts = sorted((PROJECT / "scripts").glob("*.py"))
    assert [file.name for file in (*SOURCE, *scripts) if locking.search(file.read_text())] == []


def test_no_two_classes_have_one_name():
    files = defaultdict(list)
    for file in SOURCE:
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                files[node.name].append(file.name)
    assert {name: found for name, found in files.items() if len(found) > 1} == {}
