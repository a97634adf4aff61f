"""Count what a folder holds and its collection does not, with the reasons."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence

from htvw_dask.sources.paths.listing import MAX_LITTER, Listing, is_photo

TWINS = "raw file(s) whose JPEG is read instead"
_PICTURES = "psd jxl jxr exr hdr tga xcf svg dcm x3f pdf"
_VIDEOS = "mov mp4 m4v avi mkv mts m2ts mpg mpeg 3gp wmv webm"
UNREAD = dict.fromkeys(_PICTURES.split(), "format that is not read") | dict.fromkeys(_VIDEOS.split(), "video")
#: Why a file is left out, by the end of its name. Nobody takes those without a reason for photos.
_REASONS = {
    _PICTURES: "picture(s) in a format that is not read",
    _VIDEOS: "video(s)",
    "zip tar gz tgz bz2 tbz2 xz txz 7z rar": "archive(s) among the photos, which are not opened",
    "xmp aae thm pp3 dop db ini lrcat txt md html log py npy": "",
    "csv tsv json jsonl xml yaml yml xlsx xls ods parquet": "",
}
_REASON_OF = {suffix: reason for suffixes, reason in _REASONS.items() for suffix in suffixes.split()}


def omission(names: Sequence[str], what: str, *, at_least: bool = False) -> str:
    """Say how many files were left out, why, and give one of them."""
    return f"{'at least ' * at_least}{len(names):,} {what}, such as {names[0]!r}"


def omissions(listing: Listing, twins: Sequence[str], unlisted: Sequence[str]) -> list[str]:
    """Give a line for each reason why files of a folder have no row."""
    by_reason: dict[str, list[str]] = defaultdict(list)
    by_reason[TWINS] += twins
    by_reason["mask(s) of other photos"] += listing.masks
    by_reason["photo(s) that the benchmark's lists do not name"] += unlisted
    for name in listing.names:
        reason = _REASON_OF.get(
            name.rpartition(".")[2].lower(), "file(s) whose names do not end like a photo's"
        )
        if reason and not is_photo(name):
            by_reason[reason].append(name)
    lines = [omission(names, reason) for reason, names in by_reason.items() if names]
    # macOS writes "._a.jpg" beside a.jpg, and it is no picture.
    if hidden := [n for n in listing.litter if is_photo(n) and not posixpath.basename(n).startswith("._")]:
        what = "photo(s) that are hidden or in folders of snapshots, trash or thumbnails"
        lines.insert(0, omission(hidden, what, at_least=len(listing.litter) >= MAX_LITTER))
    return lines
