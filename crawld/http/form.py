"""Requests that send a form."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Self
from urllib.parse import quote_plus, urlencode

from crawld.http.encoding import encode
from crawld.http.request import Callback, Request
from crawld.http.response import Response
from crawld.selector import DocumentError


class FormRequest(Request):
    """A request that sends `formdata`: as a POST body, or with `method="GET"` as the query."""

    __slots__ = ()

    def __init__(
        self,
        url: str,
        callback: Callback = None,
        *,
        formdata: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None,
        **arguments: Any,
    ) -> None:
        if formdata is not None:
            arguments.setdefault("method", "POST")
        super().__init__(url, callback, **arguments)
        if formdata is None:
            return
        pairs = list(formdata.items() if isinstance(formdata, Mapping) else formdata)

        def quoted(part: Any, *_: Any) -> str:
            return quote_plus(part if isinstance(part, bytes) else encode(part, self.encoding))

        form = urlencode(pairs, doseq=True, quote_via=quoted)
        if self.method == "GET":
            self.url = f"{re.split('[?#]', self.url)[0]}?{form}"
        else:
            self.headers.setdefault("Content-Type", "application/x-www-form-urlencoded")
            self.body = form.encode()

    @classmethod
    def from_response(
        cls,
        response: Response,
        formname: str | None = None,
        formid: str | None = None,
        formnumber: int = 0,
        formdata: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None,
        clickdata: Mapping[str, Any] | None = None,
        dont_click: bool = False,
        formxpath: str | None = None,
        formcss: str | None = None,
        **arguments: Any,
    ) -> Self:
        """The request that a browser sends for a form of the page, with `formdata` filled in.

        A value of None leaves a field out. Raises ValueError if there is no such form or button.
        """
        from crawld.selector.form import Form  # slow to import, and few jobs send forms

        wanted = formname or formid or formcss or formxpath
        if formname or formid:
            found = response.xpath(f"//form[@{'name' if formname else 'id'} = $it]", it=wanted)
        elif formxpath and not formcss:
            found = response.xpath(formxpath)
        else:
            found = response.css(formcss) if formcss else response.css("form")[formnumber:]
        if not found:
            which = f"matches {wanted!r}" if wanted else f"has the number {formnumber}"
            raise DocumentError(f"no form {which} on {response.url}")
        form = Form(response, found[0])
        if dont_click:
            form.button = None
        elif clickdata:
            form.press(clickdata)
        return cls(**form.request_arguments(formdata or {}, **arguments))
