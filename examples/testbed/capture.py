"""A saved run: its labels, and what Prometheus held. The recorder adds spans, logs and alerts."""

import shutil
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import msgspec

from blamerank import BlamerankError, Lead
from blamerank.consumer.streams.private import free_port

_LABELS, _SAMPLES, _LEADS = "labels.json", "prometheus.tar.gz", "leads.jsonl"
_EXPORT_LAG_S = 10.0  # the SDK sends a batch every 5 s


class FirstAlert(msgspec.Struct):
    name: str
    at: float  # when it began to fire; all times are Unix seconds
    labels: dict[str, str]


class Injected(msgspec.Struct):
    kind: str
    target: str
    causes: list[str]
    calm_since: float  # when the fault before had ended, or the run began
    started: float
    ended: float
    alert: FirstAlert | None


class Happened(msgspec.Struct):
    kind: str
    target: str
    started: float
    ended: float


class Labels(msgspec.Struct):
    seed: int
    started: float
    ended: float
    faults: list[Injected] = []
    harmless: list[Happened] = []


def save(saved: Path, labels: Labels, snapshot: Path, leads: list[Lead] | None) -> None:
    """Each file is replaced whole, the labels last, so that a run can be scored as it goes."""
    partial = saved / "partial"
    with tarfile.open(partial, "w:gz", compresslevel=6) as archive:
        for path in sorted(filter(Path.is_file, snapshot.rglob("*"))):
            entry = tarfile.TarInfo(str(path.relative_to(snapshot)))  # with no owner
            entry.size = path.stat().st_size
            with path.open("rb") as file:
                archive.addfile(entry, file)
    partial.replace(saved / _SAMPLES)
    if leads is not None:
        partial.write_bytes(msgspec.json.Encoder().encode_lines(leads))
        partial.replace(saved / _LEADS)
    partial.write_bytes(msgspec.json.format(msgspec.json.encode(labels), indent=1) + b"\n")
    partial.replace(saved / _LABELS)


def read_labels(saved: Path) -> Labels:
    try:
        return msgspec.json.decode((saved / _LABELS).read_bytes(), type=Labels)
    except (OSError, msgspec.DecodeError) as error:
        raise BlamerankError(f"{saved} is not a saved run: {error}") from None


def read_leads(saved: Path) -> list[Lead]:
    try:
        return msgspec.json.Decoder().decode_lines((saved / _LEADS).read_bytes())
    except (OSError, msgspec.DecodeError) as error:
        raise BlamerankError(f"{saved} holds no leads of a live blamerank: {error}") from None


def span_files(saved: Path, since: float, until: float) -> list[Path]:
    """Those that may hold spans of this time. Each is named by the minute in which they came."""
    if not (files := sorted(saved.glob("spans/*.jsonl.gz"))):
        raise BlamerankError(f"{saved} holds no spans")
    return [it for it in files if since <= int(it.name.partition(".")[0]) <= until + _EXPORT_LAG_S]


@contextmanager
def serving(saved: Path) -> Iterator[str]:
    """The URL of a Prometheus that holds a copy of the run's samples."""
    if not shutil.which("prometheus"):
        raise BlamerankError("reading a saved run needs prometheus: apt install prometheus")
    with ExitStack() as stack:
        folder, listen = Path(stack.enter_context(TemporaryDirectory())), f"127.0.0.1:{free_port()}"
        try:
            with tarfile.open(saved / _SAMPLES) as archive:
                archive.extractall(folder / "data", filter="data")
        except (OSError, EOFError, tarfile.TarError) as error:
            raise BlamerankError(f"cannot read {saved / _SAMPLES}: {error}") from None
        (folder / "prometheus.yml").touch()
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]
        command = ["prometheus", *options, f"--web.listen-address={listen}"]
        server = stack.enter_context(subprocess.Popen(command, cwd=folder))
        stack.callback(server.kill)
        while not _is_ready(f"http://{listen}"):
            with suppress(subprocess.TimeoutExpired):
                raise BlamerankError(f"Prometheus ended with status {server.wait(0.05)}")
        yield f"http://{listen}"


def _is_ready(url: str) -> bool:
    try:
        return httpx.get(f"{url}/-/ready", trust_env=False).is_success
    except httpx.TransportError:
        return False
