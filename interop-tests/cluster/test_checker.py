"""The checker reports each broken promise, and nothing that a correct cluster may do."""

import itertools

import pytest
from checker import violations
from history import Delivery, Grant, History, Minority, Send


class Story:
    """Each step happens after the one before. A body is a producer's letter and a number."""

    def __init__(self, **kind):
        self.history = History(**kind)
        self.now = itertools.count().__next__

    def send(self, bodies, node="a", connection=0, confirmed=True):
        for body in bodies.split():
            self.history.sends[body] = Send(body, body[0], int(body[1:]), node, connection, self.now())
            if confirmed:
                self.confirm(body)

    def confirm(self, body):
        self.history.sends[body].confirmed_at = self.now()

    def grant(self, asked_at=None):
        self.history.grants.append(Grant("a", 2, self.now() if asked_at is None else asked_at, self.now()))
        return self.history.grants[-1]

    def deliver(self, grant, bodies):
        """A star marks a delivery as redelivered."""
        grant.deliveries += [Delivery(body.rstrip("*"), self.now(), body.endswith("*")) for body in bodies.split()]

    def heal(self, node, since):
        self.history.minorities.append(Minority(node, since, self.now()))

    def broken(self, **options):
        return list(violations(self.history, **options))


@pytest.fixture
def story():
    return Story()


@pytest.fixture
def gathered():
    return Story(clustered=True)


@pytest.fixture
def shared():
    return Story(clustered=True, exclusive=False)


@pytest.fixture(params=["story", "gathered", "shared"])
def any_queue(request):
    return request.getfixturevalue(request.param)


def test_producers_may_interleave(story):
    story.send("p1 p2 q1 q2")
    story.deliver(story.grant(), "q1 p1 q2 p2")
    assert story.broken() == []


def test_a_confirmed_message_must_arrive_once_the_queue_is_drained(story):
    story.send("p1 p2 p3")
    story.deliver(story.grant(), "p1 p3")
    assert story.broken() == ["lost"]
    assert story.broken(drained=False) == []


def test_an_unconfirmed_message_may_arrive_or_not(story):
    story.send("p1 p2", confirmed=False)
    story.deliver(story.grant(), "p1")
    assert story.broken() == []


def test_a_message_that_nobody_sent_is_invented(story):
    story.deliver(story.grant(), "p1")
    assert story.broken() == ["invented"]


def test_a_message_that_arrives_before_it_is_sent_is_invented(story):
    story.deliver(story.grant(), "p1")
    story.send("p1")
    assert story.broken() == ["invented"]


def test_one_consumer_may_not_get_a_message_twice(story):
    story.send("p1")
    story.deliver(story.grant(), "p1 p1*")
    assert story.broken() == ["doubled"]


def test_the_next_consumer_may_get_messages_again(story):
    story.send("p1 p2 p3")
    story.deliver(story.grant(), "p1 p2")
    story.deliver(story.grant(), "p1* p2* p3")
    assert story.broken() == []


@pytest.mark.parametrize("confirmed", [True, False])
def test_one_connection_keeps_its_order(story, confirmed):
    story.send("p1 p2", confirmed=confirmed)
    story.deliver(story.grant(), "p2 p1")
    assert story.broken() == ["reordered"]


def test_order_holds_from_one_consumer_to_the_next(story):
    story.send("p1 p2")
    story.deliver(story.grant(), "p2")
    story.deliver(story.grant(), "p1")
    assert story.broken() == ["reordered"]


@pytest.mark.parametrize(("confirmed", "broken"), [(True, ["reordered"]), (False, [])])
def test_the_next_connection_may_overtake_only_what_was_unconfirmed(story, confirmed, broken):
    story.send("p1", confirmed=confirmed)
    story.send("p2", connection=1)
    story.deliver(story.grant(), "p2 p1")
    assert story.broken() == broken


def test_an_old_consumer_may_get_what_was_on_its_way(story):
    story.send("p1 p2 p3")
    old = story.grant()
    story.deliver(story.grant(), "p1* p2* p3")
    story.deliver(old, "p1 p2")
    assert story.broken() == []


def test_an_old_consumer_may_not_get_more_than_its_prefetch(story):
    story.send("p1 p2 p3")
    old = story.grant()
    story.grant()
    story.deliver(old, "p1 p2 p3")
    assert story.broken() == ["served_at_once"]


def test_an_old_consumer_may_not_get_what_was_sent_after_a_newer_grant(story):
    old = story.grant()
    story.grant()
    story.send("p1")
    story.deliver(old, "p1")
    assert story.broken() == ["served_at_once"]


