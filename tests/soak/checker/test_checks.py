"""Each check fails on a history that breaks its rule, and passes one that only comes close."""

import unittest

from ..events import (
    Acknowledged,
    Capped,
    Consumed,
    DirsSeen,
    Disturbed,
    Ended,
    Frozen,
    Misbehaved,
    Remaining,
    StartAdvanced,
    TakenOver,
    ThrottlesRemoved,
)
from . import CHECKS
from .made_up import RATE, Story
from .metadata import replay


class Case(unittest.TestCase):
    check: str

    def setUp(self) -> None:
        self.story = Story()

    def passes(self) -> None:
        verdicts = list(CHECKS[self.check](self.story.history()))
        self.assertEqual(set(verdicts), {None})

    def fails(self, words: str) -> None:
        violations = filter(None, CHECKS[self.check](self.story.history()))
        self.assertIn(words, "\n".join(violations))

    def write(self) -> None:
        """Records 0 to 99 of `a`, of 10 kB each, one a second."""
        self.story.log(*(Acknowledged("a.1", "a", 0, n, 10_000, n, at=n) for n in range(100)))


class Lost(Case):
    check = "no acknowledged record lost"

    def keep_from(self, first: int) -> None:
        self.write()
        self.story.log(Remaining("a.1", 0, list(range(first, 100))))

    def trim(self, topic: str, **keep: int) -> None:
        self.story.log(Ended(self.story.ask(50, topic, "primary", **keep), at=79.5))

    def test_all_are_there(self) -> None:
        self.keep_from(0)
        self.passes()

    def test_a_partition_that_was_never_read_back_is_lost(self) -> None:
        self.write()
        self.fails("100 records from 0 to 99")

    def test_a_trim_of_another_topic_allows_nothing(self) -> None:
        self.keep_from(1)
        self.trim("b", keep_secs=1)
        self.fails("1 records from 0 to 0")

    def test_a_trim_by_time_may_take_what_was_old_when_it_ended(self) -> None:
        self.keep_from(60)
        self.trim("a", keep_secs=20)
        self.passes()

    def test_a_trim_by_time_takes_one_too_many(self) -> None:
        self.keep_from(61)
        self.trim("a", keep_secs=20)
        self.fails("from 60 to 60")

    def test_a_trim_by_size_may_keep_one_batch_less(self) -> None:
        self.keep_from(71)
        self.trim("a", keep_bytes=100_000)
        self.passes()

    def test_a_trim_by_size_takes_more(self) -> None:
        self.keep_from(72)
        self.trim("a", keep_bytes=100_000)
        self.fails("from 71 to 71")


class Unread(Case):
    check = "none deleted unread"

    def test_records_may_be_read_twice(self) -> None:
        self.write()
        self.story.log(Consumed("a.1", 0, list(range(60))), Consumed("a.1", 0, list(range(50, 100))))
        self.passes()

    def test_no_trim_excuses_a_gap(self) -> None:
        self.write()
        self.story.ask(50, "a", keep_secs=1)
        self.story.log(Consumed("a.1", 0, [*range(10), *range(40, 100)]))
        self.fails("30 records from 10 to 39")


