"""The phases of mbarriers in a replay, against a search of all schedules."""

from collections import Counter

import protocols


def test_no_race_is_called_clean_and_no_right_protocol_is_doubted(tmp_path):
    rows = [*protocols.compare(range(120), tmp_path)]
    assert [row for row in rows if row[1:] in protocols.WRONG | {("right", "undecided")}] == []
    counts = Counter(row[1:] for row in rows)
    assert counts["race", "reported"] >= 10
    assert counts["right", "clean"] >= 50