def test_a_grant_that_is_heard_of_late_may_have_been_the_first(story):
    asked_at = story.now()
    served = story.grant()
    story.grant(asked_at)
    story.send("p1")
    story.deliver(served, "p1")
    assert story.broken() == []


def test_of_two_overlapping_requests_only_one_may_be_served(story):
    asked_at = story.now()
    one, other = story.grant(), story.grant(asked_at)
    story.send("p1 p2")
    story.deliver(one, "p1")
    story.deliver(other, "p2")
    assert story.broken() == ["served_at_once"]


@pytest.mark.parametrize(("node", "broken"), [("a", ["confirmed_by_a_minority"]), ("b", [])])
def test_only_the_majority_may_confirm(story, node, broken):
    cut = story.now()
    story.send("p1", node)
    story.heal("a", cut)
    story.deliver(story.grant(), "p1")
    assert story.broken() == broken


def test_a_minority_may_confirm_what_came_before_the_cut_and_the_rest_after_the_healing(story):
    story.send("p1", confirmed=False)
    cut = story.now()
    story.send("p2", confirmed=False)
    story.confirm("p1")
    story.heal("a", cut)
    story.confirm("p2")
    story.deliver(story.grant(), "p1 p2")
    assert story.broken() == []


def test_no_queue_may_lose_or_invent_or_confirm_in_a_minority(any_queue):
    cut = any_queue.now()
    any_queue.send("p1")
    any_queue.heal("a", cut)
    any_queue.deliver(any_queue.grant(), "q1")
    assert any_queue.broken() == ["invented", "confirmed_by_a_minority", "lost"]


def test_a_message_is_new_only_once(any_queue):
    any_queue.send("p1")
    one, other = any_queue.grant(), any_queue.grant()
    any_queue.deliver(one, "p1")
    any_queue.deliver(other, "p1")
    assert any_queue.broken() == ["unmarked"]


def test_a_message_is_not_new_to_a_consumer_that_came_after_its_delivery(any_queue):
    any_queue.send("p1")
    any_queue.deliver(any_queue.grant(), "p1*")
    any_queue.deliver(any_queue.grant(), "p1")
    assert any_queue.broken() == ["unmarked"]


def test_the_first_delivery_may_be_read_last(any_queue):
    any_queue.send("p1")
    slow = any_queue.grant()
    any_queue.deliver(any_queue.grant(), "p1*")
    any_queue.deliver(slow, "p1")
    assert any_queue.broken() == []


@pytest.mark.parametrize(("bodies", "broken"), [("p1 p1*", []), ("p1 p1", ["unmarked"]), ("p1* p1", ["unmarked"])])
def test_a_sharing_consumer_may_get_a_message_again_only_if_it_is_marked(shared, bodies, broken):
    shared.send("p1")
    shared.deliver(shared.grant(), bodies)
    assert shared.broken() == broken


def test_a_message_that_was_gathered_twice_is_found_even_if_marked(gathered):
    gathered.send("p1")
    gathered.deliver(gathered.grant(), "p1* p1*")
    assert gathered.broken() == ["doubled"]


@pytest.mark.parametrize(("connection", "broken"), [(0, ["reordered"]), (1, [])])
def test_gathering_keeps_the_order_of_each_connection_only(gathered, connection, broken):
    gathered.send("p1")
    gathered.send("p2", connection=connection)
    gathered.deliver(gathered.grant(), "p2 p1")
    assert gathered.broken() == broken


@pytest.mark.parametrize(
    ("connection", "bodies", "broken"),
    [
        (0, "p2 p1", ["reordered_for_a_consumer"]),
        (0, "p2* p1", ["reordered_for_a_consumer"]),
        (0, "p2 p1*", []),
        (1, "p2 p1", []),
    ],
)
def test_a_sharing_consumer_gets_the_new_messages_of_each_connection_in_order(shared, connection, bodies, broken):
    shared.send("p1")
    shared.send("p2", connection=connection)
    shared.deliver(shared.grant(), bodies)
    assert shared.broken() == broken


@pytest.mark.parametrize(("queue", "broken"), [("shared", []), ("gathered", ["reordered", "served_at_once"])])
def test_only_sharing_consumers_are_served_side_by_side(request, queue, broken):
    story = request.getfixturevalue(queue)
    one, other = story.grant(), story.grant()
    story.send("p1 p2")
    story.deliver(other, "p2")
    story.deliver(one, "p1")
    assert story.broken() == broken
