"""What a reader is asked to read, and the caller's options."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from visctx.annotations.boxes import Layout
from visctx.formats import yolo
from visctx.formats.class_lists import YAML_SUFFIXES
from visctx.formats.files import plain_suffix, walk


@dataclass(frozen=True, kw_only=True)
class ReadRequest:
    """The arguments of `read_truth` or `read_detections`. Every reader receives one."""

    SAMPLE = 200  # how many files of a folder are opened to recognise its format

    path: Path
    scored: bool = False  # whether the boxes are meant to be detections
    layout: Layout | None = None
    names: str | Path | None = None
    score_column: int | None = None
    classes: Sequence[str] = ()
    keypoints: int = 0
    whole_images: bool = False  # whether an annotation without a box labels its whole image

    @property
    def is_data_yaml(self) -> bool:
        return self.path.suffix.lower() in YAML_SUFFIXES and self.path.is_file()

    @property
    def names_file(self) -> Path | None:
        """The file that names numbered classes, if the caller gave one."""
        return Path(self.names) if self.names else self.path if self.is_data_yaml else None

    @property
    def layout_option(self) -> str:
        """The command-line option that sets `layout`, for messages."""
        return "--detection-layout" if self.scored else "--truth-layout"

    @cached_property
    def contents(self) -> tuple[Path, list[Path]]:
        """The data set's root folder and the files below it. For a lone file, none are listed."""
        if self.is_data_yaml:
            return yolo.dataset_files(self.path)
        return (self.path.parent, []) if self.path.is_file() else (self.path, walk(self.path))

    def files_with(self, suffix: str) -> list[Path]:
        return [file for file in self.contents[1] if plain_suffix(file) == suffix]
