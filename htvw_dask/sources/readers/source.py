"""What a reader is given: one file or folder, with its content parsed at most once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal
from xml.etree.ElementTree import Element

from htvw_dask.runtime.settings.schema import TableSettings
from htvw_dask.sources.paths.sidecars import sidecars_of
from htvw_dask.sources.tables.documents import JSON_LINES, parse_json, parse_xml
from htvw_dask.sources.tables.sheets import Table, read_file, read_table


@dataclass
class Source:
    location: str
    settings: TableSettings
    #: The files below a folder or in an archive, relative to it. None for a file.
    names: Sequence[str] | None = None
    labels_from: Literal["folders", "keywords", "none"] = "folders"
    #: As `labels.folders`.
    concept_folders: Sequence[str] = ()
    #: The YAML file of a YOLO export, if the user named that in place of its folder.
    class_list: str = ""

    @property
    def labelled(self) -> bool:
        """Whether the names of folders, and the files of labels among them, are to give labels."""
        return self.labels_from == "folders"

    @property
    def reads_label_files(self) -> bool:
        """Files of labels stand over the names of folders, unless a setting names those."""
        return self.labelled and not self.concept_folders

    @property
    def file_name(self) -> str:
        """The file's name in lower case, or "" for a folder."""
        return self.location.rpartition("/")[2].lower() if self.names is None else ""

    def sidecars(self, suffix: str) -> dict[str, str]:
        """Give each photo's file of labels, if such files are to be read."""
        return sidecars_of(self.location, self.names or (), suffix) if self.reads_label_files else {}

    @cached_property
    def json(self) -> Any:
        """The content of a JSON file, or None for any other source."""
        is_json = self.file_name.endswith((".json", *JSON_LINES))
        return (
            parse_json(self.location, read_file(self.location), self.settings.encoding) if is_json else None
        )

    @cached_property
    def xml(self) -> Element | None:
        """The root of an XML file, or None for any other source."""
        return parse_xml(self.location, read_file(self.location)) if self.file_name.endswith(".xml") else None

    @cached_property
    def table(self) -> Table:
        """The file as a table. Raises InputError if it is none."""
        return read_table(self.location, self.settings.path or "path", self.json, self.settings.encoding)
