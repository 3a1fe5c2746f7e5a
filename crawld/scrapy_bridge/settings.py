"""Settles a job's keys with a project's settings, and names the settings that cannot be honoured.

What the job file or [defaults] sets wins. For the rest, the project and Scrapy's defaults decide.
"""

import inspect
from pathlib import Path
from typing import Any

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from scrapy.downloadermiddlewares.stats import DownloaderStats
from scrapy.extensions.feedexport import FeedExporter
from scrapy.extensions.throttle import AutoThrottle
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, Settings, default_settings
from scrapy.utils.conf import build_component_list
from scrapy.utils.misc import load_object
from scrapy.utils.python import without_none_values

from crawld.config import Job, Secret
from crawld.config.scrapy import Scrapy
from crawld.exceptions import ConfigError
from crawld.scrapy_bridge.hooks import receivers

_ABOVE_ALL = SETTINGS_PRIORITIES["cmdline"] + 1
_OF_A_SPIDER = SETTINGS_PRIORITIES["spider"]
NO_SIZE_LIMIT = 2**40
_ASYNCIO_REACTOR = "twisted.internet.asyncioreactor.AsyncioSelectorReactor"

# Keys of [http] that Scrapy's middlewares carry out, or that its components may read.
_SETTING_OF = {
    "concurrency": "CONCURRENT_REQUESTS",
    "per_host": "CONCURRENT_REQUESTS_PER_DOMAIN",
    "delay": "DOWNLOAD_DELAY",
    "autothrottle": "AUTOTHROTTLE_ENABLED",
    "robots": "ROBOTSTXT_OBEY",
    "timeout": "DOWNLOAD_TIMEOUT",
    "retries": "RETRY_TIMES",
    "max_size": "DOWNLOAD_MAXSIZE",
    "user_agent": "USER_AGENT",
    "verify": "DOWNLOAD_VERIFY_CERTIFICATES",
}
_ATTRIBUTE_OF = {
    "timeout": "download_timeout",
    "max_size": "download_maxsize",
    "user_agent": "user_agent",
}
_SETTING_OF_ATTRIBUTE = {
    "download_delay": "DOWNLOAD_DELAY",
    "max_concurrent_requests": "CONCURRENT_REQUESTS_PER_DOMAIN",
}

# Extensions whose work crawld does itself.
_TWINS = [
    f"scrapy.extensions.{name}"
    for name in (
        "corestats.CoreStats",
        "logstats.LogStats",
        "remote_control.RemoteControl",
        "spiderstate.SpiderState",
        "telnet.TelnetConsole",
        "throttle.AutoThrottle",
    )
]

OWN_DOWNLOADER = "crawld downloads with libcurl"
_REFUSED = {
    "SCHEDULER": "crawld keeps the queue",
    "ITEM_PROCESSOR": "crawld calls the pipelines",
    "TWISTED_REACTOR_ENABLED": "crawld runs Twisted's asyncio reactor",
    "ASYNCIO_EVENT_LOOP": "crawld runs asyncio's own event loop",
    "DOWNLOAD_SLOTS": "a job has one delay and one per_host for all of its hosts",
    **dict.fromkeys(
        (
            "DOWNLOADER",
            "DOWNLOADER_CLIENTCONTEXTFACTORY",
            "DOWNLOADER_CLIENT_TLS_CIPHERS",
            "DOWNLOADER_CLIENT_TLS_METHOD",
            "DOWNLOAD_BIND_ADDRESS",
            "DOWNLOAD_TLS_MAX_VERSION",
            "DOWNLOAD_TLS_MIN_VERSION",
        ),
        OWN_DOWNLOADER,
    ),
}
_NOTED = {
    "JOBDIR": 'crawld keeps the queue itself; revisit = "never" skips what earlier runs fetched',
    "DOWNLOAD_FAIL_ON_DATALOSS": "a body that is cut short always fails",
    "DOWNLOAD_DELAY_JITTER": "the delay is not varied",
    "DOWNLOAD_WARNSIZE": "only DOWNLOAD_MAXSIZE is heeded",
    "DUPEFILTER_DEBUG": "repeats are counted, not logged",
    "ROBOTSTXT_PARSER": "crawld reads robots.txt",
    "SCRAPER_SLOT_MAX_ACTIVE_SIZE": "crawld bounds the pages in hand",
    "SCHEDULER_PRIORITY_QUEUE": "hosts take turns",
    **dict.fromkeys(
        (f"SCHEDULER_{x}_QUEUE" for x in ("MEMORY", "DISK", "START_MEMORY", "START_DISK")),
        "requests of one priority go first in, first out",
    ),
    **dict.fromkeys(
        (f"LOG_{x}" for x in ("FILE", "STDOUT", "FORMAT", "DATEFORMAT", "FORMATTER")),
        "the log is the run's crawl.log",
    ),
    **dict.fromkeys(
        (f"LOG_{x}" for x in ("ENABLED", "ENCODING", "FILE_APPEND", "SHORT_NAMES")),
        "the log is the run's crawl.log",
    ),
    **dict.fromkeys(
        ("AUTOTHROTTLE_DEBUG", "LOGSTATS_INTERVAL", "SCHEDULER_DEBUG"),
        "`crawld est` shows the progress, the delays and the queue",
    ),
    **dict.fromkeys(
        (f"TELNETCONSOLE_{x}" for x in ("HOST", "PORT", "USERNAME", "PASSWORD")),
        "the console is the daemon's",
    ),
    **dict.fromkeys(
        ("DNS_RESOLVER", "TWISTED_DNS_RESOLVER", "DNS_TIMEOUT", "DNSCACHE_ENABLED"), OWN_DOWNLOADER
    ),
}
_UNSENT_SIGNALS = {
    "headers_received": OWN_DOWNLOADER,
    "bytes_received": OWN_DOWNLOADER,
    "robots_parsed": "crawld reads robots.txt",
}
_OF_AUTOTHROTTLE = [f"AUTOTHROTTLE_{x}" for x in ("START_DELAY", "MAX_DELAY", "TARGET_CONCURRENCY")]


