"""Keywords as concepts. tests/exports has those that pass through our sidecars."""

import io

from PIL import Image

from htvw_dask.sources.labels import concepts_of
from htvw_dask.sources.reading import read_collection
from tests.sources.trees import write


def sidecar(flat, tree=(), field="lr:hierarchicalSubject"):
    def bag(name, items):
        return f"<{name}><rdf:Bag>{''.join(f'<rdf:li>{item}</rdf:li>' for item in items)}</rdf:Bag></{name}>"

    return (
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:dc="http://purl.org/dc/elements/1.1/" '
        'xmlns:lr="http://ns.adobe.com/lightroom/1.0/" xmlns:digiKam="http://www.digikam.org/ns/1.0/">'
        f"{bag('dc:subject', flat)}{bag(field, tree)}</rdf:RDF>"
    )


def album(folder, *sidecars, **options):
    Image.new("L", (8, 8)).save(picture := io.BytesIO(), "JPEG")
    for number, content in enumerate(sidecars):
        write(folder, {f"{number}.jpg": picture.getvalue(), f"{number}.jpg.xmp": content})
    return read_collection(str(folder), labels_from="keywords", **options)


def test_a_program_s_bookkeeping_is_no_concept(tmp_path):
    rows = album(
        tmp_path,
        sidecar(["darktable", "format", "jpg"], ["darktable|format|jpg"]),
        sidecar(["darktable|exported", "Pick Label Accepted"]),
        sidecar(["darktable", "format", "nef", "changed"]),
        sidecar(["Unknown"], ["People/Unknown", "_Digikam_Internal_Tags_/Any"], "digiKam:TagsList"),
        sidecar(["darktable", "style", "dog"], ["darktable|style|warm", "Fashion|style", "dog"]),
    ).rows
    assert [(row.positives, row.listed) for row in rows] == [*[(set(), False)] * 4, ({"dog", "style"}, True)]


JAGUARS = (
    sidecar(["Jaguar", "dog"], ["Nature|Cats|Jaguar", "Nature|dog"]),
    sidecar(["Jaguar"], ["Cars/Jaguar"], "digiKam:TagsList"),
    sidecar(["dog", "Crete"]),
    sidecar(["poodle"], ["Nature|dog|poodle"]),
    sidecar(["Crete"]),
)


def test_namesakes_stay_apart(tmp_path):
    rows = album(tmp_path, *JAGUARS).rows
    assert [row.positives for row in rows[:3]] == [{"Cats/Jaguar", "dog"}, {"Cars/Jaguar"}, {"dog", "Crete"}]
    assert all(row.incomplete for row in rows)


def test_the_keywords_to_learn(tmp_path):
    found = album(tmp_path, *JAGUARS, keywords=["Dog,Cars|Jaguar", "podle"])
    assert [row.positives for row in found.rows] == [{"Dog"}, {"Cars/Jaguar"}, {"Dog"}, {"Dog"}, set()]
    assert not found.rows[-1].listed
    assert "no photo has the keyword 'podle'; is it 'poodle'?" in found.notices[0]
    assert "['Cars/Jaguar', 'Cats/Jaguar']" in album(tmp_path, keywords=["jaguar"]).notices[0]


def test_a_raw_file_lends_its_keywords_to_its_jpeg(tmp_path):
    write(tmp_path, {"0.NEF": b"raw", "0.NEF.xmp": sidecar(["sea"])})
    [row] = album(tmp_path, sidecar(["dog"])).rows
    assert (row.path, row.positives) == ("0.jpg", {"dog", "sea"})


def test_real_keywords(data):
    rows = read_collection(str(data / "awkward/darktable_tags"), labels_from="keywords").rows
    assert concepts_of(rows) == ["a", "b"]
    assert {row.path for row in rows if not row.listed} == {f"{c}{n}.jpg" for c in "ab" for n in range(8, 12)}
    wanted = ["Motor Sports", "Berlin", "Berkley"]
    rows = read_collection(str(data / "camera/keywords"), labels_from="keywords", keywords=wanted).rows
    assert [row.positives for row in rows] == [{"Motor Sports"}, {"Berkley"}, {"Berlin"}]
