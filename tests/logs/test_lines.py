import json
import re
from pathlib import Path

import pytest

from blamerank.consumer.logs.lines import MAX_TEXT_CHARS, excerpt, read_line
from blamerank.consumer.logs.templates import shape_of
from blamerank.consumer.sources.logs.folding import is_trouble
from blamerank.consumer.sources.logs.logql import TROUBLE_WORDS
from blamerank.consumer.text import flatten

MISREAD = Path(__file__).parents[3] / "shared" / "misjudged" / "lines.jsonl"
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1\n    pay()\nOSError: full'
LINES = [
    ('{"level":"error","msg":"pay","err":"refused","id":"7"}', "error", "pay: refused"),
    ('\ufeff{"Severity":"WARNING","Message":"slow"}\r\n', "warning", "slow"),
    ('{"level":50,"msg":"pay","err":{"message":"full"}}', "error", "pay: full"),
    ('{"log":{"level":"warn"},"message":"slow","peer":"db"}', "warning", "slow peer=db"),
    ('{"log":"E0102 15:04:05.000001 1 a.go:7] full\\n","stream":"x"}', "error", "a.go:7] full"),
    ('{"error":"cart is \\"down\\"","message":"request error","ses', "error", None),
    ('{"level":"info","msg":"0 failed"}', "info", "0 failed"),
    ('ts=1 level=warn msg="slow \\"disk\\"" took=3s', "warning", 'slow "disk"'),
    ("2026-03-01 10:00:00.120 ERROR 1 --- [main] a.B : x", "error", "ERROR 1 --- [main] a.B : x"),
    ("2026-03-01T10:00:00Z\tinfo\tflag --level=error", "info", "info flag --level=error"),
    ("2026/03/01 10:00:00 [emerg] 1#1: bind()", "fatal", "[emerg] 1#1: bind()"),
    ("2026-03-01 10:00:00.120 UTC [7] FATAL:  no role", "fatal", "[7] FATAL: no role"),
    ("2026-03-01T10:00:00+08:00 8 [Warning] full", "warning", "8 [Warning] full"),
    ("\x1b[31mERROR\x1b[0m:root:full", "error", "ERROR:root:full"),
    ('{"s":"E","msg":"write","attr":{"error":"full"}}', "error", "write: full"),
    ('2026-03-01T10:00:00Z stdout F {"level":"warn","msg":"slow"}', "warning", "slow"),
    ("1:M 01 Mar 2026 10:00:01.123 # WARNING overcommit", "warning", "WARNING overcommit"),
    ("fail: Shop.Cart[0]", "error", None),
    ("lookup cart: no such host", "error", None),
    ("java.lang.NullPointerException", "error", None),
    ("panic: nil map", "fatal", None),
    ('10.0.0.1 "GET / HTTP/1.1" 503 0', "error", None),
    ('10.0.0.1 "GET / HTTP/1.1" 200 503', "info", None),
    ("done, errors=0 timeout=5s", "unknown", None),
    ("Log file rotated", "unknown", None),
    (TRACEBACK, "error", "Traceback (most recent call last): OSError: full"),
    ("\tat shop.ErrorHandler.run(ErrorHandler.java:7)", "debug", ""),
]


@pytest.mark.parametrize(("line", "level", "text"), LINES)
def test_the_level_and_the_text_are_found(line, level, text):
    found = read_line(line)
    assert found.level == level and text in (None, found.text)
    if level in ("warning", "error", "fatal"):
        assert re.search(TROUBLE_WORDS, line), "Loki would not be asked for it"


