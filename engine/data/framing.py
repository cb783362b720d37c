"""Finding where a text file's rows start and end, with no Python work for each row.

The file is always scanned in the same blocks, so its rows cannot depend on how they are later handed out.
"""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from structattack.engine.data.chunk import LineChunk
from structattack.engine.data.files import display, open_bytes
from structattack.engine.data.layouts import Layout
from structattack.engine.data.sentence import MAX_ROW_BYTES

BLOCK_BYTES = 2 << 20


def whole_lines(stream: IO[bytes], size: int) -> Iterator[tuple[bytes, bool]]:
    """Blocks of lines that end in LF and have no BOM, and whether each is the last. Overlong lines are cut."""
    rest = held = b""
    last = cutting = False
    while not last:
        block = stream.read(size)
        last = len(block) < size
        block, held = held + block, b""
        if b"\r" in block:
            if not last:  # the LF of a CRLF may be in the next block
                keep = len(block) - min(2, len(block) - len(block.rstrip(b"\r")))
                block, held = block[:keep], block[keep:]
            block = block.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if cutting:
            cutting = b"\n" not in block
            block = b"" if cutting else block[block.index(b"\n") :]
        block = rest + block
        if last and block and not block.endswith(b"\n"):
            block += b"\n"
        cut = block.rfind(b"\n") + 1
        block, rest = block[:cut], block[cut:]
        if len(rest) > MAX_ROW_BYTES + 8 and not cutting:
            # What is kept is over the limit even without a BOM, ends at a whole character, and is never blank.
            cut = next((i for i in range(MAX_ROW_BYTES + 4, MAX_ROW_BYTES + 8) if rest[i] & 0xC0 != 0x80), -1)
            rest, cutting = rest[:cut] + b"?", True
        if b"\xef" in block:  # joined files have a BOM at each seam
            block = block.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
        yield block, last


def line_chunks(path: Path, layout: Layout, start: int) -> Iterator[tuple[LineChunk, float]]:
    """The file's rows, a block at a time, each with the share of the file that lies before its end."""
    line = 1
    rest = b""  # the lines of a sentence that may go on in the next block
    overlong = False  # whether the sentence that goes on was already handed out, as one past the limit
    with open_bytes(path) as (stream, raw):
        total = max(1, path.stat().st_size)
        for block, last in whole_lines(stream, BLOCK_BYTES):
            if not block and not last:
                continue
            data = rest + block
            begins, ends, first, stop, wordy = _runs(data, layout)
            done = len(begins)  # lines of `data` that are dealt with
            skipped = overlong and len(first) > 0 and first[0] == 0
            overlong = False
            if layout.multiline and not last and len(stop) and stop[-1] == done:
                overlong = len(data) - begins[first[-1]] > MAX_ROW_BYTES + 1 or (skipped and len(first) == 1)
                wordy[-1] = overlong
                if not overlong:
                    done = int(first[-1])
            if skipped:
                wordy[0] = False
            cut = int(begins[done]) if done < len(begins) else len(data)
            rest = data[cut:]
            bounds = np.stack([begins[first], ends[stop - 1], line + first], axis=1)[wordy]
            line += done
            if len(bounds):
                lo = int(ends[stop[0] - 1]) if skipped else 0
                bounds[:, :2] -= lo
                chunk = LineChunk(start, display(path), layout, data[lo:cut], bounds)
                yield chunk, 1.0 if last else raw.tell() / total
                start += len(bounds)


def _runs(data: bytes, layout: Layout) -> tuple[NDArray[Any], ...]:
    """Each line's first and end byte; each run's first and end line, and whether it is more than comments."""
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == 10)
    begins = np.concatenate([[0], ends + 1])[:-1]
    padded = b"\n" + data  # a pattern that starts with a literal is searched for far faster than one with ^

    def lines_matching(pattern: bytes) -> NDArray[np.intp]:
        matches = re.finditer(rb"\n(?=" + pattern + rb")", padded, re.MULTILINE)
        return np.searchsorted(begins, np.fromiter(map(re.Match.start, matches), np.int64))

    filled = ends > begins
    filled[lines_matching(rb"(?:" + layout.breaks + rb")\n")] = False
    if not layout.multiline:
        first = np.flatnonzero(filled)
        return begins, ends, first, first + 1, np.ones(len(first), bool)
    edges = np.flatnonzero(np.diff(filled, prepend=False, append=False))
    first, stop = edges[::2], edges[1::2]
    if layout.comment is not None:
        filled[lines_matching(rb"(?=#)(?:" + layout.comment + rb")")] = False
    words = np.concatenate([[0], np.cumsum(filled)])
    return begins, ends, first, stop, words[stop] > words[first]
