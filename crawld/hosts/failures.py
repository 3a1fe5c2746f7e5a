"""Counts a host's failures in a row, and decides when to stop waiting for it."""

from dataclasses import dataclass

from crawld.exceptions import HostGivenUp

MAX_TOTAL_WAIT = 3600.0  # the longest that a run waits for a host that only refuses
MAX_STEPS = 10  # rests that double; together they come to about five minutes
GIVE_UP_TIME = 600.0

# A response is handled a little after it arrives, so its request seems later than it was. This
# allows for that, and is shorter than the shortest rest.
_HANDLING_TIME = 0.9


@dataclass(slots=True)
class HostFailures:
    """A host's failures since its last good answer. Those that come together are one step."""

    began: float
    steps: int = 0
    stepped_at: float = float("-inf")
    given_up_until: float = 0
    cause: str = ""
    is_outage: bool = False  # the host is down, as opposed to refusing

    def is_after_last_step(self, sent_at: float) -> bool:
        """A request that was sent before the last failure says nothing about the time since."""
        return sent_at >= self.stepped_at

    def step(self, sent_at: float, now: float) -> bool:
        """Counts a failure. False if its request was already in flight at the last one."""
        if not self.is_after_last_step(sent_at - _HANDLING_TIME):
            return False
        self.steps += 1
        self.stepped_at = now
        return True

    def is_hopeless(self, now: float, wait: float, max_steps: int) -> bool:
        return self.steps > max_steps or now + wait - self.began > MAX_TOTAL_WAIT

    def give_up(self, now: float, wait: float, cause: str, *, is_outage: bool = False) -> None:
        self.given_up_until = max(self.given_up_until, now + max(wait, GIVE_UP_TIME))
        self.cause, self.is_outage = cause, is_outage

    def raise_if_given_up(self, now: float) -> None:
        if now < self.given_up_until:
            raise HostGivenUp(self.cause, is_outage=self.is_outage)
