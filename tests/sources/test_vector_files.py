"""Files of own vectors, as people save them."""

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import zarr
from pyarrow import parquet

from htvw_dask import InputError
from htvw_dask.index.features.user_vectors import NO_VECTOR, NOT_FINITE, ZEROS, read_unit
from htvw_dask.sources.rows import Row
from htvw_dask.sources.vectors.vector_files import open_vectors

VALUES = np.random.default_rng(0).integers(-9, 9, (23, 5)).astype(np.float32)
PATHS = [f"fotos/café {number}.jpg" for number in range(len(VALUES))]


def npy(folder, values=VALUES, paths=PATHS, encoding="utf-8", newline="\n"):
    np.save(folder / "v.npy", values)
    (folder / "v.txt").write_bytes((newline.join(paths) + 2 * newline).encode(encoding))
    return folder / "v.npy"


def npy_and_table(folder):
    np.save(folder / "v.npy", VALUES)
    pd.DataFrame({"Path": PATHS, "labels": "x"}).to_csv(folder / "v.csv", sep=";", encoding="cp1252")
    return folder / "v.npy"


def zarr_group(folder, zarr_format):
    group = zarr.open_group(folder / "v.zarr", mode="w", zarr_format=zarr_format)
    group.create_array("vectors", data=VALUES, chunks=(4, 3))
    group.create_array("paths", shape=len(PATHS), dtype=str)[:] = PATHS
    return folder / "v.zarr"


def zarr_array(folder):
    npy(folder)
    zarr.save_array(folder / "v.zarr", VALUES)
    return folder / "v.zarr"


def table(folder, **columns):
    parquet.write_table(pa.table({"path": PATHS} | columns), folder / "v.parquet", row_group_size=5)
    return folder / "v.parquet"


def wide_table(folder):
    frame = pd.DataFrame(VALUES).rename(columns=str).assign(id=range(len(VALUES)), PATH=PATHS)
    frame.set_index("PATH").to_parquet(folder / "v.parquet")
    return folder / "v.parquet"


def table_in_parts(folder):
    (folder / "parts").mkdir()
    (folder / "parts" / "_SUCCESS").touch()
    whole = parquet.read_table(table(folder, vector=list(VALUES), box=list(VALUES[:, :4])))
    for number, (start, length) in enumerate([(0, 0), (0, 9), (9, 14)]):
        parquet.write_table(whole.slice(start, length), folder / "parts" / f"{number}.parquet", 4)
    return folder / "parts"


