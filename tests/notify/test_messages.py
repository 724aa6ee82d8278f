"""What a message says, and the form it takes for each type of target."""

import html
import re

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blamerank.consumer.notify.channels import CHANNELS
from blamerank.consumer.notify.notice import Notice, end_notice, lead_notice
from tests.notify.leads import LINK, NOW, lead, suspect, view

DEPLOY = {"id": "d", "kind": "deploy", "ts": NOW - 210, "services": ["payment"]}
PINGS = "<!channel> @everyone @here <@U123> <@&42> @all [x](https://evil.test) <script>&"


def notice_of(a_lead, is_update=False):
    return lead_notice(a_lead, LINK, NOW, is_update)


def post(type, notice, url="http://127.0.0.1:1/a/b"):
    return CHANNELS[type].build(httpx.URL(url), notice)


def shown(type, notice):
    """All the text that a person would be shown."""
    body = post(type, notice).body
    return "\n".join(body.get(key, "") for key in ("title", "message", "text", "content"))


@pytest.mark.parametrize("type", CHANNELS)
def test_news_has_the_suspect_its_probability_evidence_change_and_link(type):
    change = DEPLOY | {"revision": "9f2c1ab", "summary": "Cut the timeout"}
    text = shown(type, notice_of(lead(suspect(changes=[change]), suspect("cart", 0.01))))
    for part in ("HighErrorRate", "payment (87%)", "0.2%", "35%", "9f2c1ab", "Cut the", LINK):
        assert part in text
    assert "cart" not in text and len(text) < 400


def test_a_close_rival_and_a_warning_are_named():
    unsure = lead(suspect(probability=0.45), suspect("cart", 0.4), warnings=["prometheus is down"])
    assert notice_of(unsure).lines[-2:] == [
        "Also possible: cart (40%)",
        "Warning: prometheus is down",
    ]


def test_a_lead_without_a_probability_gives_its_confidence():
    old = lead()
    del old["alert"], old["candidates"][0]["probability"]
    assert notice_of(old).title == "HighErrorRate on frontend: suspect payment (high confidence)"


@pytest.mark.parametrize("status", ["no_anomaly", "no_data"])
def test_no_one_is_blamed_when_nothing_moved(status):
    text = shown("slack", notice_of(lead(status=status, onset=None)))
    assert "no suspect" in text and "payment" not in text


def test_without_public_url_a_message_names_the_command_for_its_page():
    assert shown("slack", lead_notice(lead(), None, NOW, False)).strip().endswith("report inc-1")


def test_an_end_says_how_it_came_about():
    resolved = end_notice(view(), LINK, NOW)
    assert resolved.title == "Resolved: HighErrorRate on frontend"
    assert resolved.lines[0] == "It lasted 12 min, 3 alerts."
    silent = end_notice(view(close_reason="silent", verdict={"root_cause": "cart"}), LINK, NOW)
    assert silent.title.startswith("Closed:") and "did not resolve" in silent.lines[0]
    assert silent.lines[1] == "Confirmed cause: cart"


@pytest.mark.parametrize("type", CHANNELS)
def test_outside_text_can_neither_ping_nor_link(type):
    hostile = suspect(PINGS, changes=[DEPLOY | {"summary": PINGS, "revision": "@here"}])
    outside = lead(hostile, alert_name=PINGS, symptom=PINGS, warnings=[PINGS])
    for notice in (notice_of(outside), end_notice(view(lead=outside, title=PINGS), LINK, NOW)):
        text = shown(type, notice)
        assert "everyone" in text and text.count("://") == 1
        assert not re.search(r"@[\w&]|\]\(", text)
        if type != "ntfy":  # its apps show plain text
            assert not re.search(r"(?<!\\)<[!@s]", text)


def test_slack_shows_the_characters_that_it_would_read_as_markup():
    text = post("slack", notice_of(lead(alert_name="p99 > 1s & <b>"))).body["text"]
    assert text.startswith("p99 &gt; 1s &amp; &lt;b&gt;")
    assert html.unescape(text).startswith("p99 > 1s & <b>")


def test_discord_is_told_to_ping_no_one_and_to_confirm():
    url, body = post("discord", notice_of(lead(alert_name="a_b_*")), "http://h/x?thread_id=7")
    assert body["allowed_mentions"] == {"parse": []} and r"a\_b\_\*" in body["content"]
    assert dict(url.params) == {"thread_id": "7", "wait": "true"}


@given(st.text("@<&*😀x", min_size=1, max_size=4))
def test_the_longest_text_fits_each_limit_and_keeps_its_link(text):
    notice = Notice(
        id="n", kind="lead", title=text * 400, lines=[text * 900] * 6, link=LINK, ts=0, queued_at=0
    )
    content = post("discord", notice).body["content"]
    assert len(content.encode("utf-16-le")) <= 2 * 2000 and content.endswith(f"\n{LINK}")
    message = post("ntfy", notice).body["message"]
    assert len(message.encode()) <= 4096 and message.endswith(LINK)
    assert len(post("slack", notice).body["text"]) < 40_000


def test_ntfy_is_posted_to_the_root_under_any_path():
    url, body = post("ntfy", notice_of(lead()), "http://h/ntfy/oncall/?auth=x")
    assert (str(url), body["topic"], body["priority"]) == ("http://h/ntfy/?auth=x", "oncall", 4)


@pytest.mark.parametrize("url", ["http://h/g", "http://h/g/", "http://h/g/api/annotations"])
def test_grafana_gets_a_mark_at_the_onset_and_a_band_at_the_end(url):
    where, mark = post("grafana", notice_of(lead()), url)
    assert str(where) == "http://h/g/api/annotations"
    assert mark["time"] == (NOW - 180) * 1000 and "timeEnd" not in mark
    band = post("grafana", end_notice(view(), LINK, NOW), url).body
    assert (band["time"], band["timeEnd"]) == (NOW * 1000, (NOW + 720) * 1000)


def test_a_condition_and_a_log_line_are_evidence_too():
    killed = {"reason": "OOMKilled", "since": NOW, "instances": ["p-1", "p-2"], "replicas": 3}
    line = {"service": "payment", "example": "heap exhausted", "count": 9, "count_before": 0}
    line |= {"level": "error", "onset": NOW}
    [evidence] = notice_of(lead(suspect(conditions=[killed], logs=[line], namespace="shop"))).lines
    assert "2 of 3 pods OOMKilled" in evidence and "heap exhausted" in evidence
