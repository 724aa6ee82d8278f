"""The Redis keys of one prefix, and the ids of stream entries."""

GROUP = "blamerank"
START = b"0-0"


class Keys:
    def __init__(self, prefix: str, cluster: bool = False) -> None:
        self.prefix = prefix
        # One hash tag puts a prefix in one slot, where a script may touch all its keys.
        stem = f"{{{prefix}}}" if cluster and "{" not in prefix else prefix
        self.stem = stem
        self.events = f"{stem}:events"
        self.leads = f"{stem}:leads"
        self.dead = f"{stem}:dead"
        self.incidents = f"{stem}:incidents"  # hash: incident id to its view
        self.incident_order = f"{stem}:incident-order"  # sorted set: the same ids, by arrival
        self.incident_summaries = f"{stem}:incident-summaries"  # hash: the same ids, to a summary
        self.lease = f"{stem}:lease"  # the leader's name; it expires
        self.standby = f"{stem}:standby"  # how many prefixes the idlest other worker holds
        self.state = f"{stem}:state"  # hash: the fencing token, the cursor, the checkpoint index
        self.checkpoints = f"{stem}:checkpoints"  # hash: entry id to the engine after it
        self.damaged = f"{stem}:damaged-checkpoints"
        self.skipped = f"{stem}:skipped"  # set: what crashed the engine
        self.suspects = f"{stem}:suspects"  # hash: worker to what it was applying, after crashes
        self.sources = f"{stem}:sources"  # hash: source to the time of its last event
        self.spans = f"{stem}:spans"  # stream: received spans, until the leader has folded them
        self.span_budget = f"{stem}:span-budget"  # the bytes added to it lately; it expires
        self.delivered = f"{stem}:delivered"  # sorted set: recent webhook events, by time


def position(entry_id: bytes) -> tuple[int, int]:
    """An id in a form that sorts."""
    millis, _, sequence = entry_id.partition(b"-")
    return int(millis), int(sequence or 0)


def added_at(entry_id: bytes) -> float:
    """When Redis took the entry, in Unix seconds."""
    return position(entry_id)[0] / 1000
