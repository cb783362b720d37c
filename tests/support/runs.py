"""Run folders made from given rows, for the code that only reads them."""

from collections import Counter

import orjson

from structattack.engine.report.summary import summarise
from structattack.engine.runtime.folder import open_folder


def write_run(path, rows, data=None):
    """`data` is the input's fingerprint. The summary counts the rows, and nothing in them."""
    lines = b"".join(orjson.dumps({"index": i, **row}) + b"\n" for i, row in enumerate(rows))
    options = {"attack": "viba", "search": {}, "victim": {"victim": "tiny"}, "read": {}}
    models = {"victim": None, "location": None, "beside": {}, "locations_beside": {}}
    progress = {"complete": True, "estimate": None, "seconds": {"startup": 0, "attack": 1}, "workers": []}
    with open_folder(path) as folder:
        folder.begin({"options": options, "data": data or {}, "directory": "", "versions": {}, **models})
        folder.commit(0, [lines], summarise(Counter(rows=len(rows), bytes=len(lines)), False, set()) | progress)
    return path
