"""Compares the coverage of two builds, and follows each line through the edits between them."""

from difflib import SequenceMatcher

from kraken_server.coverage.report import CoverageReport
from kraken_server.coverage.sources import squeezed, without_comments
from kraken_server.models import CoverageComparison, FileComparison


def follow_lines(old: list[str], new: list[str]) -> dict[int, int]:
    """Maps each new line to the old one that it was. Comments and spaces make no difference."""
    before, after = (list(map(squeezed, without_comments(each))) for each in (old, new))
    matches = SequenceMatcher(None, before, after).get_matching_blocks()
    return {now + i + 1: then + i + 1 for then, now, count in matches for i in range(count)}


def compare(before: CoverageReport, after: CoverageReport) -> CoverageComparison:
    """Returns the lines that only one of two reports has reached. It blocks."""
    files, unread, gone = [], [], []
    for source in sorted(after.sources, key=lambda each: each.name):
        file, earlier = source.name, before.source_of(source.name)
        was, now = before.file_lines(file), after.file_lines(file)
        if not earlier or (source.version and source.version == earlier.version):
            numbers = {line: line for line in (*was, *now)}
        elif (old := before.read(file)) is None or (new := after.read(file)) is None:
            unread.append(file)
            continue
        else:
            numbers = follow_lines(old, new)
        reached = {line for line, number in numbers.items() if was.get(number)}
        gained = [line for line, inputs in now.items() if inputs and line not in reached]
        lost = [line for line, inputs in now.items() if not inputs and line in reached]
        if gained or lost:
            files.append(FileComparison(file=file, gained=gained, lost=lost))
    for source in before.sources:
        if not after.source_of(source.name) and any(before.file_lines(source.name).values()):
            gone.append(source.name)
    notes = [
        f"{words}: {', '.join(sorted(names))}."
        for words, names in (
            ("These files are not compared, because their source cannot be read", unread),
            ("These files were reached before, and are no longer in the build", gone),
        )
        if names
    ]
    files.sort(key=lambda each: (-len(each.lost), -len(each.gained)))
    return CoverageComparison(before=before.total(), after=after.total(), files=files, notes=notes)
