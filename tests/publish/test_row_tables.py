"""Tables that are made in parts, and the Parquet data set of a large result."""

import shutil

import pandas as pd

from htvw_dask.publish.annotate import row_tables
from tests import small

TABLES = "scores.csv", "annotations.csv", "photos.csv", "labels.csv", "origins.csv"


def test_parts_give_the_same_tables_and_a_data_set_that_follows_the_run(table, tmp_path, monkeypatch):
    rows = [row | {"path": table.parent / row["path"]} for row in small.read_rows(table)]
    rows[7:7] = [rows[0] | {"path": f"missing{number}.jpg"} for number in range(7)]  # one whole part
    table, run = small.write_rows(tmp_path / "photos.csv", rows), tmp_path / "run"
    small.run(table, run)
    assert not (run / "parquet").exists()
    whole = shutil.copytree(run, tmp_path / "whole")

    monkeypatch.setattr(row_tables, "MAX_WITHOUT_DATA_SET", 10)
    for size in (7, 30):
        monkeypatch.setattr(row_tables, "ROWS_A_PART", size)
        (run / "metrics.json").unlink()
        result = small.run(table, run)
        assert all((run / name).read_bytes() == (whole / name).read_bytes() for name in TABLES)
        assert len(list((run / "parquet").iterdir())) == -(-len(rows) // size)
        found = pd.read_parquet(run / "parquet").set_index("path")
        pd.testing.assert_frame_equal(
            found[result.concepts], result.scores, check_index_type=False, check_column_type=False
        )
        assert found.labels.map(len).sum() == len(result.labels)

    monkeypatch.undo()
    (run / "metrics.json").unlink()
    (run / "parquet/part-00001.parquet").write_text("mine now")
    small.run(table, run)
    assert [path.name for path in (run / "parquet").iterdir()] == ["part-00001.parquet"]
