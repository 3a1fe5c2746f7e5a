"""The built-in extensions."""

from crawld.extensions.checks import Checks
from crawld.extensions.health import Health
from crawld.extensions.limits import HostQuota, Limits
from crawld.extensions.logs import CrawlLog, EventLog
from crawld.extensions.memory import MemoryUsage
from crawld.extensions.stats import CoreStats, PeriodicStats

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
