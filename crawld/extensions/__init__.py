"""The built-in extensions."""

from crawld.extensions.checks import Checks
from crawld.extensions.core_stats import CoreStats
from crawld.extensions.crawl_log import CrawlLog
from crawld.extensions.event_log import EventLog
from crawld.extensions.health import Health
from crawld.extensions.host_quota import HostQuota
from crawld.extensions.limits import Limits
from crawld.extensions.memory import MemoryUsage
from crawld.extensions.periodic_stats import PeriodicStats

BUILT_IN: dict[str, type] = {
    "core_stats": CoreStats,
    "crawl_log": CrawlLog,
    "event_log": EventLog,
    "limits": Limits,
    "host_quota": HostQuota,
    "checks": Checks,
    "health": Health,
    "memory": MemoryUsage,
    "periodic_stats": PeriodicStats,
}