def override(settings: Settings, job: Job, table: Scrapy) -> None:
    """Applies what the job sets, before the spider's class has its say."""
    for name, value in table.settings.items():
        settings.set(name, value.reveal() if isinstance(value, Secret) else value, "cmdline")
    http, given = job.http, job.http.model_fields_set
    ours = {name: getattr(http, key) for key, name in _SETTING_OF.items() if key in given}
    if "retries" in given:
        ours["RETRY_ENABLED"] = True
    if "user_agent" in given:
        ours["ROBOTSTXT_USER_AGENT"] = None
    if "cookies" in given:
        ours["COOKIES_ENABLED"] = http.cookies is not False
    if "per_host" in given:
        ours["CONCURRENT_REQUESTS_PER_IP"] = 0
    if http.ca_file and "verify" not in given:
        ours["DOWNLOAD_VERIFY_CERTIFICATES"] = True
    if job.scope.max_depth is not None:
        ours["DEPTH_LIMIT"] = job.scope.max_depth or -1  # to Scrapy, 0 is no limit
    settings.setdict(ours, _ABOVE_ALL)


def override_attributes(spider: Spider, settings: Settings, job: Job) -> None:
    """Scrapy lets a few attributes of a spider win over any setting, but not over the job."""
    # Older versions read these in their downloader, which does not run here.
    for name, setting in _SETTING_OF_ATTRIBUTE.items():
        if hasattr(spider, name) and (settings.getpriority(setting) or 0) < _OF_A_SPIDER:
            settings.set(setting, getattr(spider, name), _OF_A_SPIDER)
    for key, name in _ATTRIBUTE_OF.items():
        if key in job.http.model_fields_set and hasattr(spider, name):
            setattr(spider, name, getattr(job.http, key))


def leave_out_twins(settings: Settings, stats_class: type) -> None:
    twins = list(_TWINS)
    if not (settings.getint("MEMUSAGE_LIMIT_MB") or settings.getint("MEMUSAGE_WARNING_MB")):
        twins.append("scrapy.extensions.memusage.MemoryUsage")
    for table in ("EXTENSIONS_BASE", "EXTENSIONS"):
        kept = {name: order for name, order in settings.getdict(table).items() if name not in twins}
        settings.set(table, kept, max(settings.getpriority(table) or 0, 0))
    settings.set("JOBDIR", None, _ABOVE_ALL)
    settings.set("TWISTED_REACTOR", _ASYNCIO_REACTOR, _ABOVE_ALL)
    if not _is_changed(settings, "STATS_CLASS"):
        settings.set("STATS_CLASS", stats_class, _ABOVE_ALL)


def job_with(settings: Settings, job: Job) -> Job:
    """The job as it runs, with the project's settings in place of crawld's defaults."""
    per_address = settings.getint("CONCURRENT_REQUESTS_PER_IP")
    per_host = per_address or settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN")
    has_robots = RobotsTxtMiddleware in _classes(settings, "DOWNLOADER_MIDDLEWARES")
    theirs = {
        "concurrency": settings.getint("CONCURRENT_REQUESTS") or 1000,  # 0 is no limit
        "per_host": max(per_host, 1),
        "delay": max(settings.getfloat("DOWNLOAD_DELAY"), 0),
        "autothrottle": settings.getbool("AUTOTHROTTLE_ENABLED"),
        "robots": has_robots and settings.getbool("ROBOTSTXT_OBEY"),
        "timeout": settings.getfloat("DOWNLOAD_TIMEOUT") or default_settings.DOWNLOAD_TIMEOUT,
        "retries": settings.getint("RETRY_TIMES") * settings.getbool("RETRY_ENABLED"),
        "max_size": settings.getint("DOWNLOAD_MAXSIZE") or NO_SIZE_LIMIT,
        # robots.txt is read for this name. What is sent is up to Scrapy's middlewares.
        "user_agent": str(settings["ROBOTSTXT_USER_AGENT"] or settings["USER_AGENT"] or "Scrapy"),
        "verify": settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES"),
    }
    unset = {key: value for key, value in theirs.items() if key not in job.http.model_fields_set}
    changes: dict[str, Any] = {"http": job.http.model_copy(update=unset)}
    if "revisit" not in job.model_fields_set:
        changes["revisit"] = "always"
    if "level" not in job.log.model_fields_set and settings.getpriority("LOG_LEVEL"):
        changes["log"] = job.log.model_copy(update={"level": _level(settings["LOG_LEVEL"])})
    return job.model_copy(update=changes)


