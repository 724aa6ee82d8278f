import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blamerank.consumer.logs.lines import read_line
from blamerank.consumer.logs.masks import mask

SECRET = "hunter2Swordfish"
LEAKS = [
    "dial postgres://app:{}@db:5432/shop failed",
    "dial redis://:{}@cache:6379 failed",
    "dial amqp://app:p@ss/{}@queue failed",
    "clone https://{}@git.example.com/shop failed",
    "open app:{}@tcp(db:3306)/shop failed",
    "login failed password={} user=ann",
    "login failed DB_PASSWORD: {}",
    "login failed password='two words {}' user=ann",
    'login failed "passwd": "a \\" {}"',
    'body {{\\"client_secret\\":\\"a {}\\"}} refused',
    'cut short "password":"a {}',
    "Server=db;User Id=app;Pwd={};",
    "GET /pay?access_token={}&page=2 failed",
    "GET /maps?key={} failed",
    "GET /login?next=%2F%3Ftoken%3D{} failed",
    "X-Api-Key: {}",
    "apiKey => {}",
    "AWS_SECRET_ACCESS_KEY={}",
    "Authorization: Bearer {}",
    "authorization=Basic {}",
    "map[Authorization:[Bearer {}]]",
    "sent bearer {} upstream",
    "Cookie: theme=dark; sid={}",
    "mysql --password {} exited",
    "curl -s -u app:{} http://cart failed",
    "redis-cli -h cache -a {} ping failed",
    "mysqladmin -uroot -p{} ping failed",
    "Authorization: Negotiate {}",
    "invalid token {}",
    "the password is {}",
    "CREATE USER app IDENTIFIED BY '{}'",
    "<password>{}</password>",
    "bad signature on eyJhbGciOiJIUzI1NiJ9.{}.c2lnbmF0dXJl",
    "push with ghp_{}0000 denied",
    "charge with sk_live_{} denied",
    "POST https://hooks.slack.com/services/T0/B0/{} failed",
    "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    "rejected Zx81{}Qm4Lp0Vb7Ty2Hd5",
    "cannot mail {}@example.com",
    "cannot mail <ann+{}@mail.example.co.uk>.",
    "GET /users?mail={}%40example.com failed",
    '{{"msg":"cannot mail {}\\u0040example.com"}}',
    '{{"log":"{{\\"msg\\":\\"bad\\",\\"error\\":\\"password={}\\"}}"}}',
    'level=error msg="login failed" err="token={}"',
    "pass\x1b[0mword={}",
    "Command '['mysql', '-uroot', '-p{}', 'shop']' returned 1",
    'exec ["pg_dump","--password","{}"] failed',
    "Command ['curl', '-u', 'app:{}', 'http://cart'] failed",
    "exec [redis-cli -a {} ping] failed",
    "args=('redis-cli', '-a', '{}')",
    "curl -uapp:{} http://cart failed",
    "curl --user=app:{} http://cart failed",
    "sshpass -p {} ssh db failed",
    "docker login -u ci -p {} failed",
    "Authorization: SSWS {}",
    "Proxy-Authorization: sso-key app:{}",
    'Authorization: Digest username="app", realm="shop", response="{}"',
    "Authorization: AWS4-HMAC-SHA256 Credential={0}/s3, SignedHeaders=host, Signature={0}",
    "login failed password=b'two {}'",
    "headers [(b'host', b'cart'), (b'x-api-key', b'{}')]",
    "form {{b'password': b'a {}'}}",
    'Config {{ password: Some("a {}") }}',
    'token: []byte("a {}")',
    "SECRET_KEY_BASE={}",
    "SECRET_KEY_FALLBACKS={}",
    "authorization=OAuth2 {}",
    '{{"user[password]"=>"{}"}}',
    '{{"name":"Authorization","value":"Key {}"}}',
    '{{"ParameterKey":"DbPassword","ParameterValue":"{}"}}',
    "cannot run [mysql, -uroot, -p{}, shop]",
    "cannot run [pg_dump, --password, {}]",
    "mysql -u root -p'a {}' shop",
    "sync -password {} failed",
    "dbPass={}",
    "DBPASS={}",
    "passwordHash: {}",
    'Parameters: {{"password_confirmation"=>"a {}"}}',
    'env [{{"name":"DB_PASSWORD","value":"a {}"}}] refused',
    'env [{{\\"name\\": \\"API_KEY\\", \\"value\\": \\"{}\\"}}] refused',
    'env [{{"value":"{}","name":"DB_PASSWORD"}}] refused',
    "env [{{Name:DB_PASSWORD Value:{} ValueFrom:nil}}] refused",
    'attribute {{"key":"db.password","value":{{"stringValue":"{}"}}}} refused',
    '{{"@t":"1","@l":"Error","@mt":"Login with {{Password}} failed","Password":"a {}"}}',
    "word " * 178 + "password='" + "a " * 400 + "{}' failed",
]


