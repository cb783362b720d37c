"""What the tests of Ray share, beside their fixtures."""

from structattack.engine import Observer
from tests.support.sentences import make_rows

ROWS = make_rows(2000)
MOODY, SLOW = "tests.support.taggers:moody", "tests.support.taggers:slow"  # They give the same answers.
STATUS = b"__autoscaling_status"  # Version 1 of the autoscaler stores its status under this key.


class Midway(Observer):
    """Keeps the notes, and does something once, when a third of the rows are done."""

    def __init__(self, action=None):
        self.action, self.notes = action, []

    def note(self, text):
        self.notes.append(text)

    def advance(self, rows, expected, examples):
        if rows > len(ROWS) / 3 and self.action:
            action, self.action = self.action, None
            action()
