import pytest

from crawld.daemon.console.editor import MAX_LINE, Interrupted, LineEditor, LineTooLong

LEFT, UP, DOWN, DELETE = "\x1b[D", "\x1b[A", "\x1bOB", "\x1b[3~"


def typing(keys, *, history=(), echo=True, secret=False):
    """The line and the drawing that come of keys which arrive one character at a time."""
    drawn = []
    editor = LineEditor(drawn.append)
    editor.echo = echo
    for line in history:
        editor.remember(line)
    editor.begin("> ", secret=secret)
    for key in keys:
        editor.unread += key
        line = editor.take_line()
    return line, "".join(drawn)


@pytest.mark.parametrize(
    ("keys", "line"),
    [
        ("a新闻b", "a新闻b"),
        ("新闻\x7f", "新"),
        (f"ac{LEFT}b", "abc"),
        (f"abc{LEFT}{LEFT}{DELETE}", "ac"),
        ("bc\x01a\x05d", "abcd"),
        ("one two\x17", "one "),
        ("a\x1b", "a"),
        ("a\x1b[", "a"),
        ("a\x1bO", "a"),
        ("a\x1b新", "a新"),
        (f"ac\x1b{LEFT}b", "abc"),
        ("a\x1b[?1;2cb", "ab"),
        (f"a\x1b[{'1' * 40}mb", "ab"),
        ("junk\x15ok", "ok"),
        ("\x1b[15~a\x1b[1;5C", "a"),
        (UP, "second"),
        (UP * 5, "first"),
        (UP + UP + DOWN + "!", "second!"),
    ],
)
def test_keys_edit_the_line(keys, line):
    assert typing(keys + "\r", history=["first", "second"])[0] == line


def test_the_cursor_counts_a_chinese_character_as_two_cells():
    assert typing(f"新闻{LEFT}")[1].endswith("\r\x1b[4C")


def test_nothing_is_drawn_for_a_password_or_a_plain_socket():
    assert typing("secret\r", secret=True) == ("secret", "> \n")
    assert typing("ab\x7f\n", echo=False) == ("a", "> ")


@pytest.mark.parametrize(
    ("keys", "error"),
    [("abc\x03", Interrupted), ("\x04", EOFError), (["x" * (MAX_LINE + 1)], LineTooLong)],
)
def test_a_line_can_be_given_up(keys, error):
    with pytest.raises(error):
        typing(keys)