# Each holds a word of trouble, and reports none.
HARMLESS = [
    '{"ts":1.5,"caller":"a.go:8","msg":"Cleared failed pods","v":0}',
    '{"@t":"2026-03-01T10:00:00Z","@mt":"Requeued {Count} failed jobs","Count":3}',
    '{"severityNumber":9,"body":"requeued failed jobs"}',
    '{"status":"info","message":"requeued failed jobs"}',
    "INFO GET /cart 512 bytes",
    '{"@level":"info","@message":"requeued failed jobs"}',
    '{"message":"Requeued failed jobs","level":200}',
    '{"severity_text":"INFO","body":"requeued failed jobs"}',
    '{"request":"GET / HTTP/2.0","status":200,"http_referer":"/search?q=error"}',
    '{"method":"GET","uri":"/","status":404,"error":"code=404, message=Not Found"}',
    '{"job":"sync","last_error":null,"status":500}',
    '{"level":"info","msg":"error budget recalculated","context":{"level":"error"}}',
    "I20260301 10:00:01.123456 1402 raft.cpp:77] Compacted the failed files",
    "2026-03-01 10:00:01.123 UTC [44] STATEMENT:  update jobs set state = 'failed'",
    "2026-03-01 10:00:01 UTC:10.0.3.7(51234):shop@orders:[44]:LOG:  select 'failed'",
    "2026-03-01T10:00:01.1Z 0 [System] [MY-010229] [Server] Starting XA crash recovery...",
    "1:M 01 Mar 2026 10:00:01.123 * Clear FAIL state for node abc",
    '10.0.0.9 - - [01/Mar/2026:10:00:01 +0000] "GET /?is=failed HTTP/1.1" 200 157 "-" "curl"',
    "[2026-03-01 10:00:01.123][21][info][upstream] error handlers reloaded",
    "10:00:01.123 [heartbeat | cart group one] INFO  c.e.Sync - retried a failed batch",
    "[2026-03-01 10:00:01,123: INFO/ForkPoolWorker-2] requeued failed jobs",
    "2026-03-01T10:00:01.123Z - info: requeued failed jobs",
    "[Nest] 1  - 03/01/2026, 10:00:01 AM     LOG [Jobs] requeued failed jobs",
    "1.7e+09\tinfo\tjobs/a.go:12\trequeued failed jobs",
    "2026-03-01 10:00:01.1234|INFO|Shop.Jobs|Requeued failed jobs",
    "2026-03-01 10:00:01, Info                  Jobs   Requeued failed jobs",
    "2026-03-01T10:00:01Z pid=1 tid=4f1c class=Retry elapsed=0.2 INFO: 3 failed",
    "[2026-03-01T10:00:01+00:00] app.INFO: Requeued failed jobs [] []",
    "2026.03.01 10:00:01.123456 [ 48 ] {} <Information> Requeued failed jobs",
    "[Sun Mar 01 10:00:01.1 2026] [core:notice] [pid 1] httpd -E error.log",
    'Mar  1 10:00:01 box jobs[7]: level=info msg="requeued failed jobs"',
    "<14>1 2026-03-01T10:00:01Z box jobs 77 - - requeued failed jobs",
    "      Requeued 3 failed jobs",
    "    self._raise_timeout(err=e, url=url)",
    "sync finished: 120 rows, 0 errors, 0 failed",
    "wrote /var/log/error.log",
]
# Each with what must be left of it. Most hold no word of trouble, or are marked `info`.
TROUBLE = {
    '{"ts":1.5,"caller":"a.go:8","msg":"Sync aborted","err":"row is locked"}': "row is locked",
    '{"error_severity":"FATAL","message":"slots are reserved"}': "slots are reserved",
    '{"level":"info","msg":"record","record":{"error_severity":"ERROR","message":"full"}}': "full",
    '{"text":"x","record":{"level":{"name":"ERROR"},"message":"stale"}}': "stale",
    '{"message":"stale","level":400}': "stale",
    '{"severityNumber":17,"body":"stale"}': "stale",
    '{"PRIORITY":"3","MESSAGE":"stale","__CURSOR":"s=1"}': "stale",
    '{"level":"info","msg":"done","method":"GET","code":500}': "500",
    '{"level":"error","event":"a","exception":[{"exc_value":"db is gone"}]}': "a: db is gone",
    '{"path":"/a?b=c","response_code":503,"authority":"cart:80"}': "/a 503 peer=cart:80",
    '{"DownstreamStatus":502,"RequestPath":"/","ServiceName":"cart@file","level":"info"}': "=cart",
    '{"level":30,"req":{"method":"GET","url":"/a"},"res":{"statusCode":500}}': "GET /a 500",
    '{"level":"warn","msg":"slow","host":"db","port":5432}': "slow peer=db:5432",
    '{"@t":"1","@l":"Warning","@mt":"{Host} is slow","Host":"db"}': 'Host="db" is slow',
    '{"level":"ERROR","message":"a","thrown":{"message":"db: unknown"}}': "a: db: unknown",
    "method=GET path=/cart status=500 duration=12.1": "GET /cart 500",
    "E20260301 10:00:01.123456 1402 raft.cpp:77] Peer is behind": "Peer is behind",
    "1:M 01 Mar 2026 10:00:01.123 # Background saving terminated": "saving terminated",
    "03-01 10:00:00.123  77  91 E Prices: stale": "Prices: stale",
    "<11>1 2026-03-01T10:00:01Z box prices 77 - - stale": "stale",
    "<30>prices[7]: ERROR stale": "stale",
    "[2026-03-01 10:00:01] production.CRITICAL: stale [] []": "stale",
    "[Sun Mar 01 10:00:01.1 2026] [core:crit] [pid 1] scoreboard is full": "scoreboard",
    "10.0.0.9:512 [01/Mar/2026:10:00:01.1] www cart/<NOSRV> 0/-1/-1/-1/0 503 217 - -": "=cart",
    '[GIN] 2026/03/01 - 10:00:01 | 500 |  1.2ms | 10.0.0.9 | GET "/cart"': "500",
    'INFO:     10.0.0.9:51234 - "GET /cart HTTP/1.1" 502 Bad Gateway': "502",
    "I, [2026-03-01T10:00:01.1 #1]  INFO -- : Completed 503 Service Gone in 12ms": "503",
    "thread 'main' panicked at src/main.rs:12:5:": "panicked",
    "failed to read INFO from the cache": "failed",
    "cannot GET /prices 404": "404",
    "      System.TimeoutException: late": "late",
    "Caused by: java.lang.reflect.UndeclaredThrowableException: null": "null",
}


