"""The checks of a pair of servers fail on what is missing, and on what is there twice."""

from ..events import Accepted, Disturbed, Listed, RestartAsked, Restarted
from .test_checks import Case


class Runs(Case):
    check = "every acknowledged run there once"

    def test_a_lost_run_and_a_second_one(self) -> None:
        self.story.log(Accepted("1"), Listed("1", "ping", "succeeded", None))
        self.passes()
        self.story.log(Accepted("2"), Listed("3", "ping", "succeeded", None))
        self.fails("run 2 was accepted 1 times, and is missing")
        self.fails("run 3 was accepted 0 times")


class Slots(Case):
    check = "every slot fired once"

    def fire(self, *seconds: str) -> None:
        self.story.log(*(Listed("1", "tick", "succeeded", f"1970-01-01T00:{it}Z") for it in seconds))

    def test_a_slot_may_be_missing_only_if_the_next_came_before_a_leader(self) -> None:
        self.story.log(Accepted("1", at=2), Accepted("2", at=125))
        self.fire("00:30", "01:30")
        self.story.log(Disturbed(55, "the leader is killed", at=75))
        self.fails("the slot at 60 has 0 runs")
        self.story.log(Disturbed(55, "the leader is killed", at=91))
        self.passes()
        self.fire("00:30")
        self.fails("the slot at 30 has 2 runs")


class Restarts(Case):
    check = "no node restarted twice"

    def test_a_second_call_of_the_hook(self) -> None:
        self.story.log(RestartAsked(4), Restarted(4))
        self.passes()
        self.story.log(Restarted(4))
        self.fails("node 4 was restarted 2 times, not 1")
