"""Whether a URL or a link's text says "log out", in the words that sites use for it."""

import re
import unicodedata
from enum import Enum
from urllib.parse import parse_qsl, unquote, urlsplit


class Verdict(Enum):
    """Whether a URL is a logout link, judged without the link's text."""

    LOGOUT = "logout"
    LIKELY = "likely"  # unless its link reads like something else: /exit, /blog/logout
    UNKNOWN = "unknown"
    ARTICLE = "article"  # whatever its link says: /wiki/Logout, /how-to-sign-out


def _fold(text: str) -> str:
    """Letters and digits alone, in lower case and without accents."""
    letters = unicodedata.normalize("NFKD", text).casefold().replace("\u0131", "i")
    return "".join(filter(str.isalnum, letters)).replace("đ", "d")


def _words(listed: str) -> frozenset[str]:
    return frozenset(map(_fold, listed.split(",")))


# Words that only mean "log out", at least as the name of a page.
_PLAIN = _words(
    "log out, log off, sign out, sign off, log me out, sign me out, lgout, deauth,"
    "unlogin, login out, end session, close session, kill session, destroy session,"
    "session destroy, session end, exit login, quit login,"
    "abmelden, ausloggen, déconnexion, se déconnecter, déconnecter, me déconnecter,"
    "déconnectez-vous, fermer la session, cerrar sesión, cerrar la sesión, cierra sesión,"
    "finalizar sesión, terminar sesión, desconectar, desconectarse, terminar sessão,"
    "encerrar sessão, finalizar sessão, fechar sessão, fazer logout, deslogar, tanca la sessió,"
    "tancar sessió, tancar la sessió, pechar sesión, amaitu saioa, saioa itxi, disconnetti,"
    "disconnettiti, disconnettersi, scollegati, deconectare, deconectează-te, delogare,"
    "uitloggen, afmelden, log uit, meld af, logga ut, logg ut, logg av, log ud, log af, skrá út,"
    "útskrá, kirjaudu ulos, uloskirjautuminen, logi välja, atsijungti, izrakstīties, wyloguj,"
    "wyloguj się, wyloguj mnie, wylogowanie, odhlásit, odhlásit se, odhlášení, odhlásiť,"
    "odhlásiť sa, odhlásenie, odjava, odjavi se, odjavite se, одјава, одјави се, kijelentkezés,"
    "çıkış yap, oturumu kapat, oturum kapat, güvenli çıkış, αποσύνδεση, разлогиниться,"
    "завершить сеанс, log keluar, daftar keluar, keluar akun, mag-log out, mag-sign out,"
    "đăng xuất, ออกจากระบบ, ลงชื่อออก, ログアウト, サインアウト, ログオフ, ログアウトする, 로그아웃,"
    "로그오프, 登出, 签退, 簽退, 退出登录, 退出登陆, 退出登錄, 退出登入, 注销登录, 註銷登入,"
    "tuichu, dengchu, tuichu denglu, تسجيل الخروج, تسجيل خروج,"
    "خروج از حساب, خروج از حساب کاربری, خروج از سیستم, لاگ آؤٹ, سائن آؤٹ, התנתק, התנתקות, התנתקי,"
    "लॉग आउट, साइन आउट, लॉग आउट करें, साइन आउट करें, লগ আউট, সাইন আউট, லாக் அவுட், లాగ్ అవుట్"
)
# These are on many logout links, and are everyday words too.
_EVERYDAY = _words(
    "exit, quit, disconnect, abmeldung, quitter, sortir, salir, desconexión, sair, esci, uscita,"
    "ieșire, iziet, kilépés, çıkış, çıxış, chiqish, έξοδος, выход, выйти, выхад, выйсці, вихід,"
    "вийти, изход, излез, шығу, гарах, vyhod, vykhod, vihod, vyjti, ելք, გასვლა, keluar, thoát,"
    "ondoka, toka, 退出, 注销, 註銷, 注銷, zhuxiao, خروج, יציאה, প্রস্থান, வெளியேறு"
)
_ALL = _PLAIN | _EVERYDAY


def _any_of(words: frozenset[str]) -> str:
    return "|".join(sorted(words, key=len, reverse=True))


# What may come before or after such a word in a command: "userLogout", "安全退出登录".
_BEFORE = _words(
    "do, user, users, member, customer, account, auth, admin, my, app, site, web, wp, sso, cas,"
    "saml, oauth, oidc, ajax, api, secure, safe, force, global, confirm, special, action, act,"
    "j spring security, ibm security, pkms, yes, click here to, jetzt, sicher, hier,"
    "安全, 立即, 用户, 会员, 會員, 账号, 帐号, 帳號, 点击, 点此, 我要, 确认"
)
_AFTER = _words(
    "user, member, account, action, handler, servlet, page, process, proc, confirm, all, link,"
    "now, here, securely, everywhere, session, ok, of account, of my account, of your account,"
    "of all devices, from all devices, of this site, da conta, de la cuenta, de mi cuenta,"
    "du compte, из аккаунта, из системы, из профиля, из учётной записи, из личного кабинета,"
    "из кабинета, з акаунта, з акаунту, із системи, з системи, з облікового запису, 하기,"
    "登录, 登陆, 登錄, 登入, 系统, 系統, 账号, 帐号, 账户, 帐户, 帳號, 帳戶, 当前账号, 当前帐号"
)
_COMMAND = re.compile(f"(?:{_any_of(_BEFORE)}){{0,2}}({_any_of(_ALL)})(?:{_any_of(_AFTER)}){{0,2}}")