class BetweenBrokers(Case):
    check = "no unthrottled copy between brokers"

    def setUp(self) -> None:
        super().setUp()
        self.request = self.story.ask(2, "a")
        self.story.move(20, 60, "a")

    def test_throttled_from_start_to_end(self) -> None:
        self.story.throttle(19, "a")
        self.story.throttle(61, "a", None)
        self.passes()

    def test_throttled_late(self) -> None:
        self.story.throttle(20.001, "a")
        self.fails("no throttle")

    def test_lifted_early(self) -> None:
        self.story.throttle(19, "a")
        self.story.throttle(59.999, "a", None)
        self.fails("no throttle")

    def test_rates_without_the_partition_in_the_lists(self) -> None:
        self.story.throttle(19, "b")
        self.fails("no throttle")

    def test_too_high(self) -> None:
        self.story.throttle(19, "a", RATE + 1)
        self.fails("a throttle of 200001 B/s")

    def test_the_receiver_is_not_throttled_at_the_start(self) -> None:
        self.story.throttle(19, "a", to=4)
        self.fails("no throttle")

    def test_a_receiver_that_was_just_down_may_lack_its_rate(self) -> None:
        self.story.throttle(19, "a", to=4)
        self.story.fence(10, 3, until=19.5)
        self.passes()

    def test_a_cap_is_ignored(self) -> None:
        self.story.throttle(19, "a")
        self.story.log(Capped(self.request, RATE // 2, at=30))
        self.fails("allows 100000 B/s")

    def test_a_cap_takes_a_moment(self) -> None:
        self.story.throttle(19, "a")
        self.story.log(Capped(self.request, RATE // 2, at=30))
        self.story.throttle(31, "a", RATE // 2)
        self.passes()

    def remove_until(self, back: float) -> None:
        self.story.throttle(19, "a")
        self.story.throttle(30, "a", None)
        self.story.log(ThrottlesRemoved(29, at=31))
        self.story.throttle(back, "a")

    def test_removed_by_another_tool_and_put_back(self) -> None:
        self.remove_until(40)
        self.passes()

    def test_put_back_too_late(self) -> None:
        self.remove_until(42)
        self.fails("no throttle")

    def test_put_back_once_kastellan_is_up(self) -> None:
        self.remove_until(55)
        self.story.log(Disturbed(32, "killed", at=45), Disturbed(40, "slow", at=50))
        self.passes()


class BetweenDirs(Case):
    check = "no unthrottled copy between directories"

    def setUp(self) -> None:
        super().setUp()
        self.story.ask(2, "a")

    def test_throttled_from_start_to_end(self) -> None:
        self.story.dir_rate(9.4, RATE)
        self.story.move_dirs(9.5, 20.5)
        self.story.dir_rate(20.6, None)
        self.passes()

    def test_lifted_and_over_before_the_next_poll(self) -> None:
        self.story.dir_rate(9, RATE)
        self.story.move_dirs(9.5, 20.5)
        self.story.dir_rate(20.4, None)
        self.fails("no throttle")

    def test_so_fast_that_no_poll_saw_it(self) -> None:
        self.story.move_dirs(9.5, 9.6)
        self.fails("no throttle")

    def test_too_high_for_a_while(self) -> None:
        self.story.dir_rate(9, RATE * 2)
        self.story.move_dirs(9.5, 20.5)
        self.story.dir_rate(12, RATE)
        self.fails("a throttle of 400000 B/s")

    def test_a_deleted_topic_is_listed_a_little_longer(self) -> None:
        self.story.dir_rate(9, RATE)
        self.story.log(*(DirsSeen(n, 1, {"a-0": "first"}, ["a-0"] * (n > 9), at=n) for n in range(20)))
        self.story.record(15.5, "REMOVE_TOPIC_RECORD", topicId="a")
        self.story.dir_rate(16.5, None)
        self.passes()


class OneMover(Case):
    check = "one mover"

    def setUp(self) -> None:
        super().setUp()
        self.story.ask(2, "a")

    def second_move(self, start: float, instance: str | None = "primary", to: int = 3) -> None:
        self.story.ask(3, "b", instance)
        self.story.move(start, 50, "b", to)

    def test_one_after_the_other(self) -> None:
        self.story.move(10, 20, "a")
        self.second_move(20.001)
        self.passes()

    def test_two_runs_overlap(self) -> None:
        self.story.move(10, 20, "a")
        self.second_move(19.999, to=4)
        self.fails("ran beside the move of a-0")

    def test_two_instances_overlap(self) -> None:
        self.story.move(10, 20, "a")
        self.second_move(15, "second")
        self.fails("ran beside")

    def test_beside_a_move_between_directories(self) -> None:
        self.story.move_dirs(9.5, 20.5)
        self.second_move(15)
        self.fails("ran beside the move of a-0 between directories")

    def test_a_copy_that_was_taken_over_while_its_broker_was_down(self) -> None:
        self.story.move_dirs(5.5, 40.5)
        self.story.log(TakenOver(10, at=11))
        self.story.fence(12, 1, until=20)
        self.second_move(15)
        self.passes()

    def test_that_copy_is_waited_for_once_its_broker_is_back(self) -> None:
        self.story.move_dirs(5.5, 40.5)
        self.story.log(TakenOver(10, at=11))
        self.story.fence(12, 1, until=20)
        self.second_move(25)
        self.fails("ran beside")

    def test_a_run_keeps_its_turn_while_the_broker_of_its_copy_is_down(self) -> None:
        self.story.move_dirs(5.5, 40.5)
        self.story.fence(12, 1, until=20)
        self.second_move(15)
        self.fails("ran beside")

    def test_the_other_tool_is_not_kastellan(self) -> None:
        self.story.move(10, 20, "a")
        self.second_move(15, None)
        self.passes()

    def test_the_old_holder_sent_a_move_during_a_takeover(self) -> None:
        self.story.log(TakenOver(8, at=9))
        self.story.move(10, 20, "a")
        self.second_move(15, to=4)
        self.passes()

    def test_the_new_holder_does_not_wait_for_the_moves_that_it_took_over(self) -> None:
        self.story.move(5, 20, "a")
        self.story.log(TakenOver(8, at=9))
        self.second_move(15, to=4)
        self.fails("ran beside")

    def test_the_old_holder_goes_on_after_a_takeover(self) -> None:
        self.story.log(TakenOver(4, at=5))
        self.story.move(10, 20, "a")
        self.second_move(15, to=4)
        self.fails("ran beside")


class AskedFor(Case):
    check = "no change that nobody asked for"

    def test_while_its_request_is_unfinished(self) -> None:
        self.story.log(Ended(self.story.ask(2, "a"), at=21))
        self.story.move(10, 20, "a")
        self.passes()

    def test_after_its_request_has_ended(self) -> None:
        self.story.log(Ended(self.story.ask(2, "a"), at=5))
        self.story.move(10, 20, "a")
        self.fails("belongs to no unfinished request")


class Freeze(Case):
    check = "nothing new under a freeze"

    def setUp(self) -> None:
        super().setUp()
        self.story.ask(2, "a")
        self.story.log(Frozen("primary", 10, at=30))

    def test_a_move_in_flight_finishes(self) -> None:
        self.story.move(9, 20, "a")
        self.passes()

    def test_a_move_that_was_sent_just_before(self) -> None:
        self.story.move(12, 20, "a")
        self.passes()

    def test_a_move_that_a_silent_broker_held_up(self) -> None:
        self.story.log(DirsSeen(9, 1, {}, [], at=9), DirsSeen(19, 1, {}, [], at=19))
        self.story.move(20, 25, "a")
        self.passes()

    def test_a_later_move(self) -> None:
        self.story.move(14, 20, "a")
        self.fails("the move of a-0")

    def test_a_run_that_is_younger_than_the_freeze_has_no_allowance(self) -> None:
        self.story.ask(10.1, "b")
        self.story.move(10.2, 20, "b")
        self.fails("the move of b-0")

    def test_another_instance_is_not_frozen(self) -> None:
        self.story.ask(11, "b", "second")
        self.story.move(20, 25, "b")
        self.passes()

    def test_a_move_between_directories(self) -> None:
        self.story.move_dirs(15.5, 40)
        self.fails("between directories")

    def test_a_trim(self) -> None:
        self.story.log(StartAdvanced(20, "a", 0, 7, at=21))
        self.fails("the trim of a-0")

    def test_an_election(self) -> None:
        self.story.change(5, "a", replicas=[2, 1])
        self.story.change(20, "a", leader=2)
        self.fails("the election of 2")

    def test_kafka_replaces_a_dead_leader(self) -> None:
        self.story.change(5, "a", replicas=[2, 1])
        self.story.change(20, "a", leader=2, isr=[2])
        self.passes()

    def test_an_override(self) -> None:
        self.story.ask(11, "client-id=c")
        self.story.quota(12, "c", 5)
        self.fails("the quota 5")

    def test_the_end_of_an_override(self) -> None:
        self.story.quota(0, "c", 9)
        self.story.ask(2, "client-id=c")
        self.story.quota(3, "c", 5)
        self.story.quota(20, "c", 9)
        self.passes()


class Configs(Case):
    check = "every config as before"

    def test_all_are_undone(self) -> None:
        self.story.throttle(5, "a")
        self.story.throttle(9, "a", None)
        self.passes()

    def test_a_throttle_is_left(self) -> None:
        self.story.throttle(5, "a")
        self.fails("follower.replication.throttled.rate of broker '3' was None")
        self.fails("leader.replication.throttled.replicas of topic 'a' was None")

    def test_an_earlier_value_is_not_put_back(self) -> None:
        self.story.dir_rate(0, 7)
        self.story.dir_rate(5, RATE)
        self.story.dir_rate(9, None)
        self.fails("was '7', and is left at None")

    def test_a_quota_is_left(self) -> None:
        self.story.quota(5, "c", 5)
        self.fails("quota 'client-id=c'")

    def test_a_topic_that_is_created_again_starts_afresh(self) -> None:
        self.story.config(5, "a", "key", "leased")
        self.story.record(6, "REMOVE_TOPIC_RECORD", topicId="a")
        self.story.create(7, "a", {"key": "its own"})
        self.passes()
        self.story.config(8, "a", "key", None)
        self.fails("was 'its own'")

    def test_only_a_broker_that_returns_revives_a_deleted_topics_config(self) -> None:
        self.story.config(5, "a", "key", "leased")
        self.story.config(5, "a", "other", "leased")
        self.story.record(6, "REMOVE_TOPIC_RECORD", topicId="a")
        self.story.create(7, "a", {})
        self.story.config(8, "a", "other", "leased")
        self.story.fence(9, 1, 10)
        self.story.config(11, "a", "key", "leased")
        self.fails("other of topic 'a' was None")
        self.story.config(12, "a", "other", None)
        self.passes()


class AtRest(Case):
    check = "every partition at rest"

    def test_moved(self) -> None:
        self.story.move(5, 9, "a")
        self.passes()

    def test_a_replica_too_many(self) -> None:
        self.story.change(5, "a", replicas=[1, 2, 3])
        self.fails("a-0 had 2 replicas")


class Working(Case):
    check = "Kastellan keeps working"

    def test_it_moved_nothing(self) -> None:
        self.fails("moved nothing")

    def test_it_crashed(self) -> None:
        self.story.ask(2, "a")
        self.story.move(5, 9, "a")
        self.passes()
        self.story.log(Misbehaved("it ended by itself"))
        self.fails("it ended by itself")


class Harness(unittest.TestCase):
    def test_every_check_has_tests(self) -> None:
        self.assertEqual({case.check for case in Case.__subclasses__()}, set(CHECKS))

    def test_a_dump_that_is_empty_or_has_a_gap_is_refused(self) -> None:
        for dump in [], ["| offset: 5 CreateTime: 1 keySize: -1"]:
            self.assertRaises(ValueError, replay, dump)
