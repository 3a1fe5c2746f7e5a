"""The built-in middlewares. Each joins the chains for which it has hooks."""

from crawld.middleware.auth import Auth, Params
from crawld.middleware.cookies import Cookies
from crawld.middleware.headers import Decompression, DefaultHeaders, Encoding, Referer
from crawld.middleware.links import DropParams, NoFollow, Traps
from crawld.middleware.login import Login
from crawld.middleware.logout import Logout
from crawld.middleware.network import DownloaderStats, HostLog, Proxy
from crawld.middleware.redirect import Detours, Redirect
from crawld.middleware.render import Render
from crawld.middleware.retry import DeadHosts, HttpErrors, Retry
from crawld.middleware.robots import Robots
from crawld.middleware.scope import Depth, Scope, Sources
from crawld.middleware.throttle import AutoThrottle, Backoff, Blocked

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
    "host_log": HostLog,
    "stats": DownloaderStats,
}
