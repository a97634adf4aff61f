"""labels.csv follows every Save."""

import htvw_dask
from tests import small


def test_save_renews_a_table_that_a_spreadsheet_saved_and_keeps_that_version(rerun):
    table, review = rerun / "labels.csv", htvw_dask.open_run(rerun)
    find = {"path": review.ask("lake", 1)[0], "concept": "lake"}
    review.answer(find["path"], "lake", True)
    review.save()
    table.write_bytes(resaved := b"\xef\xbb\xbf" + table.read_bytes().replace(b"\n", b"\r\n"))
    review.answer(find["path"], find["concept"], False)
    notices = review.save().notices
    assert (find["path"], find["concept"]) not in [(r["path"], r["concept"]) for r in small.read_rows(table)]
    (aside,) = rerun.glob("labels.edited-*.csv")
    assert aside.read_bytes() == resaved
    assert any(aside.name in notice for notice in notices)
