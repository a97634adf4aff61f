import shutil

import pytest

from tests import small

#: Text that would be markup, script, a template, a formula or two cells if it were not kept as text.
AWKWARD_LABELS = {
    "flower": '<img src=x onerror="window.ran=1">',
    "lake": "=1+1",
    "leaves": "</script><script>window.ran=1</script> {{ 7*7 }}",
    "pagoda": "007",
    "trees": '\'@ünï "木", &amp',
}
AWKWARD_NAMES = [
    "=SUM(1,2)",
    "<svg onload=window.ran=1>",
    '" onfocus="window.ran=1',
    "'-it's",
    " spaced; out",
    "line\r\nbreak",
    "caf\udce9",
    "&lt;\u202e写真",
]


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A small collection's table and its run folder. Tests that change the run take `copied`."""
    folder = tmp_path_factory.mktemp("finished")
    table = small.collection(folder / "collection")
    small.run(table, folder / "run")
    return table, folder / "run"


@pytest.fixture
def copied(finished, tmp_path):
    return finished[0], shutil.copytree(finished[1], tmp_path / "run")


@pytest.fixture(scope="session")
def awkward(finished, tmp_path_factory):
    """A folder collection and its run, where every label and unlabelled photo has an awkward name."""
    table, folder = finished[0], tmp_path_factory.mktemp("awkward") / "<b>&photos"
    folder.mkdir()
    rows = small.read_rows(table)
    for number, row in enumerate(rows):
        name = f"{AWKWARD_NAMES[number // 4 % len(AWKWARD_NAMES)]}{number}.jpg"
        label = AWKWARD_LABELS[row["labels"].split(";")[0]].replace("/", "\\") if row["split"] else ""
        (folder / label).mkdir(exist_ok=True)
        shutil.copy(table.parent / row["path"], folder / label / name)
    (folder / "<i onclick=window.ran=1>.jpg").write_text("no picture")
    run = shutil.copytree(finished[1], folder.parent / "run")
    small.run(folder, run)
    return folder, run
