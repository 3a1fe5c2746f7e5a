"""Line editing for a terminal in character mode. Twisted's own drops whatever is not ASCII."""

import re
from collections import deque
from collections.abc import Callable

from crawld.util.text import columns_of

MAX_LINE = 16_384
INTERRUPT = "\x03"

# One key: an escape sequence, a run of ordinary text, or a control character. A sequence that is
# broken off ends where it is, so that a stray Esc never swallows Enter or Ctrl-C.
_KEY = re.compile(
    r"\x1b(?:\[[ -?]*[@-~]|O[ -~]|[ -NP-Z\\-~]|(?:\[[ -?]*|O)?(?=[^ -~]))|[^\x00-\x1f\x7f]+|[^\x1b]"
)
_CONTROL_FOR = {
    "A": "\x10",  # up
    "B": "\x0e",  # down
    "C": "\x06",  # right
    "D": "\x02",  # left
    "H": "\x01",
    "1~": "\x01",
    "F": "\x05",
    "4~": "\x05",
}


class LineTooLong(Exception):
    """More was typed than a line may hold."""


class Interrupted(Exception):
    """Ctrl-C."""


class LineEditor:
    """Turns keys into lines. It draws only while `echo` is set: a plain socket sees no escapes."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self.echo = False
        self.columns = 80
        self.unread = ""
        self._write = write
        self._history: deque[str] = deque(maxlen=200)
        self._recalled = 0
        self._prompt = self._before = self._after = ""
        self._secret = False

    def begin(self, prompt: str, *, secret: bool = False) -> None:
        self._prompt, self._secret = prompt, secret
        self._before = self._after = ""
        self._recalled = len(self._history)
        self._write(prompt)

    def remember(self, line: str) -> None:
        if line.strip() and not (self._history and self._history[-1] == line):
            self._history.append(line)

    def take_line(self) -> str | None:
        """Uses up `unread` as far as the end of a line. Raises EOFError for Ctrl-D."""
        while key := _KEY.match(self.unread):
            self.unread = self.unread[key.end() :]
            line = self._before + self._after
            if key[0] in ("\r", "\n", INTERRUPT):
                self._show(line, "")
                if key[0] == INTERRUPT:
                    raise Interrupted
                if self.echo:
                    self._write("\n")
                return line
            if key[0] == "\x04" and not line:
                raise EOFError
            before, after = self._edited(key[0])
            if len(before) + len(after) > MAX_LINE:
                raise LineTooLong
            self._show(before, after)
        return None

    def _edited(self, key: str) -> tuple[str, str]:
        """The text on each side of the cursor after this key."""
        before, after = self._before, self._after
        if key.startswith("\x1b"):
            key = "\x04" if key == "\x1b[3~" else _CONTROL_FOR.get(key[2:], "\x00")
        match key:
            case "\x7f" | "\b":
                return before[:-1], after
            case "\x04":
                return before, after[1:]
            case "\x02":
                return before[:-1], before[-1:] + after
            case "\x06":
                return before + after[:1], after[1:]
            case "\x01":
                return "", before + after
            case "\x05":
                return before + after, ""
            case "\x15":
                return "", after
            case "\x0b":
                return before, ""
            case "\x17":
                return before[: before.rstrip().rfind(" ") + 1], after
            case "\x10" | "\x0e":
                return self._recall(-1 if key == "\x10" else 1), ""
            case "\t":
                return before + "    ", after
        return (before, after) if key < " " else (before + key, after)

    def _recall(self, step: int) -> str:
        self._recalled = min(max(self._recalled + step, 0), len(self._history))
        return [*self._history, ""][self._recalled]

    def _show(self, before: str, after: str) -> None:
        old_before, old_after = self._before, self._after
        self._before, self._after = before, after
        if not self.echo or self._secret or (before, after) == (old_before, old_after):
            return
        end_row, end_column = self._place(before + after)
        # A terminal that has just filled a row leaves its cursor on that row.
        wrap = "" if end_column else "\n"
        if not after and not old_after and before.startswith(old_before):
            self._write(before[len(old_before) :] + wrap)
            return
        row, column = self._place(before)
        to_start = _move(self._place(old_before)[0], "A") + "\r"
        to_cursor = _move(end_row - row, "A") + "\r" + _move(column, "C")
        self._write(f"{to_start}{self._prompt}{before}{after}{wrap}\x1b[J{to_cursor}")

    def _place(self, text: str) -> tuple[int, int]:
        return divmod(columns_of(self._prompt + text), self.columns)


def _move(cells: int, direction: str) -> str:
    return f"\x1b[{cells}{direction}" if cells else ""