# A page in one of these folders is content, whatever it is called.
_CONTENT = _words(
    "wiki, tag, tags, tagged, topic, topics, category, categories, search, article, articles,"
    "post, posts, story, stories, docs, doc, documentation, reference, help, faq, kb, guide,"
    "guides, tutorial, tutorials, questions, glossary, dictionary, word, entry, item, items,"
    "product, products, book, books, film, films, movie, movies, album, song, title"
)
# These hold articles, or a whole application with its own logout.
_SECTIONS = _words("blog, blogs, news, support")
_ACCOUNTS = _words("user, users, member, account, accounts, auth, login, session, passport")
# Query parameters that name a script's action: _ACTIONS always do, and _SWITCHES sometimes.
_ACTIONS = _words(
    "action, act, ac, a, do, op, operation, cmd, command, method, task, func, function, fn, route,"
    "r, enews, dopost, fuseaction, dispatch"
)
_SWITCHES = _ACCOUNTS | _words(
    "c, f, m, p, mod, mode, module, event, page, view, go, controller, option, type, logintype,"
    "step, state, status, sub"
)
_SCRIPT = re.compile(r"\.(php\d?|aspx?|ashx|jspa?|jsf|do|action|cgi|pl|cfm|srf)$", re.IGNORECASE)
_PAGE = re.compile(r"\.([sx]?html?|json)$", re.IGNORECASE)
_TOKEN = re.compile(r"index|confirm|all|true|yes|\d+|(?=.*\d)[\w=.-]{8,}")
_YEAR = re.compile(r"(19|20)\d\d")
_SLUG = re.compile(r"[^\W\d_]+([-_ ][^\W\d_]+){2,}")
_ASIDE = re.compile(r"[(\[（【][^)\]）】]*[)\]）】]|^.*[?？]")
_LONGEST_TEXT = 80


def _command_in(text: str) -> str | None:
    found = _COMMAND.fullmatch(_fold(text)) if len(text) <= _LONGEST_TEXT else None
    return found[1] if found else None


def says_logout(text: str) -> bool:
    """Whether a label says only "log out", perhaps with a name: "Not Ann? Log out"."""
    if len(text) > _LONGEST_TEXT:
        return False
    # Drop any part in brackets, and split a label in two languages: "退出 / Log out".
    labels = [part for part in re.split("[/|]", _ASIDE.sub("", text)) if _fold(part)]
    named = re.fullmatch(r"(.+?)[\s:,]+(?:as |of )?\S*@\S+", text)
    return bool(
        _command_in(text)
        or (labels and all(map(_command_in, labels)))
        or (named and _command_in(named[1]))
    )


def judge_url(url: str) -> Verdict:
    parts = urlsplit(url)
    if any(_asks_for_logout(*pair) for pair in parse_qsl(parts.query, keep_blank_values=True)):
        return Verdict.LOGOUT
    path = [unquote(one).partition(";")[0] for one in parts.path.split("/") if one] or [""]
    is_script = bool(_SCRIPT.search(path[-1]))
    path[-1] = _PAGE.sub("", _SCRIPT.sub("", path[-1]))
    if len(path) > 1 and _TOKEN.fullmatch(path[-1]) and _command_in(path[-2]):
        path.pop()
    *folders, name = path
    word = _command_in(re.split("[!@]", name)[-1])  # "user!logout", "@@logout"
    names = set(map(_fold, folders))
    is_dated = any(map(_YEAR.fullmatch, folders))
    is_content = (is_dated or bool(names & _CONTENT)) and not (is_script or ":" in name)
    if word is None:
        is_article = is_content or (names & _SECTIONS and not is_script) or _is_slug(name)
        return Verdict.ARTICLE if is_article and not parts.query else Verdict.UNKNOWN
    if folders and _fold(folders[-1]) in _ACCOUNTS and not is_content:
        return Verdict.LOGOUT
    if is_content:
        return Verdict.ARTICLE
    is_plain = word in _PLAIN and (is_script or not names & _SECTIONS)
    return Verdict.LOGOUT if is_plain else Verdict.LIKELY


def _is_slug(name: str) -> bool:
    """Whether it is a title in words, as "how-to-logout" is and "end-my-session" is not."""
    if not _SLUG.fullmatch(name):
        return False
    return len(re.split("[-_ ]", name)) > 3 or any(word in _fold(name) for word in _PLAIN)


def _asks_for_logout(name: str, value: str) -> bool:
    """Matches ?logout=1, ?action=logout, ?route=account/logout and ?title=Special:UserLogout."""
    if word := _command_in(name):
        is_set = value.lower() not in ("0", "false", "no")
        return is_set and (word in _PLAIN or value.lower() in ("", "1", "true", "yes"))
    *route, last = re.split("[/.:]", value.rstrip("/"))
    word, key = _command_in(last), _fold(name)
    if word is None or _CONTENT.intersection(route):
        return False
    is_route = bool(route) and key in ("title", "q")  # as in MediaWiki and Drupal
    return key in _ACTIONS or (word in _PLAIN and (key in _SWITCHES or is_route))