@pytest.mark.parametrize("line", HARMLESS)
def test_a_word_of_trouble_does_not_outweigh_the_format(line):
    assert not is_trouble(read_line(line))


@pytest.mark.parametrize(("line", "kept"), TROUBLE.items())
def test_trouble_is_found_where_the_format_marks_it(line, kept):
    found = read_line(line)
    assert is_trouble(found) and kept in found.text
    assert read_line(found.text, found.level) == found
    assert re.search(TROUBLE_WORDS, line), "Loki would not be asked for it"


@pytest.mark.skipif(not MISREAD.exists(), reason="they are not beside the checkout")
def test_the_lines_that_were_reported_as_misread():
    for row in map(json.loads, MISREAD.read_text().splitlines()):
        found, kept = read_line(row["line"]), row["want"].partition('"')[2].rstrip('"')
        assert is_trouble(found) == (row["want"] != "dropped") and kept in found.text, row


@pytest.mark.parametrize("wrappers", [3, 60])
@pytest.mark.parametrize("field", [None, "stack_trace", "exception"])
def test_a_long_stack_trace_keeps_its_cause(field, wrappers):
    frames = "\n\tat shop.Orders.save(Orders.java:7)" * 100
    causes = [f"shop.Layer{n}Exception: step {n} could not be done" for n in range(wrappers)]
    causes.append("java.net.ConnectException: db:5432 refused")
    stack = f"{frames}\nCaused by: ".join(causes) + frames
    line = json.dumps({"level": "ERROR", "msg": "lost", field: stack}) if field else stack
    text = read_line(line).text
    assert "Layer0" in text and text.endswith("db:5432 refused") and "Orders.java" not in text


def test_a_python_traceback_keeps_all_of_a_message_of_several_lines_once():
    message = '<RpcError:\n\tdetails = "db is full"\n>'
    stack = f'Traceback (most recent call last):\n  File "a.py"\n    pay()\nRpcError: {message}'
    attributes = {"exception.message": message, "exception.stacktrace": stack}
    found = read_line(f"cannot pay\n{stack}", "error", attributes)
    assert found.text == 'cannot pay RpcError: <RpcError: details = "db is full" >'
    assert read_line("lost", "error", {"exception.message": "<a.B object at 0x7f>"}).text == "lost"


def test_colour_codes_leave_nothing_behind_in_any_text():
    assert flatten("\x1b[1;32mRaise the pool size\x1b[0m") == "Raise the pool size"


def test_a_given_level_wins_unless_it_says_nothing():
    assert read_line("request failed", "Warning").level == "warning"
    assert read_line("request failed", "unknown").level == "error"


def test_a_long_line_is_cut_and_its_excerpt_keeps_the_cause_at_the_end():
    assert len(read_line("é " * 10**6).text) <= MAX_TEXT_CHARS
    short = excerpt("pay: " + "é" * 500 + ": disk full", 100)
    assert short.startswith("pay: ") and short.endswith("disk full") and len(short.encode()) <= 100


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("dial tcp: lookup cart on 10.96.0.10:53: no such host", ("cart",)),
        ('Get "http://cart.shop.svc:80/items/7": EOF', ("cart.shop.svc",)),
        ("postgres://***@db-1/shop refused", ("db-1",)),
        ("Error 111 connecting to redis:6379. Connection refused.", ("redis",)),
        ("HTTPConnectionPool(host='cart', port=80): Max retries", ("cart",)),
        ("getaddrinfo ENOTFOUND s12", ("s12",)),
        ("java.net.UnknownHostException: Cart", ("cart",)),
        ("503 UH outbound|80||cart.shop.svc.cluster.local", ("cart.shop.svc.cluster.local",)),
        ("could not connect to server on 'db'", ("db",)),
        ('could not translate host name "db" to address', ("db",)),
        ("slow peer=cart-7d4b9c6f5b-x2x9z", ("cart",)),
        ("main.go:42 dial tcp 10.0.0.7:80: the service is unavailable", ()),
    ],
)
def test_hosts_are_found_by_how_they_are_written(text, hosts):
    assert shape_of(text).hosts == hosts
