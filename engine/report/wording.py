"""Names and figures that read the same on the page and in the terminal."""

import re

KIND_NAMES = {"ner": "type", "pos": "tag", "parse": "relation"}
_TITLES = {"viba": "ViBA", "rockner": "RockNER", "clare": "CLARE", "fgsm": "FGSM"}
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_WORD = 80  # characters


def clip(text: object, most: int = _WORD) -> str:
    whole = str(text)
    return whole if len(whole) <= most else whole[: most - 1] + "…"


def visible(text: str) -> str:
    """With escapes for the characters that would move the cursor or turn the text round."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def attack_title(attack: str, edit: str) -> str:
    return "ViBA-rep" if (attack, edit) == ("viba", "replace") else _TITLES.get(attack, attack)


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def percent(share: float | None) -> str:
    return "none" if share is None else f"{share:.1%}"
