"""regions.csv: the places behind each find."""

from collections.abc import Iterable, Iterator

from htvw_dask.methods.regions.places import Region
from htvw_dask.publish.exports.tables import open_table, table_of
from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.outputs import OutputFolder
from htvw_dask.sources.tables.escaping import restore
from htvw_dask.sources.tables.sheets import number_in

REGIONS = "regions.csv"


def regions_table(regions: Iterable[tuple[str, Region]]) -> Iterator[bytes]:
    cells = ((path, each.concept, f"{each.score:.4g}", *map(str, each[2:])) for path, each in regions)
    return table_of(["path", *Region._fields], cells)


def read_regions(folder: str) -> list[tuple[str, Region]]:
    """List each place with its photo's path. Results from before there were places have none."""
    if REGIONS not in OutputFolder(folder).names() or not files.exists(files.join(folder, REGIONS)):
        return []
    sheet, regions = open_table(folder, REGIONS), []
    columns = [sheet.required(name) for name in ("path", *Region._fields)]
    for number, cells in sheet.rows():
        path, concept, score, *box = (restore(cells[at]) for at in columns)
        try:
            regions.append((path, Region(concept, float(score), *(round(number_in(cell)) for cell in box))))
        except (ValueError, OverflowError) as error:
            raise sheet.error(number, "the score, x, y, width and height must be numbers") from error
    return regions