def _level(level: str | int) -> str:
    if isinstance(level, int):
        return ("debug", "debug", "info", "warning", "error")[min(level // 10, 4)]
    return {"warn": "warning", "critical": "error"}.get(level.lower(), level.lower())


def listed(crawler: Crawler, table: str) -> list[Any]:
    """The classes that a setting such as ITEM_PIPELINES names, in their order."""
    return _classes(crawler.settings, table)


def downloader_middlewares(crawler: Crawler, job: Job) -> list[Any]:
    twins: list[type] = [RobotsTxtMiddleware, DownloaderStats]
    if job.scope.hosts:
        twins.append(OffsiteMiddleware)
    return [cls for cls in listed(crawler, "DOWNLOADER_MIDDLEWARES") if cls not in twins]


def _classes(settings: BaseSettings, table: str) -> list[Any]:
    names = build_component_list(settings.get_component_priority_dict_with_base(table))
    return [load_object(name) for name in names]


def refuse_unsupported(settings: Settings) -> None:
    found = [
        f"{name} = {settings[name]!r} cannot be honoured: {why}"
        for name, why in _REFUSED.items()
        if _is_changed(settings, name)
    ]
    handlers = settings.getwithbase("DOWNLOAD_HANDLERS")  # those of other schemes run as they are
    found += [
        f"DOWNLOAD_HANDLERS: {handlers[scheme]} for {scheme} cannot be honoured: {OWN_DOWNLOADER}"
        for scheme in ("http", "https")
        if handlers[scheme] != default_settings.DOWNLOAD_HANDLERS_BASE[scheme]
    ]
    if settings["TWISTED_REACTOR"] not in (None, "", _ASYNCIO_REACTOR):
        found.append(
            f"TWISTED_REACTOR = {settings['TWISTED_REACTOR']!r} cannot be honoured: crawld runs "
            'the asyncio reactor. To try that, give settings = { TWISTED_REACTOR = "" }'
        )
    found += [
        f"EXTENSIONS: {cls.__name__} cannot be honoured: crawld does the throttling"
        for cls in map(load_object, without_none_values(settings.getdict("EXTENSIONS")))
        if inspect.isclass(cls) and issubclass(cls, AutoThrottle) and cls is not AutoThrottle
    ]
    if found:
        raise ConfigError("\n".join(found))


def refuse_unbuilt_feeds(crawler: Crawler) -> None:
    """For one feed with a fault, Scrapy logs a line, and goes on without any of them."""
    settings = crawler.settings
    is_built = any(isinstance(one, FeedExporter) for one in crawler.extensions.middlewares)
    if is_built or FeedExporter not in _classes(settings, "EXTENSIONS"):
        return
    if feeds := list(settings.getdict("FEEDS") or filter(None, [settings["FEED_URI"]])):
        raise ConfigError(
            f"FEEDS cannot be honoured: Scrapy refuses the format, storage or batch name of "
            f"{' or '.join(Path(str(one)).name for one in feeds)}"
        )


def refuse_unsent_signals(crawler: Crawler) -> None:
    """A handler that is connected later, as by a pipeline, is refused when the run opens."""
    for name, why in _UNSENT_SIGNALS.items():
        for receiver in receivers(crawler, getattr(signals, name, name)):
            raise ConfigError(
                f"{getattr(receiver, '__qualname__', receiver)} cannot be honoured: the signal "
                f"{name} is not sent, since {why}"
            )


def notes(settings: Settings) -> list[str]:
    """On settings that have no effect, but that the spider can run without."""
    noted = dict(_NOTED)
    if settings.getbool("AUTOTHROTTLE_ENABLED"):
        noted |= dict.fromkeys(_OF_AUTOTHROTTLE, "crawld's autothrottle follows the latency")
    found = [
        f"{name} has no effect: {why}" for name, why in noted.items() if _is_changed(settings, name)
    ]
    if settings.getint("CONCURRENT_REQUESTS_PER_IP"):
        found.append("CONCURRENT_REQUESTS_PER_IP is applied to each host name, not each address")
    return found


def _is_changed(settings: Settings, name: str) -> bool:
    value, default = settings[name], vars(default_settings).get(name)
    return bool(value or default) and str(value) != str(default)  # as -s gives it, it is text
