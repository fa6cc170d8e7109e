"""Random commands on a folder of results. After each, every store still gives back what its step wrote."""

import os
import shutil
from random import Random

import pytest

import zarrtrail
from differential import steps
from differential.trial import MODES
from stores import is_shallow

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:4").split(":")))
STEPS = (steps.copy, steps.segment, steps.segment, steps.correct, steps.extract, steps.recompress)


def state(store):
    return {
        file: (file.stat().st_mode, file.stat().st_mtime_ns, file.stat().st_nlink)
        for file in store.rglob("*")
    }


class User:
    """Someone who deletes, moves and edits any result, without asking what depends on it."""

    def __init__(self, folder, seed):
        self.folder, self.random, self.expected, self.made = folder, Random(seed), {}, 0
        self.results, self.raw = folder / "results", folder / "raw.zarr"
        self.results.mkdir()
        (folder / "archive").mkdir()
        steps.create(self.raw, seed, self.random.choice(["image", "plate"]))
        for chunk in self.raw.glob("**/?.0") if seed % 2 else ():
            chunk.chmod(0o444)
        self.untouched = state(self.raw)

    def name(self, place):
        self.made += 1
        return place / f"{self.made}.zarr"

    def full_copy(self, store):
        shutil.rmtree(copy := self.folder / "copy.zarr", ignore_errors=True)
        return zarrtrail.restore(store, copy, threads=1)

    def normalize(self, store, source=None):
        source = source or self.random.choice([self.raw, *self.expected])
        options = {"mode": self.random.choice(MODES), "stable": [self.raw] * self.random.randint(0, 1)}
        print("   ", store.name, "from", source.name, options["mode"], bool(options["stable"]))
        zarrtrail.snapshot([source], self.folder / "snapshot.json", threads=1)
        zarrtrail.normalize(store, self.folder / "snapshot.json", threads=1, **options)

    def step(self, source):
        store, step = self.name(self.results), self.random.choice(STEPS)
        print("   ", step.__name__)
        step(store, self.full_copy(source), f"label{self.made}", 0)
        self.expected[store] = steps.contents(store)
        self.normalize(store, source)

    def step_on_raw_data(self, _):
        self.step(self.raw)

    def restore(self, store):
        zarrtrail.restore(store, threads=1)

    def restore_by_links(self, store):
        zarrtrail.restore(store, link=True, threads=1)

    def restore_all(self, _):
        if any(self.results.glob("*.zarr")):
            try:
                zarrtrail.restore(self.results, link=self.random.random() < 0.5, threads=1)
            except zarrtrail.RefusedError as error:
                assert "must stay until" in str(error) and any(map(is_shallow, self.expected))

    def edit(self, store):
        zarrtrail.restore(store, threads=1)
        steps.overwrite(store, "edit", self.made)
        self.expected[store] = steps.contents(store)

    def delete(self, store):
        shutil.rmtree(store)
        del self.expected[store]
        self.gc(store)

    def move(self, store):
        moved = store.rename(self.name(self.folder / "archive"))
        self.expected[moved] = self.expected.pop(store)
        self.gc(moved)

    def gc(self, _):
        zarrtrail.gc(self.folder, delete=True)

    def dedupe(self, _):
        mode = self.random.choice(MODES[:3])
        print("   ", mode)
        if any(self.results.glob("*.zarr")):
            zarrtrail.dedupe(self.results, mode=mode, apply=True)

    def check(self):
        for store, expected in self.expected.items():
            assert steps.contents(self.full_copy(store) if is_shallow(store) else store) == expected, store
        assert state(self.raw) == self.untouched


ACTIONS = (
    *(User.step, User.step, User.step, User.step_on_raw_data, User.normalize, User.normalize),
    *(User.restore, User.restore_by_links, User.restore_all, User.edit, User.delete, User.delete),
    *(User.move, User.gc, User.dedupe),
)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_commands_lose_nothing(tmp_path, seed):
    user = User(tmp_path, seed)
    for _ in range(20):
        stores = list(user.expected)
        action = user.random.choice(ACTIONS) if stores else User.step_on_raw_data
        store = user.random.choice(stores or [user.raw])
        print(action.__name__, store.name)
        action(user, store)
        user.check()
    assert user.made
