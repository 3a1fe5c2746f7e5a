"""Works out what a run is waiting for at one moment. `worker.speed` asks again and again."""

from collections import Counter
from itertools import islice

from crawld.engine.component import Crawler
from crawld.hosts.state import Host, Limits
from crawld.masking import mask_known
from crawld.worker.protocol import Limiter

_HOSTS_SAMPLED = 32
# The ends of the names under which the middlewares set a host's least delay.
_ROBOTS, _AUTOTHROTTLE = " (Crawl-delay)", " (autothrottle)"


def limiter_now(crawler: Crawler, latency: float, awaiting: str | None) -> Limiter | None:
    """`awaiting` names the plug-in that has lately kept the most pages waiting, if any has."""
    internals, now = crawler.internals, crawler.reactor.seconds()
    limits, in_flight, transfers = internals.limits, internals.in_flight, internals.transfers
    is_full, queued = in_flight >= limits.concurrency, len(crawler.engine.scheduler)
    if internals.budget.waiting and not awaiting:
        return Limiter("memory", None, "its memory budget: pages wait until others are stored")
    hosts = list(islice(internals.busy_hosts(), _HOSTS_SAMPLED))
    closed = [found for host in hosts if (found := _of_host(host, limits, latency, now))]
    # While the concurrency is used up, one open host shows that the closed ones are not the cause.
    if queued and closed and (not is_full or len(closed) == len(hosts)):
        code = Counter(one.code for one in closed).most_common(1)[0][0]
        return next(one for one in closed if one.code == code)
    if in_flight > transfers and in_flight >= 2 * transfers:  # most pages are not on the network
        if awaiting:
            return Limiter("plugin", awaiting, f"{awaiting}: pages wait for what it awaits")
        if shared := next(filter(None, (_taking_turns(host, limits) for host in hosts)), None):
            return shared
    if in_flight and crawler.stats.get_value("render/page_count"):
        return Limiter("browser", None, "the browser: it loads and runs each page's scripts")
    if transfers and is_full:
        return _site(hosts, f"each of its {limits.concurrency} requests at once (concurrency)")
    if transfers:
        return _site(hosts, "the pages that hold its next links")
    return None if in_flight else _with_nothing_in_flight(crawler)


def _of_host(host: Host, limits: Limits, latency: float, now: float) -> Limiter | None:
    """Why the host takes no request just now."""
    if now < host.rest_until:
        return Limiter("rest", host.name, f"a rest of {host.name}: {mask_known(host.rest_reason)}")
    is_delayed = now < host.opens_at
    # A shorter delay would not help if the answers come more slowly than it lets requests out.
    if is_delayed and host.delay * host.per_host >= latency * 0.99:
        return _of_delay(host, limits)
    if not is_delayed and host.transfers < host.per_host:
        return None
    if held := host.overrules(limits, "per_host"):
        job = held[1][0]
        return Limiter("job", job, f"another job: {job} holds {host.name} to per_host = {held[0]}")
    if host.throttle_delay and host.delay == host.throttle_delay:
        return _of_delay(host, limits)
    requests = (
        f"each of its {host.per_host} requests at once" if host.per_host > 1 else "each request"
    )
    return _taking_turns(host, limits) or _site([host], f"{requests} (per_host = {host.per_host})")


def _of_delay(host: Host, limits: Limits) -> Limiter:
    delay = f"{host.delay:.3g} s" if host.delay < 100 else f"{host.delay:,.0f} s"
    if not (held := host.overrules(limits, "delay")):
        own = Limiter("delay", host.name, f"its delay: {delay} between requests to {host.name}")
        return _taking_turns(host, limits) or own
    cause = held[1][0]
    if cause.endswith(_ROBOTS):
        message = f"robots.txt: {cause.removesuffix(_ROBOTS)} asks for {delay} between requests"
        return Limiter("robots", host.name, message)
    if cause.endswith(_AUTOTHROTTLE):
        message = f"the site: autothrottle keeps {delay} between requests to {host.name}"
        return Limiter("autothrottle", host.name, message)
    return Limiter("job", cause, f"another job: {cause} holds {host.name} to a delay of {delay}")


def _taking_turns(host: Host, limits: Limits) -> Limiter | None:
    others = (claim.limits for claim in host.claims)
    if job := min((one.job for one in others if one is not limits and not one.paused), default=""):
        return Limiter("job", job, f"another job: it takes turns with {job} on {host.name}")
    return None


def _site(hosts: list[Host], what: str) -> Limiter:
    name = hosts[0].name if len(hosts) == 1 else None
    return Limiter("site", name, f"the site: it waits for {name or 'its hosts'} to answer {what}")


def _with_nothing_in_flight(crawler: Crawler) -> Limiter | None:
    internals = crawler.internals
    if internals.waits_for_retry and not any(internals.busy_hosts()):
        return Limiter("retries", None, "retries: all that is queued waits to be tried again")
    if internals.is_committing:
        return Limiter("store", None, "its store: it waits for pages to be written")
    if not internals.start_requests_done and not crawler.settings.fleet:
        return Limiter("start", None, "its start requests: it waits for the next of them")
    return None
