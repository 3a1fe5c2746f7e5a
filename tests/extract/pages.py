from crawld import Response

URL = "http://shop.test/books/list.html"


def respond(body, content_type="text/html", url=URL, headers=None, **arguments):
    body = body.encode() if isinstance(body, str) else body
    typed = {"Content-Type": content_type} if content_type else {}
    return Response(url, headers=typed | (headers or {}), body=body, **arguments)
