"""Export a run's answers as a table of judgements, which `--labels` reads."""

from htvw_dask.errors import InputError
from htvw_dask.index.lookup import RowFinder
from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.regions.places import in_pixels
from htvw_dask.publish.exports.summary import ExportSummary
from htvw_dask.publish.exports.tables import table_of
from htvw_dask.runtime.cache import latest
from htvw_dask.runtime.storage import writing
from htvw_dask.runtime.storage.outputs import OutputFolder
from htvw_dask.sources.answers.judgements import BOX_COLUMNS, MARK, PICTURE
from htvw_dask.sources.answers.log import Answer, AnswerLog
from htvw_dask.sources.answers.replay import Answers
from htvw_dask.sources.images.exif import size_in
from htvw_dask.sources.tables.sheets import read_sheet, text

#: Release 0.2 wrote the first four columns.
#: BOX_COLUMNS follow if any answer has a box.
HEADER = ["path", "concept", "value", "htvw_origin", PICTURE, "htvw_time"]


def _cells(answer: Answer, path: str, concept: str, identity: str) -> tuple[str, ...]:
    return (
        path,
        concept,
        str(int(bool(answer.value))),
        answer.origin,
        identity and MARK + identity,
        answer.time,
    )


def _check_replaceable(out: str, log: AnswerLog, rows: list[tuple[str, ...]]) -> None:
    """An earlier export may go if the log has all that it says, whatever has been renamed or overruled."""
    if not writing.is_taken(out):
        return
    try:
        sheet = read_sheet(out)
    except (InputError, OSError):
        sheet = None
    if sheet is None or sheet.header not in (HEADER, HEADER[:4], [*HEADER, *BOX_COLUMNS]):
        raise writing.in_the_way(out)
    answers = [change for change in log.changes() if isinstance(change, Answer)]
    known = [*rows, *(_cells(a, a.path, a.concept or "", at) for a in answers for at in (a.photo, a.picture))]
    names = {row[1] for row in known} | {getattr(change, "to", None) for change in log.changes()}
    said = {(photo, *row[2:4]) for row in known for photo in (row[0], row[4])}
    for number, cells in sheet.rows():
        path, concept, value, origin, *rest = map(text, cells)
        if concept not in names or ((rest and rest[0]) or path, value, origin) not in said:
            raise writing.in_the_way(out, f"its row {number} is none of this run's answers")


def export(run: str, out: str) -> ExportSummary:
    """Name each photo as the run does now or, if it is gone, as it did when it was answered."""
    answers, paths, sizes = Answers.replay(log := AnswerLog(run)), {}, dict[str, tuple[int, ...]]()
    if latest(run, "index"):
        finder = RowFinder(index := OpenedRun.from_store(run).index)
        for identity in answers.by_photo:
            numbers = finder.rows_with(identity)
            paths[identity] = [index.rows[row].path for row in numbers if not index.rows.is_gone[row]]
            sizes[identity] = next((size_in(row.exif) for row in index.rows[numbers] if row.exif), ())
    by_path = OutputFolder(run).holds_predictions()  # which know no photo by its picture
    rows = sorted(
        _cells(answer, path, concept, "" if by_path else identity) + tuple(map(str, box))
        for identity, of_photo in answers.by_photo.items()
        for concept, answer in of_photo.items()
        for path in paths.get(identity) or [answer.path]
        for box in (sizes.get(identity) and [in_pixels(box, sizes[identity]) for box in answer.boxes]) or [()]
    )
    header = [*HEADER, *BOX_COLUMNS][: max(map(len, [HEADER, *rows]))]
    rows = [row + ("",) * (len(header) - len(row)) for row in rows]
    _check_replaceable(out, log, rows)
    writing.write(out, b"".join(table_of(header, rows)), lambda _: True, durable=True)
    return ExportSummary(len(answers.by_photo), 0)
