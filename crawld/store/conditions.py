"""Conditions on a row of `pages`, in SQL. `:first` is the run with which the pass began."""

from crawld.store.tables import Tables


def gave(bits: int) -> str:
    """That the page's last reading has one of these bits of `store.content`."""
    return f"(gave & {bits}) > 0"


REACHED = "reached >= :first"
TAKEN = "taken >= :first"
SKIPPED = f"{REACHED} AND taken < :first"
# A page that is queued still has the status of an earlier run, so these look at its outcome.
READ = "outcome IN ('done', 'doubtful', 'flawed') AND target IS NULL"
MISSING = """(coalesce(status, 0) IN (404, 410)
    AND outcome IN ('done', 'doubtful', 'failed', 'flawed'))"""
# The site has said what is there, if only by a redirect to some other page.
ANSWERED = f"""(outcome = 'done' AND coalesce(status, 0) < 400 OR {MISSING}
    OR (outcome = 'doubtful' OR outcome = 'failed' AND target IS NOT NULL)
    AND coalesce(status, 400) < 400)"""
# What was never read, such as a link that has always led off the site, hides nothing.
UNREAD = f"""({REACHED} AND {TAKEN} AND NOT {ANSWERED} AND outcome != 'dropped'
    AND NOT (is_hop AND outcome = 'redirected')
    AND (outcome NOT IN ('ignored', 'doubtful') OR had > 0))"""
MAY_LEAD = "coalesce(leads, true)"
ON_SITE = f"({REACHED} OR {TAKEN} AND outcome = 'done')"


def exists(db: Tables, condition: str, first: int) -> bool:
    return bool(db.value(f"SELECT EXISTS (SELECT 1 FROM pages WHERE {condition})", first=first))
