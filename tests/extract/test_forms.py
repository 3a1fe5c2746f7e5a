import pytest

from crawld.extract.forms import submit_form
from tests.extract.pages import URL, respond

FORM = """<form id=f action="../go#x" method=Post>
<input type=hidden name=token value="a&amp;b"><input name=user value=old><input name=empty>
<input type=checkbox name=on checked><input type=checkbox name=off><input name=no disabled>
<input type=radio name=r value=1><input type=radio name=r value=2 checked>
<fieldset disabled><input name=fenced></fieldset><input type=file name=file>
<select name=one><option>A<option>B</select>
<select name=many multiple><option selected value=1><option value=2>
<option selected value=3></select>
<textarea name=text>x\ny</textarea><input type=submit name=go value=Go>
<button name=other value=1 formaction=/other>Other</button></form>
<input form=f name=outside value=1>"""


def test_a_form_is_sent_as_a_browser_sends_it():
    request = submit_form(respond(FORM), "#f", {"user": "李 & co", "empty": None}, priority=3)
    assert (request.method, request.url, request.priority) == ("POST", "http://shop.test/go", 3)
    assert request.body == (
        b"token=a%26b&on=on&r=2&one=A&many=1&many=3&text=x%0D%0Ay&outside=1&go=Go"
        b"&user=%E6%9D%8E+%26+co"
    )


def test_selecting_a_button_presses_it():
    request = submit_form(respond(FORM), "button")
    assert request.url == "http://shop.test/other"
    assert request.body.endswith(b"&outside=1&other=1")


def test_a_get_form_replaces_the_query_in_the_encoding_of_the_page():
    page = respond("<meta charset=gbk><form><input name=q>", url=f"{URL}?old=1")
    assert submit_form(page, "form", {"q": "中"}).url == f"{URL}?q=%D6%D0"
    page = respond("<meta charset=gbk><form accept-charset=utf-8><input name=q>")
    assert submit_form(page, "form", {"q": "中"}).url == f"{URL}?q=%E4%B8%AD"


def test_a_form_that_is_misplaced_in_a_table_keeps_its_inputs():
    page = respond("<table><form method=post><tr><td><input name=a value=1></tr></form></table>")
    assert submit_form(page, "form").body == b"a=1"


@pytest.mark.parametrize(
    ("markup", "cause"),
    [
        ("<p>", "no form matches"),
        ("<p id=f>", "not a form"),
        ("<form id=f action=javascript:x>", "not to a web page"),
    ],
)
def test_what_cannot_be_sent_is_named(markup, cause):
    with pytest.raises(ValueError, match=cause):
        submit_form(respond(markup), "#f")