SAVERS = {
    "npy": npy,
    "npy by column": lambda folder: npy(folder, np.asfortranarray(VALUES)),
    "npy of big-endian doubles": lambda folder: npy(folder, VALUES.astype(">f8")),
    "npy of int8": lambda folder: npy(folder, VALUES.astype(np.int8)),
    "paths from PowerShell": lambda folder: npy(folder, encoding="utf-16", newline="\r\n"),
    "paths with a BOM": lambda folder: npy(folder, encoding="utf-8-sig"),
    "paths from an old Notepad": lambda folder: npy(folder, encoding="cp1252", newline="\r\n"),
    "paths in a table": npy_and_table,
    "zarr 2": lambda folder: zarr_group(folder, 2),
    "zarr 3": lambda folder: zarr_group(folder, 3),
    "zarr array": zarr_array,
    "lists": lambda folder: table(folder, embedding=list(VALUES), score=VALUES[:, 0]),
    "fixed lists": lambda folder: table(folder, e=pa.FixedSizeListArray.from_arrays(VALUES.ravel(), 5)),
    "columns": wide_table,
    "parts": table_in_parts,
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_form_gives_the_same_rows(tmp_path, name, monkeypatch):
    monkeypatch.setattr("htvw_dask.sources.vectors.parquet._BATCH_VALUES", 15)
    file, paths = open_vectors(str(SAVERS[name](tmp_path)), "cp1252")
    assert paths == PATHS
    rng = np.random.default_rng(1)
    for start, stop in [(0, 23), *(sorted(rng.choice(24, 2, replace=False).tolist()) for _ in range(8))]:
        np.testing.assert_array_equal(file.read(range(start, stop)), VALUES[start:stop])


@pytest.mark.parametrize("name", ["npy", "zarr 3", "parts"])
def test_vectors_can_lie_behind_a_url(tmp_path, name):
    saved, url = SAVERS[name](tmp_path), f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").put(f"{tmp_path}/", url, recursive=True)
    file, paths = open_vectors(f"{url}/{saved.name}")
    assert paths == PATHS
    np.testing.assert_array_equal(file.read(range(7, 20)), VALUES[7:20])


def test_vectors_get_length_one_at_any_scale_and_faults_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.setattr("htvw_dask.sources.vectors.vector_files.VectorFile.rows_at_once", 4)
    values = VALUES * np.logspace(-300, 300, len(VALUES))[:, None]
    values[3, 1], values[4, 2], values[5] = np.nan, -np.inf, 0
    numbers = np.array([22, 3, 0, -1, 5, 22, 4, 9])
    vectors, faults = read_unit(open_vectors(str(npy(tmp_path, values)))[0], numbers)
    assert faults.tolist() == [0, NOT_FINITE, 0, NO_VECTOR, ZEROS, 0, NOT_FINITE, 0]
    unit = VALUES / np.linalg.norm(VALUES, axis=1, keepdims=True)
    np.testing.assert_allclose(vectors, unit[numbers] * (faults == 0)[:, None], atol=5e-4)


def test_a_null_in_parquet_is_not_finite(tmp_path):
    lists = [None, [1.0, None], *([[1.0, 2.0]] * 21)]
    _, faults = read_unit(open_vectors(str(table(tmp_path, vector=lists)))[0], np.arange(3))
    assert faults.tolist() == [NOT_FINITE, NOT_FINITE, 0]


def test_paths_match_as_written_or_by_where_they_lead(tmp_path):
    paths = ["a\\1.jpg", "./a/2.jpg", "a/e\u0301.jpg", "/photos/a/4.jpg", "../b/5.jpg"]
    file, paths = open_vectors(str(npy(tmp_path, VALUES[:5], paths)))
    rows = [Row(f"a/{name}.jpg", f"/photos/a/{name}.jpg") for name in ("4", "\xe9", "2", "1", "6")]
    rows.append(Row("5.jpg", str(tmp_path.parent / "b" / "5.jpg")))
    assert file.match(paths, rows).tolist() == [3, 2, 1, 0, -1, 4]
    with pytest.raises(InputError, match=r"vectors 0 and 5 .* both have the path 'a/1.jpg'"):
        file.match([*paths, "a/1.jpg"], rows)


def changed(path, change):
    path.write_bytes(change(path.read_bytes()))
    return path


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda folder: folder / "none.npy", "no such file"),
        (lambda folder: npy(folder).with_suffix(".txt"), "must be in a .npy file"),
        (lambda folder: npy(folder, VALUES[:, 0]), r"shape \(photos, values\), got \(23,\)"),
        (lambda folder: npy(folder, VALUES[:, None]), r"got \(23, 1, 5\)"),
        (lambda folder: npy(folder, VALUES.T), "5 vectors and 23 paths"),
        (lambda folder: npy(folder, VALUES[:, :1]), "2 to 65,536 values, got 1"),
        (lambda folder: npy(folder, VALUES.astype(object)), "real numbers"),
        (lambda folder: npy(folder).rename(folder / "w.npy"), r"whose vectors.*w\.txt"),
        (lambda folder: changed(npy(folder), lambda data: data[:-1]), "cut short"),
        (lambda folder: changed(npy(folder), lambda data: b"1,2,3"), "cannot be read as .npy"),
        (lambda folder: changed(wide_table(folder), lambda data: data[:-9]), "cannot be read as Parquet"),
        (lambda folder: table(folder, note=PATHS), "no column holds"),
        (lambda folder: table(folder, a=list(VALUES), b=list(VALUES)), "name the one to use"),
        (lambda folder: table(folder, path=[None, *PATHS[1:]], a=list(VALUES)), "path of vector 0"),
        (lambda folder: table(folder, a=[*VALUES[:-1], VALUES[0, :3]]), "vector 22 .* has 3 values"),
        (lambda folder: zarr.group(folder / "g") is None or folder / "g", "an array named vectors"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, save, message):
    with pytest.raises(InputError, match=message):
        read_unit(open_vectors(str(save(tmp_path)))[0], np.arange(23))
