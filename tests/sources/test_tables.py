import random
import re

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from htvw_dask.errors import InputError
from htvw_dask.runtime.settings.schema import TableSettings
from htvw_dask.runtime.storage import writing
from htvw_dask.sources.labels import concepts_of, label_matrix
from htvw_dask.sources.reading import read_collection
from htvw_dask.sources.rows import Row

CLEAN = """path,labels,tags,split,group
a/été.jpg,Café|dog,Sun|sea,train,007
b.jpg,NA,,,
c.jpg,,,train,
d.jpg,,007,,
e.jpg,dog,,test,
f.jpg,,,test,
"""
CELLS = [line.split(",") for line in CLEAN.splitlines()]


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_collection(str(tmp_path / name), **options)

    return read


def test_a_clean_table(read, tmp_path):
    found = read(CLEAN)
    assert found.notices == [found.why_no_photos]
    assert found.summary.endswith("6 photo(s), 5 labelled with 3 concept(s), 2 in the test split")
    assert found.rows[0] == Row(
        "a/été.jpg",
        f"{tmp_path}/a/été.jpg",
        frozenset({"Café", "dog"}),
        listed=True,
        tags=("sea", "sun"),
        split="train",
        group="007",
    )
    assert found.rows[3].tags == ("007",)
    assert concepts_of(found.rows) == ["Café", "NA", "dog"]
    assert label_matrix(found.rows, ["CAFÉ", "NA", "dog"], "negative").tolist() == [
        [1, 0, 1],
        [0, 1, 0],
        [0, 0, 0],
        [-1, -1, -1],
        [0, 0, 1],
        [0, 0, 0],
    ]
    assert label_matrix(found.rows, ["dog"], "unknown").ravel().tolist() == [1, -1, -1, -1, 1, -1]


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "a fence of Markdown": f"```csv\n{CLEAN.strip()}\n```\n",
    "a fence of tildes": f"~~~\n{CLEAN.strip()}\n~~~\n",
    "headers": CLEAN.replace("path,labels,tags", " Path,LABEL ,Tags"),
    "title": 'My "photos, 2024; all\n\n' + CLEAN,
    "sep": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n,,,,\n\n"),
    "spaces": CLEAN.replace(",", " ,\xa0").replace("|", " | "),
    "quotes": "\n".join(" , ".join(f'"{cell}"' for cell in cells) for cells in CELLS),
    "line breaks": CLEAN.replace("Café|dog", '"Café\ndog"'),
    "commas": CLEAN.replace("Café|dog", '"Café, dog"').replace("Sun|sea", '"Sun,sea,SUN"'),
    "short rows": re.sub(",+\n", "\n", CLEAN),
    "extra commas": CLEAN.replace("\n", ",,\n"),
    "repeated header": CLEAN.replace("d.jpg", "path,labels,tags,split,group\nd.jpg"),
    "decomposed": CLEAN.replace("Café", "Cafe\u0301"),
    "invisible": CLEAN.replace("dog", "\u200bdog\0"),
    "full width": CLEAN.replace("train", "ｔｒａｉｎ").replace("e.jpg,dog", "e.jpg,ｄｏｇ"),
    "splits": CLEAN.replace("train", "Training").replace("test", "TEST"),
}


@pytest.mark.parametrize("how", SAVED)
def test_as_people_save_it(read, how):
    assert read(SAVED[how]).rows == read(CLEAN).rows


def test_short_names_in_any_encoding(read):
    generator = random.Random(0)
    for encodings, letters in [
        (["cp1252", "utf-8", "utf-16"], "aeioustnréèüößñçåøœ€’"),
        (["utf-8", "utf-16"], "犬海собакаκήπος🐕é¿§"),
    ]:
        for _ in range(30):
            name = "a" + "a".join(generator.choices(letters, k=generator.randint(1, 12)))
            for encoding in encodings:
                content = f"path,labels\n{name}.jpg,x\n".encode(encoding)
                assert read(content, table=TableSettings(encoding="cp1252")).rows[0].path == f"{name}.jpg"


