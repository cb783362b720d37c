"""Why a run may not be released."""

from typing import Any

from structattack.engine.report.summary import TOLERATED, too_many_unusable


def unevaluated(summary: dict[str, Any]) -> str | None:
    """Why the run says nothing of the model, as the end of a sentence about the run."""
    if summary["asr"] is None:
        return "could attack no sentence"
    if too_many_unusable(summary):
        return f"could not use over {TOLERATED:.0%} of its rows"
    if not summary["statuses"]["success"] + summary["statuses"]["resisted"]:
        return "ran out of budget on every sentence that it attacked"
    return None


def unfit(summary: dict[str, Any]) -> str | None:
    """Why the run passes no gate, likewise. The first rows of an input are no sample of it."""
    if not summary["complete"]:
        return f"stopped after {summary['rows']:,} rows, before the end of its input"
    return unevaluated(summary)


def rate_failure(summary: dict[str, Any], most: float) -> str | None:
    """None if the success rate is known to be at most `most`."""
    if why := unfit(summary):
        return f"The run {why}."
    if summary["asr_upper"] <= most:
        return None
    cut_short = ", with the sentences that ran out of budget as successes," if summary["asr"] <= most else ""
    return f"The success rate{cut_short} is {summary['asr_upper']:.2%}, above {most:.2%}."
