"""Settings as people write them: what is plain is read, and the rest is explained."""

import pytest

from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.serve.access import parse_listen
from blamerank.consumer.settings import load_settings

PROMETHEUS = '[prometheus]\nurl = "http://127.0.0.1:9090"\n'


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (tmp_path / "c.toml").write_text(text)
        return load_settings(tmp_path / "c.toml")

    return from_text


@pytest.mark.parametrize("value", ["8081", '"8081"', '":8081"', '"127.0.0.1:8081"'])
def test_a_port_alone_listens_on_loopback(load, value):
    assert parse_listen(load(f"listen = {value}").listen) == ("127.0.0.1", 8081)


def test_a_number_is_read_where_text_is_wanted(load):
    settings = load(f"token = 123456\n{PROMETHEUS}tenant = 42")
    assert (settings.token.get_secret_value(), settings.prometheus.tenant) == ("123456", "42")


def test_one_value_is_read_where_a_list_is_wanted(load):
    settings = load(
        'shadow = "chg"\n[names]\nlabels = "app"\n[topology]\ncart = "db"\n'
        '[notify]\ntype = "Slack"\nurl = "http://127.0.0.1:1/x"\nlabels = {tier = 1, page = true}'
    )
    assert (settings.shadow, settings.names.labels) == (("chg",), ("app",))
    assert settings.topology == {"cart": ("db",)}
    assert settings.notify[0].labels == {"tier": ("1",), "page": ("true",)}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[[notify]]\nname = "On call"\ntype = "ntfy"\nurl = "http://h/t"', "no space"),
        ('prefix = "my shop"', "without spaces"),
        ('prometheus = "prometheus:9090"', "begins with http://"),
        ('[loki]\nurl = "http://h"\nselector = "app=cart"', "stream selector"),
    ],
)
def test_a_text_of_the_wrong_shape_is_refused_in_words(load, text, words):
    with pytest.raises(BlamerankError, match=words):
        load(text)


def test_prefixes_may_be_a_list(load):
    assert load('prefix = ["eu", "us"]').served == ["eu", "us"]


def test_a_duration_may_carry_its_unit(load):
    settings = load(f'lease_s = "500ms"\n{PROMETHEUS}step_s = "30s"\nbackfill_s = "1h30m"')
    found = settings.lease_s, settings.prometheus.step_s, settings.prometheus.backfill_s
    assert found == (0.5, 30, 5400)


@pytest.mark.parametrize(
    "text",
    [
        '[names]\nlabels = ["a"]\ncandidates = 3',
        f'{PROMETHEUS}listen = "0.0.0.0:8080"',
        '[[notify]]\ntype = "ntfy"\nurl = "http://127.0.0.1:1/t"\npublic_url = "http://h"',
        '[prefixes.eu]\nprofile = "paper"',
        # These tables take any key, and would take a setting for a service.
        '[names.aliases]\na = "b"\nredis = "redis://127.0.0.1:1"',
        '[topology]\na = ["b"]\nlisten = 8080',
        '[prefixes.eu.git.paths]\nwebhook_secret = "hunter2"',
    ],
)
def test_a_top_level_key_under_a_table_is_sent_above_the_tables(load, text):
    key = text.splitlines()[-1].split()[0]
    with pytest.raises(BlamerankError, match=f"move {key} above the tables") as error:
        load(text)
    assert "did you mean" not in str(error.value) and "hunter2" not in str(error.value)


def test_a_service_may_have_a_settings_name(load):
    settings = load('[names.aliases]\nredis = "cart-cache"\n[topology]\nprofile = ["db"]')
    assert settings.names.aliases == {"redis": "cart-cache"}
    assert settings.topology == {"profile": ("db",)}


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("backfill_s = 60", r"move it under \[prometheus\]"),
        ("[names]\nsend_resolved = false", r"move it under \[\[notify\]\]"),
        ('[[notify]]\ntype = "slack"', r"missing setting notify\[1\].url"),
        ('[[notify]]\ntype = "teams"\nurl = "x"', r"notify\[1\].type: .*'slack'"),
        ('[[notify]]\ntype = "slack"\nurl = "x"\nseverities = []', "did you mean severity"),
        ('lease_s = "5 sheep"', "bad setting lease_s"),
        ("listen = true", "bad setting listen"),
        ('public_url = "blamerank.example.com"', "such as https://"),
        ('public_url = "https://me:hunter2@example.com"', "cannot have a login"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(load, text, advice):
    with pytest.raises(BlamerankError, match=advice) as error:
        load(text)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("end", ["", "/", "/incidents"])
def test_public_url_is_the_base_of_links(monkeypatch, end):
    monkeypatch.setenv("BLAMERANK_PUBLIC_URL", f"https://ops.example.com/blame{end}")
    assert load_settings().public_url == "https://ops.example.com/blame"


def test_a_link_names_every_prefix_but_the_first(load):
    settings = load('public_url = "https://ops.example.com"\nprefix = "eu,{us}"')
    assert settings.page_url("eu", "inc-1") == "https://ops.example.com/incidents/inc-1"
    assert settings.page_url("{us}", "a/b") == "https://ops.example.com/p/us/incidents/a%2Fb"
    assert load("").page_url("blamerank", "inc-1") is None
