"""A lab of real programs on loopback. From the checkout: python -m examples.testbed"""

import io
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from blamerank import BlamerankError
from examples.testbed import capture, score

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def run(
    context: typer.Context,
    faults: Annotated[int, typer.Option(min=0, help="Inject this many faults, then stop.")] = 0,
    baseline: Annotated[float, typer.Option(min=0, help="Seconds before the first.")] = 240.0,
    calm: Annotated[float, typer.Option(min=0, help="Seconds of calm between two.")] = 240.0,
    seed: Annotated[int, typer.Option(help="Sets the order of faults and harmless events.")] = 0,
    skip: Annotated[int, typer.Option(min=0, help="Start this far into that order.")] = 0,
    save: Annotated[Path | None, typer.Option(help="Save the run in this new folder.")] = None,
    live: Annotated[bool, typer.Option(help="Send the alerts to a `blamerank run`.")] = True,
    otel: Annotated[bool, typer.Option("--otel", help="Send it spans and logs too.")] = False,
    jaeger: Annotated[bool, typer.Option("--jaeger", help="Run Jaeger, which it polls.")] = False,
    metrics: Annotated[bool, typer.Option(help="Let it poll Prometheus.")] = True,
    record: Annotated[Path | None, typer.Option(help="Save its events as a recording.")] = None,
) -> None:
    """Start the lab. Without --faults, you type them."""
    if context.invoked_subcommand:
        return
    if not live and (otel or record):
        raise BlamerankError("--otel and --record need a live blamerank: leave out --no-live")
    if not (metrics or otel or jaeger):
        raise BlamerankError("--no-metrics leaves nothing to read: add --otel or --jaeger")
    if save and save.exists():
        raise BlamerankError(f"{save} exists: name a new folder")
    try:  # scoring a saved run needs none of the lab's packages
        from examples.testbed.experiment import Experiment, planned_faults, typed_faults
        from examples.testbed.lab import running
    except ModuleNotFoundError as error:
        raise BlamerankError(f"{error}: pip install -c constraints.txt -e '.[lab]'") from None
    with ExitStack() as stack:
        saved = save or Path(stack.enter_context(TemporaryDirectory()))
        lab = stack.enter_context(
            running(saved, live=live, otel=otel, jaeger=jaeger, metrics=metrics)
        )
        for host in ("haproxy", "prometheus", "alertmanager", *sorted(lab.programs.optional)):
            print(f"{host:13}{lab.url(host)}")
        experiment, outcomes = Experiment(lab, saved, seed + skip), []
        with suppress(KeyboardInterrupt):
            for fault in planned_faults(seed, skip, faults) if faults else typed_faults():
                if faults:
                    experiment.calm(calm if experiment.labels.faults else baseline)
                injected = experiment.inject(fault)
                experiment.save()
                if live:
                    outcomes.append(outcome := score.first_lead(injected, lab.leads()))
                    print(outcome)
                    if outcome.lead and not faults:
                        print(outcome.lead["prompt"])
                else:
                    print(score.say_fault(injected))
        experiment.save()
        if outcomes:
            print(score.say_total(outcomes))
        if record:
            command = ["-m", "blamerank", "record", str(record), "--redis", lab.redis_url()]
            subprocess.run([sys.executable, *command], check=True)


@app.command("score")
def score_runs(
    runs: list[Path],
    alone: Annotated[bool, typer.Option("--alone", help="Hide the earlier faults.")] = False,
    live: Annotated[bool, typer.Option("--live", help="Score the leads given live.")] = False,
    calm: Annotated[bool, typer.Option("--calm", help="Ask just before each fault.")] = False,
    spans: Annotated[bool, typer.Option("--spans", help="Read the saved spans too.")] = False,
    metrics: Annotated[bool, typer.Option(help="Read the saved metrics.")] = True,
) -> None:
    """Score saved runs, by asking blamerank at each fault's first alert."""
    if alone + live + calm > 1:
        raise BlamerankError("give one of --alone, --live and --calm")
    if live and (spans or not metrics):
        raise BlamerankError("--live scores leads that are already given: it reads nothing anew")
    if not (metrics or spans):
        raise BlamerankError("--no-metrics leaves nothing to read: add --spans")
    if calm:
        confidences = []
        for saved in runs:
            for events, lead in score.asked_in_calm(saved, metrics=metrics, spans=spans):
                print(f"after {events:23} {score.say_lead(lead)}")
                confidences.append(score.first_suspect(lead)[1])
        alarms = sum(confidence in ("medium", "high") for confidence in confidences)
        print(f"{alarms} of {len(confidences)} calm moments got a suspect above `low`.")
        return
    outcomes = []
    for saved in runs:
        asked = score.asked(saved, alone=alone, metrics=metrics, spans=spans)
        for outcome in score.given_live(saved) if live else asked:
            print(outcome)
            outcomes.append(outcome)
    print(score.say_total(outcomes))


@app.command()
def serve(saved: Path) -> None:
    """Start a Prometheus on a saved run, for your own queries or `blamerank ask`."""
    labels = capture.read_labels(saved)
    with capture.serving(saved) as url, suppress(KeyboardInterrupt):
        for fault in labels.faults:
            at = fault.alert.at if fault.alert else fault.ended
            print(f"{score.say_fault(fault)} blamerank ask --prometheus {url} --at {at:.0f}")
        print(f"Serving {url} until Ctrl-C.")
        signal.pause()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop the servers either way
    if isinstance(sys.stdout, io.TextIOWrapper):  # a run of an hour is followed in its log
        sys.stdout.reconfigure(line_buffering=True)
    try:
        app()
    except BlamerankError as error:
        sys.exit(f"testbed: {error}")
