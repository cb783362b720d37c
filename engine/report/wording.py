"""Names and figures that read the same on the page and in the terminal."""

_TITLES = {"viba": "ViBA", "rockner": "RockNER", "clare": "CLARE", "fgsm": "FGSM"}


def attack_title(attack: str, edit: str) -> str:
    return "ViBA-rep" if (attack, edit) == ("viba", "replace") else _TITLES.get(attack, attack)


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def percent(share: float | None) -> str:
    return "none" if share is None else f"{share:.1%}"
