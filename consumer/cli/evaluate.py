"""`blamerank eval`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from blamerank.consumer.cli.display import note, print_json, print_table, progress
from blamerank.consumer.cli.options import ConfigOption, JsonOption, ProfileOption


def command(
    suites: Annotated[list[Path], typer.Argument(help="Folders with a labels.json, or of such.")],
    profile: ProfileOption = None,
    ablate: Annotated[bool, typer.Option("--ablate", help="Also rank without each step.")] = False,
    perturb: Annotated[
        bool, typer.Option("--perturb", help="Also rank under changes that keep the cause.")
    ] = False,
    feedback: Annotated[
        bool, typer.Option("--feedback", help="Also run with each label fed back as a verdict.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Score the ranker on labelled incidents, beside simple baselines."""
    from blamerank.consumer.cli.compiling import ensure_compiled
    from blamerank.consumer.errors import BlamerankError
    from blamerank.consumer.evaluation.report import evaluate
    from blamerank.consumer.evaluation.suites import find_suites
    from blamerank.consumer.settings import load_settings

    settings = load_settings(config, profile=profile).engine
    if (ablate or perturb) and settings.profile != "default":
        raise BlamerankError("--ablate and --perturb test the default profile; leave out --profile")
    found = find_suites(suites)
    ensure_compiled(settings.profile)
    with progress("Scoring", sum(len(suite.labels) for suite in found) * (1 + feedback)) as step:
        report = evaluate(found, settings, ablate, feedback, step, perturb)
    for warning in report["warnings"]:
        note(f"Warning: {warning}")
    if as_json:
        print_json(report)
    else:
        _print_tables(report)


def _print_tables(report: dict[str, Any]) -> None:
    suites = [*report["suites"].items(), ("mean", report["mean"])]
    print_table(
        f"Profile {report['profile']}: first leads (last: AC@1 of last revisions; ms: to lead)",
        ["suite", "n", "AC@1", "95%", "AC@3", "Avg@5", "MRR", "last", "ms"],
        [
            [
                name,
                str(row["incidents"]),
                f"{row['ac1']:.2f}",
                "{:.2f}-{:.2f}".format(*row["ac1_interval"]),
                *(f"{row[key]:.2f}" for key in ("ac3", "avg5", "mrr")),
                f"{row['last_revision']['ac1']:.2f}",
                f"{row['time_to_lead_ms']:.1f}",
            ]
            for name, row in suites
        ],
    )
    print_table(
        "Baselines: AC@1",
        ["suite", *report["mean"]["baselines"]],
        [[name, *(f"{b['ac1']:.2f}" for b in row["baselines"].values())] for name, row in suites],
    )
    for key, column in (("faults", "fault"), ("confidence", "confidence"), ("status", "status")):
        print_table(
            f"By {column}, over all incidents",
            [column, "n", "AC@1", "AC@3"],
            [
                [name, str(row["incidents"]), f"{row['ac1']:.2f}", f"{row['ac3']:.2f}"]
                for name, row in report[key].items()
            ],
        )
    _print_shown(report["shown"], "misses")
    if calibrated := report.get("calibration"):
        print_table(
            f"Calibration of the first suspect: expected error {calibrated['error']:.3f}",
            ["probability", "n", "mean", "right"],
            [
                [name, str(row["incidents"]), f"{row['probability']:.2f}", f"{row['right']:.2f}"]
                for name, row in calibrated["bins"].items()
            ],
        )
    if perturbed := report.get("perturbed"):
        before, change = perturbed["unperturbed"]["ac1"], perturbed["mean_difference"]
        _print_differences(
            f"Perturbed, from a mean AC@1 of {before:.3f}: {change:+.3f} on average",
            "with",
            perturbed["each"],
        )
        print(
            "Under all of them, `high` is right in {right:,} of {leads:,}.".format(
                **perturbed["high"]
            )
        )
        _print_shown(perturbed["shown"], "perturbed misses")
    changes = {f"without {step}": row for step, row in report.get("without", {}).items()}
    if "feedback" in report:
        changes["with verdicts fed back"] = report["feedback"]["difference"]
    if changes:
        _print_differences("Paired differences in mean AC@1", "ranker", changes)


def _print_shown(shown: dict[str, int], misses: str) -> None:
    if detected := shown["detected"]:
        print_table(
            f"In {detected} of the {shown['misses']} {misses}, a fact about the cause was detected",
            ["it is given by", "n", "share"],
            [
                [reader, str(shown[key]), f"{shown[key] / detected:.2f}"]
                for reader, key in (("the prompt", "in_prompt"), ("what_moved", "in_what_moved"))
            ],
        )


def _print_differences(title: str, column: str, rows: dict[str, Any]) -> None:
    print_table(
        title,
        [column, "difference", "95%", "better", "worse"],
        [
            [
                name,
                f"{row['ac1']:+.3f}",
                "{:+.3f} to {:+.3f}".format(*row["interval"]),
                str(row["better"]),
                str(row["worse"]),
            ]
            for name, row in rows.items()
        ],
    )
