"""CSV exports and call graphs, as Grafana, spreadsheets and people write them."""

from zoneinfo import ZoneInfo

import orjson
import pytest

from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.events import Sample
from blamerank.consumer.sources.files.edges import read_edges
from blamerank.consumer.sources.files.samples import Hints, read_exports

START = 1_700_000_000.0  # 2023-11-14T22:13:20Z


@pytest.fixture
def read(tmp_path):
    def read(text, name="x.csv", **hints):
        (tmp_path / name).write_text(text, newline="")
        return read_exports([tmp_path / name], Hints(**hints))

    return read


def wide(columns):
    header = ",".join('"' + name.replace('"', '""') + '"' for name in columns)
    return f"Time,{header}\n{START},{','.join(map(str, columns.values()))}\n"


def values(export):
    """The last value of each series, by `[caller>]service[/pod] kpi`."""
    found = {}
    for event in export.events:
        if isinstance(event, Sample):
            whose = event.service + (f"/{event.instance}" if event.instance else "")
        else:
            whose = f"{event.caller}>{event.callee}"
        found |= {f"{whose} {kpi}": value for kpi, value in event.kpis.items()}
    return found


@pytest.mark.parametrize(
    "text",
    [
        "time,my_app_latency-90,my_app_call_rate,time.1\n1700000000,0.25,1500,1700000000\n",
        "\ufeffExport of today\r\n\r\nTime;my_app_latency_p90;my_app_load;\r\n"
        "14.11.2023 22:13:20;0,25;1.500,0;\r\n;;\r\n",
        'timestamp\tmy_app_workload\tmy_app_latency-90\tmy_app_cpu\n1700000000000\t"1,500.0"\t2.5e-1\tN/A',
        "time,my_app_latency-90,my_app_load\n11/14/2023 10:13:20 PM,0.25,1500\n",
        "date, time, my_app_latency-90, my_app_load\n2023-11-14, 22:13:20, .25, 1500\n",
        'sep=,\n"Time","my_app p90","my_app - requests"\n2023-11-14 22:13:20,250 ms,1.5K req/s\n',
        "Time,p90 latency (ms) my_app,my_app_RPS,my_app_cpu\n"
        "Tue Nov 14 2023 17:13:20 GMT-0500 (Eastern Standard Time),250,1.50 K,\n",
        "```csv\nTIME,MY_APP_LATENCY_P90,MY_APP_LOAD\n1700000000,\uff10.25,1500\n```\n",
        "ts,service,latency_p90_ms,throughput\n1700000000,my_app,250,1500\n",
        "time,app,metric,value\n1700000000,my_app,latency_p90,0.25\n1700000000,my_app,rps,1500\n",
        "Time,Metric,Value\n1700000000,my_app p90,250 ms\n1700000000,my_app load,90000 req/m\n",
    ],
)
def test_csv_as_people_save_it(read, text):
    assert read(text).events == [Sample(START, "my_app", {"latency_p90": 0.25, "call_rate": 1500})]


POD = "cart-7d4b9c6f5-x2x9z"


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (
            {
                "web_latency_ms": 120,
                "web_p95_latency": 0.3,
                "Web_CPU_usage": "20%",
                "web mem": "2 MiB",
            },
            {"web latency_mean": 0.12, "web latency_p95": 0.3, "web cpu": 0.2, "web memory": 2**21},
        ),
        (
            {"load-generator_cpu": "250m", "error-page - errors (%)": 5, "web-cpu": 1},
            {"load-generator cpu": 0.25, "error-page error_ratio": 0.05, "web cpu": 1},
        ),
        (
            {"web_cpu": 1, "web_mem": 2, "web_gc_latency": 3, "web_open_files": 4},
            {"web cpu": 1, "web memory": 2, "web gc_latency": 3, "web open_files": 4},
        ),
        ({"a_open_files": 1, "b_open_files": 2}, {"a open_files": 1, "b open_files": 2}),
        ({"a_errors": 7, "a_memory": "40%"}, {"a error_count": 7, "a ratio_of_memory": 0.4}),
        (
            {'cpu{service="web"}': 1, 'cpu{service="web-metrics"}': 2},
            {"web cpu": 1, "web-metrics cpu": 2},
        ),
        ({"web -> cart latency": 1}, {"web>cart latency_mean": 1}),
        (
            {"lb_web": "1 s", "web_cart": "2 s"},
            {"lb>web latency_mean": 1, "web>cart latency_mean": 2},
        ),
        (
            {
                f'container_memory_working_set_bytes{{container="{c}", pod="{POD}"}}': 5
                for c in "ab"
            },
            {f"cart/{POD} memory": 10},
        ),
        (
            {
                f'container_memory_rss{{container="{c}", pod="{POD}"}}': v
                for c, v in [("a", 4), ("", 9), ("b", 5)]
            },
            {f"cart/{POD} memory": 9},
        ),
        (
            {'rpc_duration_milliseconds{quantile="0.99", service="cart"}': 80},
            {"cart latency_p99": 0.08},
        ),
        ({'{client="web", server="cart"}': "3 req/s"}, {"web>cart call_rate": 3}),
        ({'node_load1{instance="n1:9100", job="node-exporter"}': 2}, {"node/n1 node_load1": 2}),
        (
            {
                f'{{namespace="{n}", service="{s}"}}': 1
                for n, s in [("qa", "a"), ("p", "a"), ("p", "b")]
            },
            {"qa/a value": 1, "a value": 1, "b value": 1},
        ),
    ],
)
def test_headers(read, columns, expected):
    export = read(wide(columns))
    assert values(export) == expected
    assert sorted(column.title for column in export.columns) == sorted(columns)


