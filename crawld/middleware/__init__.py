"""The built-in middlewares. Each joins the chains for which it has hooks."""

from crawld.middleware.auth import Auth
from crawld.middleware.autothrottle import AutoThrottle
from crawld.middleware.backoff import Backoff
from crawld.middleware.blocked import Blocked
from crawld.middleware.cookies import Cookies
from crawld.middleware.dead_hosts import DeadHosts
from crawld.middleware.decompression import Decompression
from crawld.middleware.default_headers import DefaultHeaders
from crawld.middleware.depth import Depth
from crawld.middleware.detours import Detours
from crawld.middleware.downloader_stats import DownloaderStats
from crawld.middleware.drop_params import DropParams
from crawld.middleware.encoding import Encoding
from crawld.middleware.http_errors import HttpErrors
from crawld.middleware.login import Login
from crawld.middleware.logout import Logout
from crawld.middleware.nofollow import NoFollow
from crawld.middleware.params import Params
from crawld.middleware.proxy import Proxy
from crawld.middleware.redirect import Redirect
from crawld.middleware.referer import Referer
from crawld.middleware.render import Render
from crawld.middleware.retry import Retry
from crawld.middleware.robots import Robots
from crawld.middleware.scope import Scope
from crawld.middleware.sources import Sources
from crawld.middleware.traps import Traps

# Requests go down this list to the network. Responses, and what the spider gives, come up it.
BUILT_IN: dict[str, type] = {
    "sources": Sources,
    "depth": Depth,
    "scope": Scope,
    "traps": Traps,
    "drop_params": DropParams,
    "logout": Logout,
    "nofollow": NoFollow,
    "http_errors": HttpErrors,
    "robots": Robots,
    "login": Login,
    "render": Render,
    "default_headers": DefaultHeaders,
    "auth": Auth,
    "referer": Referer,
    "retry": Retry,
    "redirect": Redirect,
    "detours": Detours,
    "dead_hosts": DeadHosts,
    "blocked": Blocked,
    "encoding": Encoding,
    "decompression": Decompression,
    "cookies": Cookies,
    "params": Params,
    "backoff": Backoff,
    "autothrottle": AutoThrottle,
    "proxy": Proxy,
    "stats": DownloaderStats,
}