def test_a_workbook(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes come first"])
    page = book.create_sheet()
    for cells in [["Title"], [], *CELLS, ["g.jpg", 2019], ["h.jpg"]]:
        page.append([None, *cells])
    page.merge_cells("C10:C11")
    book.save(tmp_path / "table.xlsx")
    assert read_collection(str(tmp_path / "table.xlsx")).rows == read(CLEAN + "g.jpg,2019\nh.jpg,2019\n").rows
    book.copy_worksheet(page)
    book.save(tmp_path / "table.xlsx")
    with pytest.raises(InputError, match="each have a column 'path'"):
        read_collection(str(tmp_path / "table.xlsx"))


def test_parquet_with_lists_and_nulls(read, tmp_path):
    columns = {name: [cell or None for cell in cells] for name, *cells in zip(*CELLS, strict=True)}
    columns["labels"] = [cell and cell.split("|") for cell in columns["labels"]]
    parquet.write_table(pa.table(columns), tmp_path / "table.parquet")
    assert read_collection(str(tmp_path / "table.parquet")).rows == read(CLEAN).rows


def test_paths(read, tmp_path):
    rows = read("path\nsub\\a.jpg\n../b.jpg\n/c, d.jpg\nmemory://x/e.jpg\n'-f.jpg\n").rows
    assert [(row.path, row.location) for row in rows] == [
        ("sub\\a.jpg", f"{tmp_path}/sub/a.jpg"),
        ("../b.jpg", f"{tmp_path.parent}/b.jpg"),
        ("/c, d.jpg", "/c, d.jpg"),
        ("memory://x/e.jpg", "memory://x/e.jpg"),
        ("-f.jpg", f"{tmp_path}/-f.jpg"),
    ]


def test_a_table_at_a_url():
    writing.write("memory://tables/lists/t.csv", b"path\n../photos/a.jpg\n")
    assert read_collection("memory://tables/lists/t.csv").rows[0].location == "memory://tables/photos/a.jpg"


def test_a_test_split_without_labels_has_no_truth(read):
    assert [row.listed for row in read("path,labels,split\na.jpg,x,train\nb.jpg,,test\n").rows] == [
        True,
        False,
    ]


def test_spelling_depends_neither_on_order_nor_on_test_rows(read):
    lines = [
        "a.jpg,dog,",
        "b.jpg,Dog,",
        "c.jpg,cat,",
        "d.jpg,cat;CAT,",
        *(f"{i}.jpg,DOG;Cat,test" for i in range(5)),
    ]
    for seed in range(5):
        random.Random(seed).shuffle(lines)
        rows = read("\n".join(["path,labels,split", *lines])).rows
        assert {name for row in rows for name in row.positives} == {"Dog", "cat"}


def test_labels_can_be_ignored(read):
    rows = read(CLEAN, labels_from="none").rows
    assert concepts_of(rows) == []
    assert not any(row.listed for row in rows)
    assert rows[0].tags == ("sea", "sun")


@pytest.mark.parametrize(
    ("content", "labels", "notice"),
    [
        (
            'path,labels\na.jpg,"x, y"\nb.jpg,x;z\n',
            {"x, y"},
            "row 2: the column 'labels' is parted by ; or |",
        ),
        ("path,labels\na.jpg,x\nTotal,\n", {"x"}, "first 'Total' in row 3"),
        ("path,labels\na.jpg,#N/A\n", {"#N/A"}, "looks like a failed formula"),
        ("path,lables\na.jpg,dog\n", set(), "kept the columns ['lables']"),
        ("path,labels\na.jpg,x\na.jpg,y\n", {"x", "y"}, "repeat a path, first row 3"),
        ("path,labels,split\na.jpg,x,val\n", {"x"}, "validation rows are used for training"),
    ],
)
def test_notices(read, content, labels, notice):
    found = read(content)
    assert found.rows[0].positives == labels
    assert notice in found.notices[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no table of photos"),
        ("path,labels\n", "holds no photos"),
        ("path,labels,Labels\na.jpg,x,y\n", "2 columns are named 'labels'"),
        ("Title\npath,labels\na.jpg,x,y\n", "row 3: more cells than the header's 2"),
        ("path,labels\n\n,x\n", "row 3: the path must name a photo"),
        ("path,split\na.jpg,tset\n", "row 2: split must be train, test or empty, got 'tset'"),
        ('path,labels\na.jpg,"x\nb.jpg,y\n', "row 2: a quote is not closed"),
        ('path,labels\na.jpg,"x\nb.jpg,"y\nc.jpg,z\n', "row 2: a quote is not closed"),
        ("path,split\na.jpg,train\na.jpg,test\n", "row 3: 'a.jpg' is in row 2 too"),
        ("path,group\na.jpg,1\na.jpg,2\n", "with another group"),
        (bytes(range(256)), "not a table"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(content)


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet"])
def test_a_damaged_binary_table(read, name):
    with pytest.raises(InputError, match="cannot be read as"):
        read(b"PK\3\4 not really", name)


def test_a_real_table(data):
    rows = read_collection(str(data / "mirflickr/collection.csv")).rows
    assert [sum(row.split == split for row in rows) for split in ("train", "test")] == [2236, 2294]
    assert len(concepts_of(rows)) == 24
