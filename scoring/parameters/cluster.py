"""The judgements behind evidence from conditions, logs, replicas and nodes."""

from typing import NamedTuple


class ClusterParameters(NamedTuple):
    # Conditions
    failed: float = 10.0  # evidence: a workload or node that cannot run is nearly always the cause
    degraded: float = 4.0  # evidence: an unready pod, node pressure, or a reason that is not known
    routine: float = 0.3  # evidence: a cordon or a rollout, which happen every day
    restart: float = 1.0  # evidence for each doubling of a pod's restarts
    fresh_s: float = 600.0  # this long before the series moved, a sign counts half
    unanchored: float = 2.5  # times as long if none moved, and again if none has a history
    undated: float = 0.5  # the weight of a sign that was there when watching began
    undated_ageing: float = 4.0  # how much faster such a sign grows old
    grace_s: float = 180.0  # how long a pod may take to start or stop, while others serve
    warm_up_s: float = 90.0  # a new pod is slow, busy and noisy for about this long

    # Logs
    per_decade: float = 2.0  # evidence for each tenfold of unexpected errors: 10 are clear
    loudest: float = 5.0  # evidence: the most for one template, as victims log the most
    level_ratio: float = 10.0  # warnings that equal one error, and errors that equal one fatal
    log_surge: float = 3.0  # times its usual rate that a template must exceed
    burst: float = 2.0  # times its largest earlier burst that it must exceed, on top
    chance_lines: float = 3.0  # of a rare template, that may come or fail to come by chance
    start_up_lines: float = 10.0  # of one template, that each new pod may write
    lead_s: float = 300.0  # how long a fault may go on before series or an alert show it
    pause: float = 3.0  # usual gaps between its lines, after which a template has stopped
    fade_s: float = 8.0  # a stopped template's weight halves in this time
    faded: float = 0.1  # the weight left to a template that has stopped, or is start-up noise
    by_host: float = 0.85  # the share of a line that counts against the host it names
    in_passing: float = 0.6  # the same for a callee that it only mentions
    outbound: float = 0.5  # the weight of "I cannot reach something" against the one who says it

    # Replicas
    standout: float = 4.0  # spreads of noise between a pod and its siblings; thousands are tried
    hint: float = 2.5  # spreads that single out a pod, once its service is known to suffer
    error_floor: float = 0.03  # least noise in the root of a pod's errors: it gets few calls
    early_rise: float = 1.5  # times its oldest samples, from which a pod may have risen early
    per_doubling: float = 2.5  # evidence for each doubling of that distance

    # Nodes
    chance: float = 0.25  # more of a node's pods than of the others may suffer, by chance
    likelier: float = 3.0  # times as likely to suffer as those elsewhere, its pods must also be
    contrast: float = 0.6  # the excess share at which the node is surely to blame
    majority: float = 0.66  # of the services with a bad replica, or of a store's readers
    hog: float = 0.25  # of all that a node's pods used, which a noisy neighbour adds
    idle_node: float = 0.15  # the weight of a node's shift by which none of its pods suffers

    # Explaining
    weak: float = 1.0  # evidence below which a sign explains nothing
    clear: float = 2.0  # evidence from which the cluster shows a fault
    convincing: float = 4.0  # evidence from which a sign explains its callers' trouble in full
    handed: float = 0.95  # the most that a victim hands on
    crowd: float = 3.0  # workloads that fail together, from which they must share a cause
    unfelt: float = 0.3  # the weight of a sign on a service whose requests are as usual
    hosted: float = 0.5  # the relevance of what runs on an alerting node, or of an unknown node

    # Switches, for ablations
    conditions: float = 1.0
    logs: float = 1.0
    replicas: float = 1.0
    nodes: float = 1.0
