from types import SimpleNamespace

from zarrtrail.steps import roster
from zarrtrail.steps.runs import Runs
from zarrtrail.steps.scopes import Scope
from zarrtrail.steps.workdir import Workdir


def test_jobs_on_two_wells_do_not_meet_while_one_is_writing_its_mark(tmp_path, monkeypatch):
    runs = Runs(Workdir(tmp_path, tmp_path / "notes"))
    jobs = roster.Roster(runs, runs.start())
    first, second = (SimpleNamespace(rule="segment", key=key) for key in ("1" * 32, "2" * 32))
    write_mark = roster.write_mark
    met = []

    def write_slowly(path, data=b""):
        monkeypatch.undo()
        write_mark(path)
        with jobs.at_work(second, Scope(tmp_path / "plate.zarr", "B/2"), roster.WRITES) as presence:
            met.append(presence.met_writers)
        write_mark(path, data)

    monkeypatch.setattr(roster, "write_mark", write_slowly)
    with jobs.at_work(first, Scope(tmp_path / "plate.zarr", "A/1"), roster.WRITES) as presence:
        met.append(presence.met_writers)
    runs.end()
    assert met == [False, False]