def test_a_raw_counter_becomes_a_rate_across_a_restart(read):
    rows = "".join(f"{START + 10 * n},{v}\n" for n, v in enumerate([100, 150, 200, 250, 20, 70]))
    export = read('time,"http_requests_total{job=""cart""}"\n' + rows)
    assert [event.kpis["call_rate"] for event in export.events] == [5, 5, 5, 2, 5]


def test_where_the_file_names_no_kpi_the_flag_does_or_else_the_guess_is_admitted(read):
    text = wide({"web": 1, "my_app": 2})
    assert values(read(text, kpi="latency_p95")) == {"web latency_p95": 1, "my_app latency_p95": 2}
    titled = read(wide({"web": 1}), "Request latency p99-data-2023-11-14 22_13_20.csv")
    assert values(titled) == {"web latency_p99": 1}
    assert "guessed from the file's name" in str(titled.columns[0])
    assert "--kpi" in str(read(text).columns[0])
    assert values(read(wide({"cpu": 1}), service="web")) == {"web cpu": 1}


def test_whatever_is_skipped_or_assumed_is_said(read):
    rows = "0,2023-11-14 23:13:20,1,1,,fine\n1,2023-11-14 23:13:20,2,1,,ok\n"
    text = ",time,a_cpu,cpu,b_cpu,note\n" + rows
    notes = "\n".join(read(text).notes)
    for expected in ("column 1:", "'cpu': it names no", "'b_cpu'", "'note'", "UTC", "repeat"):
        assert expected in notes
    assert read(text, zone=ZoneInfo("Europe/Berlin")).events == [Sample(START, "a", {"cpu": 2})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a_cpu\n1\n", "no header with a `time` column"),
        ("time,a_cpu\n1,1\n2,high\n", "line 3: 'high' in column 'a_cpu'"),
        ("time,a_cpu\n01/02/2024 10:00,1\n", "line 2: time '01/02/2024 10:00'"),
        ("time,a_cpu\n45365.417,1\n", "spreadsheet's day number"),
        ("time,a_cpu\n1.7E+09,1\n", "rounded by a spreadsheet"),
        ('time,a_cpu\n1,"1,234"\n', "line 2: '1,234'"),
        ("time,a_cpu\n1,0,5\n", "line 2: it has 3 cells"),
        ("time,a_mem,a_memory\n1,1,2\n", "two columns"),
        ("time,a_latency\n1,5 ms\n2,7\n", "line 3: column 'a_latency' has both"),
        ("time,a_latency\n1,5 parsecs\n", "line 2: '5 parsecs'"),
        ("time,a_cpu,time,b_cpu\n1,1,2,1\n", "time columns differ"),
        ("time,cpu\n1,1\n", "--service"),
        ("time,service,cpu\n1,a,1\n1,a,2\n", "line 3: 'a' already has"),
    ],
)
def test_an_ambiguous_csv_names_the_cause(read, text, message):
    with pytest.raises(BlamerankError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "web,cart\nclient,server\n",
        "callee,caller\ncart,web\nserver,client\n",
        "Our services\n\nCaller;Callee\r\nweb;cart\r\nclient;server",
        ",source,destination,weight\n0,web,cart,1\n1,client,server,0.5\n",
        "service\tdepends_on\nweb\tcart\nclient\tserver\n",
        "# calls\nweb -> cart\nclient->server\n",
        "web,cart,12\nclient,server,3\nweb,cart,1\n",
    ],
)
def test_edges(tmp_path, text):
    (tmp_path / "edges").write_text(text, newline="")
    assert read_edges(tmp_path / "edges") == [("web", "cart"), ("client", "server")]


@pytest.mark.parametrize("text", ["upstream,downstream\na,b", "a,b,c", "caller,callee\na,", "\n"])
def test_edges_that_could_be_misread_are_refused(tmp_path, text):
    (tmp_path / "edges").write_text(text)
    with pytest.raises(BlamerankError, match=r"caller|no edges"):
        read_edges(tmp_path / "edges")


def test_import_joins_panels_and_prints_what_it_took_each_column_for(cli, tmp_path):
    (tmp_path / "CPU-data-1.csv").write_text(wide({"web": 1, "cart": 2}))
    (tmp_path / "b.csv").write_text(wide({"Cart": "40 ms", "cart": "40 ms"}))
    (tmp_path / "edges").write_text("Web,cart\ncart,db\n")
    result = cli("import", "CPU-data-1.csv", "b.csv", "--edges", "edges", cwd=tmp_path)
    events = [orjson.loads(line) for line in result.stdout.splitlines()]
    assert [(e["caller"], e["callee"]) for e in events[:2]] == [("web", "cart"), ("cart", "db")]
    assert (events[2]["service"], events[2]["kpis"]) == ("cart", {"cpu": 2, "latency_mean": 0.04})
    for expected in ("'web': cpu of web", "'Cart': latency_mean of cart", "no column: db"):
        assert expected in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        f"time,service,cpu\n{START},total,1\nTotal,,7\nAverage:,,3\n",
        f"service,time,cpu\ntotal,{START},1\nGrand total,,7\n",
    ],
)
def test_a_row_of_totals_is_skipped_with_a_note(read, text):
    export = read(text)
    assert values(export) == {"total cpu": 1} and "skipped line 3" in export.notes[0]
