"""A host's refusals in a row, and when to stop waiting for them to end."""

from dataclasses import dataclass

from crawld.exceptions import HostGivenUp

PATIENCE = 3600.0  # the longest that a run waits for a host that only refuses
MAX_STEPS = 10  # of rests that double, which come to about five minutes
GIVE_UP_TIME = 600.0

_SAME_MOMENT = 0.9  # a response is handled some time after it came; a back-off lasts longer


@dataclass(slots=True)
class HostFailures:
    began: float
    steps: int = 0
    stepped_at: float = float("-inf")
    shut_until: float = 0
    cause: str = ""
    is_outage: bool = False  # the host is down, rather than unwilling

    def is_news(self, sent_at: float) -> bool:
        """A request that was on its way at the last refusal says nothing about the time since."""
        return sent_at >= self.stepped_at

    def step(self, sent_at: float, now: float) -> bool:
        if not self.is_news(sent_at - _SAME_MOMENT):
            return False
        self.steps += 1
        self.stepped_at = now
        return True

    def is_hopeless(self, now: float, wait: float, max_steps: int) -> bool:
        return self.steps > max_steps or now + wait - self.began > PATIENCE

    def shut(self, now: float, wait: float, cause: str, *, is_outage: bool = False) -> None:
        self.shut_until = max(self.shut_until, now + max(wait, GIVE_UP_TIME))
        self.cause, self.is_outage = cause, is_outage

    def refuse_if_shut(self, now: float) -> None:
        if now < self.shut_until:
            raise HostGivenUp(self.cause, is_outage=self.is_outage)
