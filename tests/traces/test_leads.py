"""From files of spans to leads, as `ask`, `replay` and `eval` give them."""

import asyncio
import gzip

import orjson
import pytest

from blamerank.consumer import recording
from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.evaluation.suites import find_suites
from blamerank.consumer.evaluation.trials import names_in, run_suite
from blamerank.consumer.events import Alert
from blamerank.consumer.investigation import investigate
from blamerank.consumer.leads import dump_lead
from blamerank.consumer.render.lookups import trace_text
from blamerank.consumer.serve.pages import incident_page
from blamerank.consumer.sources.config import SourcesConfig
from blamerank.consumer.sources.traces.files import with_spans
from blamerank.consumer.sources.traces.spans import CLIENT
from tests.helpers import assert_facts_sum_to_scores, lead_bytes, write_recording
from tests.traces.spans import NAMES, T0, as_jaeger, as_otlp, shop

ALERT = Alert(T0 + 418.0, "a1", "Degraded", "web")


def lines(spans):
    chunks = (spans[start : start + 500] for start in range(0, len(spans), 500))
    return b"".join(orjson.dumps(as_otlp(chunk)) + b"\n" for chunk in chunks)


@pytest.fixture
def saved(tmp_path):
    def save(data, name="spans.json"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


def ask(path, at=ALERT.ts, record=None):
    asked = investigate(SourcesConfig(), EngineSettings(), at, "web", None, record, [path])
    return asyncio.run(asked)


@pytest.mark.parametrize(
    ("fault", "cause", "words"),
    [
        ("route", "catalog", '0% -> 100% in "GET /search"; logged'),
        ("lock", "db", 'in "SELECT * FROM words WHERE id = ?"'),
        ("partner", "api.partner.com", "an outside host"),
        ("killed", "checkout", "unanswered 0% -> 100%"),
        ("version", "catalog", "0% -> 100% in version 1.5.0; deploy 1.5.0"),
        ("busy", "catalog", "own_time_p50"),
        ("network", "checkout", "network_time_p50"),
    ],
)
def test_traces_alone_name_the_cause_and_where_in_it(saved, fault, cause, words):
    lead = ask(saved(lines(shop(fault)))).lead
    assert (names_in(lead)[0], lead["candidates"][0]["confidence"]) == (cause, "high")
    assert words in lead["prompt"].splitlines()[2]
    assert_facts_sum_to_scores(lead)


def test_calm_traces_accuse_nobody(saved):
    assert ask(saved(lines(shop()))).lead["status"] == "no_anomaly"


def test_a_caller_whose_every_call_loses_time_is_blamed_and_not_its_callees(saved):
    def delayed(it):
        extra = 1.0 * (it.service == "web" and it.start > 330)
        return it._replace(duration=it.duration + extra * (1.0 if it.kind == CLIENT else 1.001))

    assert names_in(ask(saved(lines(list(map(delayed, shop()))))).lead)[0] == "web"


def test_a_finding_has_a_bad_and_a_good_trace_and_the_page_links_to_them(saved):
    spans = shop("route")
    answer = ask(saved(lines(spans)))
    evidence = answer.lead["candidates"][0]["evidence"]
    bad, good = next(shift["traces"] for shift in evidence if shift["kpi"] == "own_errors")
    failed = {f"{it.trace:032x}" for it in spans if it.error}
    assert bad in failed and good not in failed and not any("query" in it for it in evidence)
    links = {"jaeger": "https://jaeger.example.com", "grafana": "https://g.example.com"}
    page = incident_page(answer.view, SourcesConfig(links=links | {"traces_uid": "tempo"}))
    assert f'"https://jaeger.example.com/trace/{bad}"' in page and f"query%22%3A%22{bad}" in page


def test_an_incident_keeps_its_example_traces_for_the_page_and_for_agents(saved):
    spans = [it._replace(error=it.error and "<b>price</b>") for it in shop("route")]
    view = orjson.loads(orjson.dumps(ask(saved(lines(spans))).view))
    tree = trace_text(view, "", 1, "").splitlines()[2:]
    assert [line.partition(": ")[0] for line in tree] == [
        'web "GET /search"',
        "  web GET to localhost:8002",
        '    catalog "GET /search"',
        '      catalog "SELECT * FROM words WHERE id = ?" to db',
    ]
    assert "price" in tree[2] and "failed" not in tree[3]
    with pytest.raises(BlamerankError, match=f"keeps only the traces {next(iter(view['traces']))}"):
        trace_text(view, "beef", 1, "")
    page = incident_page(view)
    assert page.count('class="span small failed"') == 3 and "<b>price" not in page


def test_the_order_and_format_of_a_file_and_spans_after_the_alert_change_nothing(saved):
    spans = shop("lock", seconds=500)
    ended = [it for it in spans if T0 + it.start + it.duration <= ALERT.ts]
    pretty = orjson.dumps(as_jaeger(spans), option=orjson.OPT_INDENT_2)
    files = (
        saved(lines(ended), "ended.jsonl"),
        saved(gzip.compress(lines(spans[::-1])), "reversed.gz"),
        saved(b"\xef\xbb\xbf" + pretty.replace(b"\n", b"\r\n"), "download.json"),
    )
    first, *others = (lead_bytes(list(with_spans([ALERT], [path], NAMES))) for path in files)
    assert others == [first, first]


def test_what_ask_saves_replays_to_the_same_bytes_without_the_spans(saved, tmp_path):
    with recording.writing(tmp_path / "saved.jsonl") as record:
        lead = ask(saved(lines(shop("version"))), None, record).lead
    assert lead["ts"] == T0 + 420  # where the spans end
    assert lead_bytes(list(recording.read(tmp_path / "saved.jsonl"))) == [dump_lead(lead)]


def test_a_damaged_line_is_reported_and_a_useless_file_is_refused(saved):
    sound = lines(shop("route"))
    answer = ask(saved(b'{"resourceSpans": [\n'[:-2] + b"\n" + sound))
    assert names_in(answer.lead)[0] == "catalog"
    assert "line 1 of spans.json is not traces in JSON" in answer.lacked[0]
    assert "cut short" in ask(saved(gzip.compress(sound)[:-20])).lacked[0]
    for data, at, problem in (
        (b"", None, "it is empty"),
        (orjson.dumps({"resourceLogs": ["x" * 99]}), None, "it has no `resourceSpans`"),
        (sound, T0 - 60, "no span is of this time: they run from 2023-11-14T22:15:00Z"),
    ):
        with pytest.raises(BlamerankError, match=problem):
            ask(saved(data), at)


def test_replay_and_a_suite_take_spans_beside_a_recording(saved, tmp_path, cli):
    spans = saved(lines(shop("killed")))
    write_recording(tmp_path / "one.jsonl", [ALERT])
    label = {"recording": "one.jsonl", "spans": spans.name, "alert_id": "a1", "root_cause": "x"}
    saved(orjson.dumps([label]), "labels.json")
    [trial] = run_suite(find_suites([tmp_path])[0], EngineSettings(), {})
    assert names_in(trial.first)[0] == "checkout"
    replayed = cli("replay", tmp_path / "one.jsonl", "--spans", spans, "--json")
    assert replayed.stdout.encode().strip() == dump_lead(trial.first)


@pytest.mark.extended
def test_the_labelled_incidents_with_spans(shared):
    right, wrongly_sure = {}, 0
    for suite in find_suites([shared / "spans"]):
        for trial in run_suite(suite, EngineSettings(), {}):
            is_right = names_in(trial.first)[:1] == [trial.label.root_cause]
            right[suite.name] = right.get(suite.name, 0) + is_right
            wrongly_sure += not is_right and "(high, " in trial.first["prompt"]
    assert right["spans-boutique"] >= 35 and right["spans-trainticket"] >= 22 and wrongly_sure <= 1
