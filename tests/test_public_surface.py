"""A program written against a release keeps working."""

from public_surface import golden, surface


def _is_demand(line):
    return line.startswith("required ")


def test_nothing_has_left_the_public_surface():
    assert sorted(line for line in golden() - surface() if not _is_demand(line)) == []


def test_no_released_call_needs_a_new_argument():
    released = golden()

    def is_released(demand):
        owner = demand.split()[1]
        return (f"name {owner.partition('(')[0]}" if "(" in owner else f"command {owner}") in released

    assert [line for line in surface() - released if _is_demand(line) and is_released(line)] == []
