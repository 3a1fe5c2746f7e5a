import email
import email.policy

import pytest

from crawld import FormRequest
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


def submit_form(page, css, fields=None, **arguments):
    return FormRequest.from_response(page, formcss=css, formdata=fields, **arguments)


def test_a_form_is_sent_as_a_browser_sends_it():
    request = submit_form(respond(FORM), "#f", {"user": "李 & co", "empty": None}, priority=3)
    assert (request.method, request.url, request.priority) == ("POST", "http://shop.test/go", 3)
    assert request.body == (
        b"token=a%26b&on=on&r=2&file=&one=A&many=1&many=3&text=x%0D%0Ay&go=Go&outside=1"
        b"&user=%E6%9D%8E+%26+co"
    )


def test_selecting_a_button_presses_it():
    request = submit_form(respond(FORM), "button")
    assert request.url == "http://shop.test/other"
    assert request.body.endswith(b"&other=1&outside=1")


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


def test_an_image_button_sends_where_it_was_clicked():
    page = respond("<form method=post><input type=image name=go src=go.gif></form>")
    assert submit_form(page, "form").body == b"go.x=0&go.y=0"


def test_a_multipart_form_is_sent_in_parts_and_has_one_fingerprint():
    page = respond(
        "<meta charset=gbk><form method=post enctype=Multipart/Form-Data>"
        "<input name='a&quot;b' value=1><input type=file name=photo><input name=q></form>"
    )
    fields = {"q": "中\r\n--x", "tag": [1, 2]}
    request = submit_form(page, "form", fields, headers={"X-A": "1"})
    head = b"Content-Type: %b\r\n\r\n" % request.headers["Content-Type"]
    message = email.message_from_bytes(head + request.body, policy=email.policy.HTTP)
    assert not message.defects
    assert [
        (part.get_param("name", header="Content-Disposition"), part.get_payload(decode=True))
        for part in message.iter_parts()
    ] == [("a%22b", b"1"), ("photo", b""), ("q", b"\xd6\xd0\r\n--x"), ("tag", b"1"), ("tag", b"2")]
    assert [part.get_filename() for part in message.iter_parts()][:2] == [None, ""]
    assert request.headers["X-A"] == b"1"
    assert request.fingerprint == submit_form(page, "form", fields).fingerprint


@pytest.mark.parametrize(
    ("arguments", "path"),
    [
        ({}, "/one?q="),
        ({"formnumber": 1}, "/two?do=a"),
        ({"formname": "n'"}, "/two?do=a"),
        ({"formid": "i", "dont_click": True, "formdata": [("q", 1), ("q", 2)]}, "/two?q=1&q=2"),
        ({"formxpath": "//button", "clickdata": {"value": "b"}}, "/two?do=b"),
        ({"formcss": "#i", "clickdata": {"nr": 1}, "url": "http://shop.test/x"}, "/x?do=b"),
    ],
)
def test_from_response_takes_scrapys_arguments(arguments, path):
    page = respond(
        """<form action=/one><input name=q></form><form action=/two id=i name="n'">
        <button name=do value=a></button><button name=do value=b></button></form>"""
    )
    request = FormRequest.from_response(page, callback="after", **arguments)
    assert (request.url, request.callback) == (f"http://shop.test{path}", "after")


@pytest.mark.parametrize("arguments", [{"formnumber": 1}, {"formid": "x"}, {"clickdata": {"a": 1}}])
def test_from_response_guesses_no_form_or_button(arguments):
    with pytest.raises(ValueError, match=r"no form|0 buttons"):
        FormRequest.from_response(respond(FORM), **arguments)


@pytest.mark.parametrize(
    ("fields", "body"),
    [
        ({"q": "x"}, b"search=S&q=x"),
        ({"next": "N"}, b"next=N"),
        ({"__EVENTTARGET": "pager"}, b"__EVENTTARGET=pager"),
        ({"search": [], "q": "x"}, b"q=x"),
    ],
)
def test_the_first_button_is_pressed_only_if_nothing_else_sends_the_form(fields, body):
    buttons = "<input type=submit name=search value=S><input type=submit name=next value=N>"
    assert submit_form(respond(f"<form method=post>{buttons}</form>"), "form", fields).body == body


@pytest.mark.parametrize(
    ("markup", "body"),
    [
        ("FORM<select name=c><option disabled selected>Pick<option>Red</select>", ""),
        ("FORM<select name=c><optgroup disabled><option>A</optgroup><option>B</select>", "c=B"),
        ("FORM<select name=c size=4><option>A</select>", ""),
        ("FORM<select name=c><option> New&nbsp;York\n city</select>", "c=New%C2%A0York+city"),
        ("<section>FORM<input name=a></section><input name=b></form><input name=c>", "a=&b="),
        ("<table>FORM<tr><td><input name=a></tr></form><form><tr><td><input name=b>", "a="),
        ("<div>FORM</div><!-- </form> --><script>'</form>'</script><input name=a>", "a="),
        (
            "FORM<textarea name=t><input name=a></form></textarea>",
            "t=%3Cinput+name%3Da%3E%3C%2Fform%3E",
        ),
        ("FORM<p><noscript><div><input name=nojs></div></noscript><input name=a>", "a="),
        ("<noscript>FORM<input name=a></form></noscript>", "a="),
        ("<meta charset=sjis>FORM<input type=hidden name=_charset_>", "_charset_=Shift_JIS"),
        ("<input form=f name=a value=1>FORM<input name=a value=2>", "a=1&a=2"),
        ("FORM<fieldset disabled><legend><input name=a></legend><input name=b>", "a="),
        ("FORM<input type=radio name=r value=1 checked><input type=radio name=r checked>", "r=on"),
        ("FORM<input type=submit name=go><input name=a value='~*'>", "go=Submit&a=%7E*"),
        ("FORM<input type=number name=n value=1,5><input type=range name=r>", "n=&r=50"),
    ],
)
def test_which_controls_are_sent_and_with_what(markup, body):
    page = respond(markup.replace("FORM", "<form id=f method=post>"))
    assert submit_form(page, "#f").body.decode() == body


def test_a_form_is_found_from_a_control_that_the_parser_put_outside_it():
    page = respond("<table><form action=/in><tr><td><input type=password name=p></tr></form>")
    for css in ("input", "tr"):
        assert submit_form(page, css).url == "http://shop.test/in?p="


def test_an_image_button_that_is_given_is_the_only_one_pressed():
    page = respond("<form method=post><input type=image name=find><input type=image name=on>")
    assert submit_form(page, "form", {"on.x": 3, "on.y": 4}).body == b"on.x=3&on.y=4"


def test_xhtml_that_is_served_as_xml_has_forms_too():
    page = respond(
        '<html xmlns="http://www.w3.org/1999/xhtml"><body><form method="post">'
        '<textarea name="t"/><input name="a" value="中"/></form></body></html>',
        "application/xml",
    )
    assert submit_form(page, "input").body == b"t=&a=%E4%B8%AD"
