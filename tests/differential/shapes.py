"""Random small pipelines whose results do not depend on the order in which Snakemake picks its jobs."""

import shlex
import sys
from dataclasses import dataclass, field

from differential import steps

_PROGRAM = shlex.join([sys.executable, "-I", "-S", steps.__file__])
_SYMBOLIC = ("link_chunks", "link_arrays")
_MAKERS = (
    *("segment",) * 4,
    *("correct", "copy", "convert", "extract", "recompress", "merge", "hard_link", *_SYMBOLIC),
)
_OUTPUTS = (*("directory", "temp") * 2, "directory and flag", "flag", "table", "document", "folder")
_HAS_PIXELS = """
def has_pixels(wildcards, input):
    if not Path(input[0]).exists():
        raise FileNotFoundError(2, "not made yet", input[0])
    return any(Path(input[0], image, "0/0.0").exists() for image in (".", "A/1/0"))
"""


@dataclass
class Store:
    path: str
    plate: bool
    handles: list[str]  # the files that a reader waits for
    temporary: bool = False
    writable: bool = False  # whether a step may change it in place
    shares_files: bool = False
    readers: list[str] = field(default_factory=list)  # their outputs, which a step in place waits for


class Pipeline:
    """Rules over the wildcard `s`. Each has one parameter, which `values` holds."""

    def __init__(self, random, raw_is_writable, for_the_oracle=False):
        self._for_the_oracle = for_the_oracle
        self._random, self._rules, self._targets = random, [], []
        self.shape = random.choice(["image", "plate"])
        self.stores = [Store("data/{s}.zarr", self.shape == "plate", ["data/{s}.zarr"])]
        self.stores[0].writable = raw_is_writable and random.random() < 0.4
        self.changes_raw_data = False
        self.tables, self.values, self.in_place = [], {}, {}
        self._make("r0")
        for number in range(1, random.randint(3, 7)):
            random.choice([self._make, self._make, self._change, self._measure])(f"r{number}")

    def snakefile(self, samples):
        targets = [target.format(s=sample) for target in self._targets for sample in samples]
        head = (
            f"{_HAS_PIXELS}\nVALUES = {self.values!r}\nwildcard_constraints:\n    s='s[0-9]+', w='[0-9]'\n"
            f"rule all:\n    input: {targets!r}\n"
        )
        return "\n".join([head, *self._rules])

    def _pick(self):
        return self._random.choice(self.stores + self.stores[-1:] * 2)

    def _add(self, name, inputs, outputs, params, command, variables=""):
        self.values[name] = 0
        params = {**params, "value": f"VALUES[{name!r}]"}
        shell = f"INPUTS='{{input}}' {variables} {_PROGRAM} '{name} {{wildcards}}' {command}"
        self._rules.append(
            f"rule {name}:\n    input: {', '.join(inputs)}\n    output: {outputs}\n"
            f"    params: {', '.join(f'{key}={value}' for key, value in params.items())}\n"
            f"    shell: {shell!r}\n"
        )

    def _name(self, store, key, params, below="", is_only_source=True):
        """One of the ways in which rules tell a step where a store is."""
        path = store.path + below
        ways = ["param", "function"]
        if key != "own" and not below:
            is_behind_flags = all(handle.endswith(".done") for handle in store.handles)
            # Beside a store that the job names, a flag only says when it may start.
            is_declared = is_only_source or not self._for_the_oracle
            ways += ["command", "glob"] + ["flags"] * (is_behind_flags and is_declared)
        way = self._random.choice(ways)
        # With `flags`, only its inputs show which store a job reads.
        spelled = path.replace("{s}", "{wildcards.s}")
        in_the_command = {
            "command": spelled,
            "glob": spelled.replace(".zarr", ".za[r]?"),
            "flags": f"$(echo {spelled.replace('/', '+').replace('.zarr', '=')} | sed 's,+,/,g; s,=,.zarr,')",
        }
        if way in in_the_command:
            return in_the_command[way]
        params[key] = repr(path) if way == "param" else f"lambda wildcards: {path!r}.format(**wildcards)"
        return f"{{params.{key}}}"

    def _make(self, name):
        choice, source, params = self._random.choice, self._pick(), {}
        action = choice(_MAKERS)
        if action in _SYMBOLIC and source.temporary:
            action = "segment"
        kind, path = choice(_OUTPUTS), f"{choice(['results', 'results', 'work'])}/{name}/{{s}}.zarr"
        flag, folder = f"flags/{name}/{{s}}.done", path.removesuffix(".zarr")
        path = f"{folder}/image.zarr" if kind == "folder" else path
        outputs, handle = {
            "directory": (f"directory({path!r})", path),
            "temp": (f"temp(directory({path!r}))", path),
            "directory and flag": (f"directory({path!r}), touch({flag!r})", flag),
            "flag": (f"touch({flag!r})", flag),
            "table": (repr(table := f"results/{name}/{{s}}.csv"), table),
            "document": (repr(f"{path}/.zattrs"), f"{path}/.zattrs"),
            "folder": (f"directory({folder!r})", folder),
        }[kind]
        sources = [source, self._pick()] if action == "merge" else [source]
        first, *others = (
            self._name(store, f"source{n}", params, is_only_source=len(sources) == 1)
            for n, store in enumerate(sources)
        )
        target = path.replace("{s}", "{wildcards.s}")
        if kind in ("flag", "table"):
            params["own"], target = repr(path), "{params.own}"
        inputs = dict.fromkeys(repr(handle) for store in sources for handle in store.handles)
        command = " ".join([action, target, first, name, "{params.value}", *others])
        command += " && echo 1 > {output}" * (kind == "table")
        # Snakemake deletes no store that is not an output, so a rerun may write over the old files.
        over_the_old = action in ("segment", "correct", "copy") and choice([False, True])
        over_the_old &= not (self._for_the_oracle and kind in ("flag", "table", "document"))
        self._add(name, inputs, outputs, params, command, "OVER_THE_OLD=1" * over_the_old)

        made = Store(path, source.plate and action != "extract", [handle], kind == "temp")
        made.writable = action not in _SYMBOLIC
        source.writable &= made.writable  # a link would show a later change, to readers in any order
        if action == "hard_link":
            source.shares_files = made.shares_files = True
        self.stores.append(made)
        if not made.temporary:
            self._targets.append(handle)
        for store in sources:
            store.readers.append(handle)

    def _by_well(self, store, file):
        """The output pattern, its files, and the part of the store, for one job or one for each well."""
        if store.plate and self._random.random() < 0.6:
            return file.replace("#", "_{w}"), [file.replace("#", f"_{w}") for w in steps.WELLS], "/A/{w}"
        return file.replace("#", ""), [file.replace("#", "")], ""

    def _change(self, name):
        candidates = [store for store in self.stores if store.writable]
        if not candidates:
            return self._make(name)
        store, params = self._random.choice(candidates), {}
        # Through a hard link that a step made, a write would change the other store without zarrtrail too.
        actions = ["add_label", "rewrite"] + ["overwrite"] * (not any(s.shares_files for s in self.stores))
        # A job that writes a table does not look as if it changed a store.
        writes_a_table = self._random.random() < 0.4
        output = f"results/{name}/{{s}}#.csv" if writes_a_table else f"flags/{name}/{{s}}#.done"
        pattern, flags, below = self._by_well(store, output)
        self.changes_raw_data |= store is self.stores[0]
        target = self._name(store, "own", params, below)
        # Raw data gets a history only from the changes that are declared.
        if self._random.random() < 0.3 or (self._for_the_oracle and store is self.stores[0]):
            self.in_place[name] = store.path
        inputs = map(repr, dict.fromkeys(store.handles + store.readers))
        command = f"{self._random.choice(actions)} {target} {name} {{params.value}}"
        if writes_a_table:
            self._add(name, inputs, repr(pattern), params, command + " && echo 1 > {output}")
        else:
            self._add(name, inputs, f"touch({pattern!r})", params, command)
        store.handles = [store.path] * store.temporary + flags
        self._targets += flags
        return None

    def _measure(self, name):
        store, params = self._pick(), {}
        pattern, tables, below = self._by_well(store, f"results/{name}/{{s}}#.txt")
        command = f"measure {{output}} {self._name(store, 'source', params, below)} {name} {{params.value}}"
        if store.handles[0] == store.path and self._random.random() < 0.5:
            params["has_pixels"] = "has_pixels"
            command += " && echo {params.has_pixels} >> {output}"
        self._add(name, map(repr, store.handles), repr(pattern), params, command)
        store.readers += tables
        self.tables += tables
        self._targets += tables
        if self._random.random() < 0.4:
            summary = f"results/{name}b/{{s}}.txt"
            self._add(
                f"{name}b",
                [repr(tables[0])],
                repr(summary),
                {},
                f"summarize {{output}} {{input}} {name} {{params.value}}",
            )
            self.tables.append(summary)
            self._targets.append(summary)
