"""`python -m crawld.practice`: serves the site that the example jobs crawl."""

import click
from twisted.internet.error import CannotListenError

from crawld.practice import listen
from crawld.util.clock import steady_reactor


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8023, show_default=True)
def main(port: int) -> None:
    """Serve the practice site on 127.0.0.1, until Ctrl-C."""
    reactor = steady_reactor()
    try:
        listening = listen(reactor, port)
    except CannotListenError as error:
        raise click.ClickException(f"cannot listen on port {port}: {error.socketError}") from None
    click.echo(f"The practice site is at http://127.0.0.1:{listening.getHost().port}/")
    reactor.run()


if __name__ == "__main__":
    main()
