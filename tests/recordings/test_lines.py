import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from armid.recordings.formats.lines import Lines

LINES = st.lists(st.text("1,# é力", max_size=5), max_size=12)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(LINES, st.integers(0, 12), st.integers(0, 12), st.data())
def test_lines_answer_as_a_list_does(whole, start, stop, data):
    lines, expected = Lines.of(whole)[start:stop], whole[start:stop]
    assert list(lines) == [lines[row] for row in range(len(lines))] == expected
    assert lines.widths(",").tolist() == [len(line.split(",")) for line in expected]
    assert lines.starting_with("#é").tolist() == [line[:1] in "#é" for line in expected]
    assert lines.equal_to_any(whole[:2]).tolist() == [line in whole[:2] for line in expected]
    rows = np.flatnonzero(data.draw(st.lists(st.booleans(), min_size=len(expected), max_size=len(expected))))
    assert list(lines.take(rows)) == [expected[row] for row in rows]


def test_a_short_and_a_long_line_do_not_cancel_far_into_a_file():
    lines = ["1,2,3"] * 20_000
    lines[17_000:17_002] = ["1,2", "1,2,3,4"]
    assert Lines.of(lines).widths(",")[16_999:17_003].tolist() == [3, 2, 4, 3]