@pytest.mark.parametrize("line", LEAKS)
def test_a_secret_is_gone_from_the_line(line):
    text = read_line(line.format(SECRET)).text
    assert SECRET not in text and "***" in text


@pytest.mark.parametrize(
    "line",
    [
        "cannot refresh token: connection refused",
        "Access denied for user 'app'@'10.0.0.7' (using password: YES)",
        "dial tcp: lookup token-service on 10.96.0.10:53: no such host",
        "GET http://auth:8080/login failed",
        "GET http://cart:8080/users/@me failed",
        "pull shop/cart@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
        "Basic authentication failed; bearer token expired",
        "AbstractAutowireCapableBeanFactoryPostProcessor@27494e46 failed",
        "duplicate key: orders_pkey",
        "cannot create session: too many open files",
        "cannot open session: database is locked",
        "call to auth: i/o timeout",
        "fetch token: x509: certificate has expired",
        "read secret: open /run/db: no such file",
        "org.acme.OAuth2AuthorizationCodeGrantFilterV2Exception: denied",
        "password_length=4 token_url=http://auth/token max_tokens_used=7 bypass=true",
        'env [{"name":"DB_HOST","value":"db"}] refused',
        "missing ['username', 'password', 'email']",
        "mysql -h db -P 3306 -p shop; docker run -p 8080:80 cart",
        "DB_PASSWORD_FILE=/run/db is missing; TOKEN_REFRESH_FAILED: gone",
        "getty@tty1.service failed",
    ],
)
def test_a_line_without_a_secret_keeps_its_cause(line):
    assert mask(line) == line


def test_the_host_behind_credentials_is_kept():
    assert mask("postgres://app:pw@db.shop.svc:5432/x") == "postgres://***@db.shop.svc:5432/x"
    assert mask("rabbit@mq-0.mq.shop.svc.cluster.local") == "***@mq-0.mq.shop.svc.cluster.local"


PIECES = [*"=:@\"'\\ \n{}[]", "password", "token", "://", "a.io", "x1", "bearer ", "***", "cookie"]


@given(st.lists(st.sampled_from(PIECES + [leak.format(SECRET) for leak in LEAKS])).map("".join))
def test_a_line_that_was_read_reads_the_same_again(line):
    level, text = read_line(line)
    assert read_line(text, level) == (level, text)


@pytest.mark.parametrize(
    "unit",
    [
        *("a", "a.", "a@", "a@a.", "a-", "1", "a1", "://", "://a:", "a:", "\\", '"', " ", "%40"),
        *("token", 'token="', "token=[", "token ", "cookie=a; ", "--", "eyJ", "sk-", "basic "),
        *(
            'token \\"',
            "-----BEGIN ",
            "a:@tcp",
            "bearer ",
            "token a",
            "curl ",
            "mysql ",
            "redis-cli ",
            "<password>",
            *("authorization: a b=", 'value:"', "('a", "token={", "token=a(", "mongo -"),
        ),
    ],
)
def test_hostile_text_is_masked_in_linear_time(unit):
    """A quadratic pattern would take 256 times as long on 16 times the text."""
    hints = " @tcp( private cookie authorization bearer basic token -- </ hooks eyj value ', pw"

    def cost(size):
        text, costs = unit * (size // len(unit)) + hints, []
        for _ in range(2):
            started = time.thread_time()
            mask(text)
            costs.append(time.thread_time() - started)
        return min(costs)

    assert cost(32_000) < 80 * cost(2_000)
