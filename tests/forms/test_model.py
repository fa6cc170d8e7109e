"""Random stores, edits and operations, against a model that is simply the store's full contents."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import zarrtrail
from stores import (
    add_label,
    array,
    contents,
    copy_of,
    edit_ngff,
    files,
    is_shallow,
    normalized,
    pixels,
    write_array,
    write_image,
)

pytestmark = pytest.mark.slow

choice = st.integers(0, 1000)


class Stores(RuleBasedStateMachine):
    @initialize(
        zarr_format=st.sampled_from([2, 3]),
        dtype=st.sampled_from(["uint8", "uint16", "float32"]),
        shape=st.lists(st.integers(2, 4), min_size=2, max_size=4),
        levels=st.integers(1, 2),
    )
    def write_raw_data(self, zarr_format, dtype, shape, levels):
        self.folder, self.format, self.count = Path(tempfile.mkdtemp()), zarr_format, 0
        values = pixels(shape, dtype)
        self.raw = write_image(
            self.folder / "raw.zarr", values, zarr_format=zarr_format, levels=levels, chunks=shape
        )
        self.untouched = files(self.raw)
        self.model = {self.raw: contents(self.raw, decoded=True)}
        (self.folder / "results").mkdir()

    def teardown(self):
        shutil.rmtree(getattr(self, "folder", ""), ignore_errors=True)

    def new_path(self):
        self.count += 1
        return self.folder / f"results/{self.count}.zarr"

    def pick(self, index, *, results_only=False):
        stores = list(self.model)[results_only:]
        return stores[index % len(stores)]

    @rule(
        index=choice,
        edits=st.sets(st.sampled_from(["pixel", "label", "rechunk", "attributes", "stray"])),
        seed=st.integers(0, 2),
    )
    def run_a_step(self, index, edits, seed):
        source = self.pick(index)
        result = zarrtrail.restore(source, self.new_path())
        level = array(result / "0")[...]
        if "pixel" in edits:
            level.flat[seed] += 1
            array(result / "0", "r+")[...] = level
        if "rechunk" in edits:
            write_array(result / "0", level, self.format, chunks=(seed + 2,) * level.ndim)
        if "label" in edits:
            add_label(result, f"label{index % 2}", seed, shape=(4, 4), levels=1, chunks=(4, 4))
        if "attributes" in edits:
            edit_ngff(result, lambda metadata: metadata.update(omero={"id": seed}))
        if "stray" in edits:
            (result / "0/notes.txt").write_text(str(seed))
        zarrtrail.record(result, "tool", "1", inputs=[source])
        self.model[result] = contents(result, decoded=True)
        outcome = normalized(
            result, source, volatile=self.folder / "results", pool=self.folder / "results/zarrtrail/sources"
        )
        assert outcome.result == ("kept-full" if "pixel" in edits else "normalized"), outcome.reason

    @precondition(lambda self: len(self.model) > 1)
    @rule(
        index=choice,
        other=choice,
        operation=st.sampled_from(["restore", "rename", "delete", "copy", "normalize"]),
    )
    def operate(self, index, other, operation):
        store = self.pick(index, results_only=True)
        if operation == "restore":
            assert not is_shallow(zarrtrail.restore(store))
        elif operation == "normalize":
            normalized(
                store,
                self.pick(other),
                volatile=self.folder / "results",
                pool=self.folder / "results/zarrtrail/sources",
            )
        elif operation == "copy":
            self.model[copy_of(store, self.new_path())] = self.model[store]
        elif operation == "rename":
            self.model[store.rename(self.new_path())] = self.model.pop(store)
        else:
            shutil.rmtree(store)
            del self.model[store]
        zarrtrail.gc(self.folder / "results", delete=True)

    @invariant()
    def every_store_gives_back_its_contents(self):
        assert files(self.raw) == self.untouched
        for store, whole in list(self.model.items())[1:]:
            copy = zarrtrail.restore(store, self.folder / "copy.zarr")
            assert contents(copy, decoded=True) == whole
            shutil.rmtree(copy)


TestStores = Stores.TestCase
TestStores.settings = settings(
    max_examples=20, stateful_step_count=8, derandomize=True, deadline=None, database=None
)
