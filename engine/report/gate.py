"""Why a run may not be released."""

from collections import Counter
from itertools import chain, islice
from pathlib import Path
from typing import Any

import orjson

from structattack.engine.data.files import user_path
from structattack.engine.errors import UserError, describe
from structattack.engine.report.rows import ATTACKED, UNTESTED
from structattack.engine.report.summary import TOLERATED, summarise, too_many_unusable
from structattack.engine.runtime.folder import SUMMARY, pick_results, read_run
from structattack.engine.runtime.tally import tally

_GATED = ("rows", "statuses", "asr", "asr_upper", "examples", "clean")  # what gates read in a summary
_ROWS_PER_TALLY = 4096


def unevaluated(summary: dict[str, Any]) -> str | None:
    """Why the run says nothing of the model, as the end of a sentence about the run."""
    if summary["asr"] is None:
        return "could attack no sentence"
    if too_many_unusable(summary):
        return f"could not use over {TOLERATED:.0%} of its rows"
    if not summary["statuses"]["success"] + summary["statuses"]["resisted"]:
        return "ran out of budget on every sentence that it attacked"
    return None


def why_not_gateable(summary: dict[str, Any]) -> str | None:
    """Why the run passes no gate, likewise. The first rows of an input are no sample of it."""
    if not summary["complete"]:
        return f"stopped after {summary['rows']:,} rows, before the end of its input"
    return unevaluated(summary)


def rate_failure(summary: dict[str, Any], most: float) -> str | None:
    """None if the success rate is known to be at most `most`. A row that was not tested to the end might break."""
    if why := why_not_gateable(summary):
        return f"The run {why}."
    statuses = summary["statuses"]
    untested = sum(statuses[status] for status in UNTESTED)
    rows = sum(statuses[status] for status in ATTACKED) + untested
    if (rate := (rows - statuses["resisted"]) / rows) <= most:
        return None
    unknown = {"sentences that ran out of budget": statuses["budget"], "rows that could not be tested": untested}
    counted = " and ".join(f"the {count:,} {name}" for name, count in unknown.items() if count)
    return f"The success rate{counted and f', with {counted} as successes,'} is {rate:.2%}, above {most:.2%}."


def require_true_summary(run: str | Path) -> None:
    """Count a stored run's rows again, and refuse a summary that says anything else than they do."""
    summary, path = read_run(run)[1], user_path(run) / SUMMARY
    counts = Counter(bytes=summary["bytes"])

    def numbered() -> Any:
        for row in pick_results(run, summary, [True]):
            if row["index"] != counts["rows"]:
                raise UserError(f"{run} holds row {row['index']} where row {counts['rows']:,} belongs.")
            counts["rows"] += 1
            yield row

    rows = numbered()
    try:
        for first in rows:
            counts.update(tally(chain([first], islice(rows, _ROWS_PER_TALLY))))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{run} holds a damaged result near row {counts['rows']:,}: {describe(error)}.") from None
    types = {name for worker in summary["workers"] for name in worker.get("types", ())}
    true = orjson.loads(orjson.dumps(summarise(counts, False, types)))
    wrong = [key for key in _GATED if summary[key] != true[key]]
    wrong += [f"count {key}" for key in counts | Counter(summary["counts"]) if _miscounted(key, counts, summary)]
    if summary["complete"] and summary["estimate"]:
        wrong.append("complete")
    if wrong:
        raise UserError(f"{path} disagrees with the run's rows in {', '.join(wrong[:5])}.")


def _miscounted(key: str, counts: Counter[str], summary: dict[str, Any]) -> bool:
    """The tokens that were run are counted by the workers, and are not in the rows."""
    return not key.startswith("tokens:") and counts[key] != summary["counts"].get(key, 0)
