"""What to do when a lead names no suspect. The texts hold no outside text."""

from blamerank.consumer.incident_view import IncidentView, is_investigation, may_know


def next_steps(view: IncidentView) -> list[str]:
    """The most promising first; none for a ranked lead."""
    lead = view["lead"]
    if lead["status"] == "ranked":
        return []
    steps = ["Look at the recent changes: one may have broken what no metric shows."]
    steps = steps if view["changes"] else []
    outside = (
        "Look outside the measured services: DNS, certificates, the load balancer, a third party."
    )
    if is_investigation(view):
        return [*steps, "Ask about a time a few minutes after the trouble began.", outside]
    if lead["status"] == "no_data":
        steps += [
            "Work from the alert and its runbook: this lead rules nothing out.",
            "Run 'blamerank doctor'. It says which sources answer, and what they lack.",
        ]
    else:
        steps += [
            "Check the alert's own query: the rule may be too tight, or watch a signal that"
            " blamerank does not read.",
            outside,
            "If the trouble began long before the alert, run 'blamerank ask --at TIME' with a"
            " time just after its start.",
        ]
    if lead["symptom"] is None:
        steps.append("Give the alert's rule a 'service' label, so that the search starts there.")
    elif not may_know(view, lead["symptom"]) and view.get("services"):
        steps.append(
            "If the alerting service has another name in your metrics, add it to [names.aliases]."
        )
    return steps
