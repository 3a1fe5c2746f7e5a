from urllib.parse import quote, unquote

from tests.support.site import Reply, redirect

BY_URL = """
    /logout /Account/LogOff /users/sign_out /auth/signout/ /logout.php?t=1 /member/log-out.html
    /wp-login.php?action=logout&_wpnonce=9f /member.php?mod=logging&action=logout&formhash=a1
    /ucp.php?mode=logout /index.php?route=account/logout /index.php?task=user.logout /?logout=yes
    /w/index.php?title=Special:UserLogout /wiki/Special:UserLogout /doku.php?id=start&do=logout
    /j_spring_security_logout /user!logout.action /logout;jsessionid=A1 /logout/7f3a9c2e11
    /e/member/doaction.php?enews=exit /abmelden /compte/déconnexion /cerrar-sesion /wyloguj
    /uitloggen /logga-ut /user/tuichu /退出登录 /ログアウト /dang-xuat /blog/logout.php
""".split()  # noqa: SIM905
TEXTS = """
    Log out | SIGN OUT | Logout [ ann ] | Not Ann? Sign out | Sign out ann@site.test | 退出 | [退出]
    安全退出 | 退出登录 | 登出 | 註銷 | ログアウト | ﾛｸﾞｱｳﾄ | 로그아웃 | Выйти | Выход (аня)
    Вийти з акаунта | Se déconnecter | Cerrar sesión | Sair | Esci | Abmelden | ÇIKIŞ YAP
    Đăng xuất | ออกจากระบบ | تسجيل الخروج | התנתקות | लॉग आउट | Αποσύνδεση | Kirjaudu ulos
    退出 / Logout
"""
BY_LABEL = [
    *TEXTS.strip().replace("\n", "|").split("|"),
    '<img src="door.png" alt="Log off">',
    '<i class="fa fa-sign-out"></i>',
    '<i class="material-icons">power_settings_new</i>\n Log\xa0out',
    "<svg><title>Logout</title></svg>",
]
ARTICLES = {
    "/how-to-log-out-of-everything": "log out",
    "/blog/logout-considered-harmful": "Logout considered harmful",
    "/blog/sign-off": "Sign-off: a farewell to readers",
    "/wiki/Logout": "Logout",
    "/tag/logout/": "logout",
    "/docs/api/logout": "logout()",
    "/2021/05/logout.html": "Logout",
    "/search?q=logout": "More",
    "/login-help?next=/logout": "Help",
    "/news/17.html": "退出",
    "/n/18": "英国退出欧盟",
    "/n/19": "退出登录后如何找回密码",
    "/n/20": "Выход из кризиса",
    "/n/21": "How do I sign out?",
    "/n/22": "<h2>Exit</h2>",
    "/exit": "Exit polls",
    "/catalogout": "Catalog outlet",
    "/blogoffers": "Offers",
}
FORM = '<form method="post"><input name="user"><input type="password" name="word"></form>'
JOB = """
    start = "{url}/"
    login = {{ url = "{url}/in", fields = {{ user = "ann", word = "pw" }} }}
    pages.any = {{ follow = [{{}}], fields = {{ text = "p" }} }}
    """


def link(href, label):
    return f'<a href="{href}">{label}</a>'


def test_no_way_out_is_taken_and_every_article_is_read(project, serve):
    exits = dict.fromkeys(BY_URL, "ann") | {f"/u/x{n}": one for n, one in enumerate(BY_LABEL)}
    exits |= {"/exit.php": "<img src=door.png>", "/blog/logout": "Log out"}
    hops = {"/bye": "/session/logout", "/ciao": "/salir", "/later": "/u/x0"}
    links = exits | dict.fromkeys(hops, "Go") | ARTICLES
    home = "".join(link(*pair) for pair in links.items()) + '<a href="#">Log out</a>'
    ended = []

    def answer(hit):
        path = unquote(hit.path)
        if path == "/in":
            given = Reply("<p>hello", headers={"Set-Cookie": "sid=1"})
            return given if hit.method == "POST" else FORM
        if path in hops:
            return redirect(quote(hops[path]))
        if path != "/" and path not in ARTICLES:
            ended.append(path)
        more = home if path == "/" else link("/u/x1", "<img src=door.png>")
        return f"<p>{'Subscribers only' if ended else path}</p>{more}"

    site = serve({"*": answer, "/robots.txt": ""})
    run = project.run(JOB.format(url=site.url))
    assert ended == []
    assert run.values("text") == sorted(["/", *ARTICLES])
    assert run.stats["logout/filtered"] >= len(exits) + len(hops)
    assert run.stats["example/logout/filtered"] == f"{site.url}/logout"
    assert "request_failed_count" not in run.stats


def test_a_copied_session_is_kept_too_and_a_job_without_one_follows_all(sim):
    sim.pages["*"] = link("/logout", "Log out")
    cookies = '[http]\ndelay = 0\ncookies = { sid = "1" }'
    sim.crawl(cookies)
    assert sim.paths == ["/"]
    sim.crawl('middlewares = { use = "logout", enabled = false }\n' + cookies, name="off")
    assert sim.paths == ["/", "/logout"]
    sim.crawl(name="anonymous")
    assert sim.paths == ["/", "/logout"]
