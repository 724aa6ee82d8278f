import random
import uuid

import msgspec
import pytest

from blamerank.consumer.engine.state import logs
from blamerank.consumer.engine.state.logs import LogStore, SavedLogs
from blamerank.consumer.events import Log
from blamerank.consumer.identity.known import Known
from blamerank.consumer.logs.lines import masked

T0 = 1_800_000_000.0  # on the edge of a half hour


def stored(*messages, known=()):
    store = LogStore()
    for message in messages:
        store.add(Log(T0, "web", message, "error"), Known(known))
    return store


def texts(store):
    return [template.text for template in store.templates]


def junk(rng, words=6):
    return " ".join("".join(rng.choices("aeiouklmn", k=6)) for _ in range(words))


def test_lines_that_differ_in_ids_numbers_or_one_word_share_a_template():
    store = stored(
        *(
            f"order {uuid.UUID(int=n**40)} of {user} failed after {n}.5ms on a busy pool"
            for n, user in enumerate(["ann", "bob", "cy"], 5)
        )
    )
    assert texts(store) == ["order <*> of <*> failed after <*> on a busy pool"]
    assert store.templates[0].total == 3 and " cy " in store.templates[0].example


def test_different_errors_behind_a_long_common_start_stay_apart():
    start = "request 7 to the payment provider failed in the second step of the checkout with "
    assert len(texts(stored(start + "no space left", start + "a bad certificate"))) == 2


def test_lines_that_name_different_peers_never_share_a_template():
    lines = [f"dial tcp: lookup {peer} on 10.0.0.1:53: no such host" for peer in ("s11", "s12")]
    assert [template.hosts for template in stored(*lines).templates] == [("s11",), ("s12",)]
    lines = [f"the page could not be built since {peer} gave up" for peer in ("cart", "ads")]
    store = stored(*lines, known={"cart", "ads"})
    assert [template.mentions for template in store.templates] == [("cart",), ("ads",)]


def test_a_crawlers_hosts_fold_but_a_known_service_still_stands_out():
    lines = [f"cannot fetch the page at http://site{n}.com/ today" for n in range(10, 500)]
    store = stored(*lines, "cannot fetch the page at http://cart/ today", known={"cart"})
    assert len(store.templates) < 60 and store.templates[-1].hosts == ("cart",)
    assert sum(template.total for template in store.templates) == len(lines) + 1


def test_information_is_not_kept_but_tells_since_when_a_service_is_watched():
    store = LogStore()
    assert store.add(Log(T0 + 60, "web", "it failed")).level == "error"
    assert store.add(Log(T0, "web", "INFO started")) is None
    assert store.table().watched_since.tolist() == [T0]


def test_counts_match_a_plain_list_whatever_the_order_of_arrival():
    rng, store = random.Random(0), LogStore()
    lines = [(T0 + rng.uniform(0, 86400), rng.randint(1, 9)) for _ in range(3000)]
    for ts, count in lines:
        store.add(Log(ts, "web", "it failed", count=count))
    now = T0 + 86400
    for start, end in [(now - 300, now), (now - 3600, now - 60), (T0, now - 90), (T0, T0 + 1800)]:
        assert store.before(start, end)[0] == sum(n for ts, n in lines if start <= ts < end)
    starts, counts = store.series(store.templates[0])
    assert counts.tolist() == [sum(n for ts, n in lines if s <= ts < s + 30) for s in starts]


def test_a_line_dated_hours_ahead_spoils_no_other_count():
    store = stored("it failed")
    store.add(Log(T0 + 20 * 3600, "db", "it failed"))
    assert store.since(T0, T0 + 5).tolist() == [1, 0]


def test_the_pod_that_writes_a_line_is_known_unless_too_many_do():
    store = LogStore()
    store.add(Log(T0, "web", "it failed", instance="a", count=8))
    template = store.add(Log(T0 + 300, "web", "it failed", instance="b"))
    assert template.lines_by_pod(T0 + 300) == {"a": 4, "b": 1}
    for pod in range(logs.MAX_PODS):
        store.add(Log(T0 + 300, "web", "it failed", instance=str(pod)))
    assert template.lines_by_pod(T0 + 300) == {}


def test_a_flood_of_unlike_lines_leaves_chronic_templates_and_other_services(monkeypatch):
    monkeypatch.setattr(logs, "MAX_TEMPLATES", 150)
    rng, store = random.Random(0), LogStore()
    chronic = store.add(Log(T0, "web", "cache is cold", "warning", count=50))
    quiet = store.add(Log(T0, "db", "disk is full", "error"))
    for n in range(2000):
        store.add(Log(T0 + n, "web" if n < 1000 else f"job{n % 3}", junk(rng), "error"))
        assert len(store.templates) <= 150 and len(store.of("web")) <= 100
    assert store.since(T0, T0 + 2000)[[chronic.row, quiet.row]].tolist() == [50, 1]
    assert chronic in store.templates and quiet in store.templates
    store.evict(T0 + 3 * 86400)
    assert not store.templates and not store.watched


@pytest.mark.parametrize("seed", range(2))
def test_a_store_restored_midway_or_fed_masked_lines_ends_the_same(seed, monkeypatch):
    monkeypatch.setattr(logs, "MAX_TEMPLATES", 90)
    monkeypatch.setattr(logs, "MAX_SERVICES", 10)
    rng, whole, resumed = random.Random(seed), LogStore(), LogStore()
    for n in range(900):
        words = " ".join(rng.choices(["pay", "cart", "db:5432", "7", "token=x9y8z7"], k=5))
        message = rng.choice([junk(rng), words, f'{{"level":"warn","msg":"{words}"}}'])
        service, pod = f"s{int(rng.expovariate(0.4))}", f"p{rng.randrange(12)}"
        log = Log(T0 + 9 * n + rng.uniform(-99, 99), service, message, instance=pod)
        whole.add(log, Known({"cart"}))
        resumed.add(masked(log), Known({"cart"}))
        if n % 100 == 0:
            data = msgspec.json.encode(resumed.save())
            resumed = LogStore(msgspec.json.decode(data, type=SavedLogs))
    assert msgspec.json.encode(resumed.save()) == msgspec.json.encode(whole.save())
    assert resumed.table().watched_since.tolist() == whole.table().watched_since.tolist()
    assert b"x9y8z7" not in data
