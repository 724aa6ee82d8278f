"""The table of facts: what detectors write, and the scorer reads."""

from typing import Literal

FactKind = Literal[
    "shift",  # a series moved
    "gap",  # all of an entity's series stopped
    "instance",  # one instance differs from its siblings
    "condition",
    "log",  # a template is new, or surges
    "change",
    "alert",  # it adds a little to each suspect by its place in the graph
    "verdicts",  # past incidents had this cause
    "rest",  # in a lead: all the facts that add too little to a suspect to be listed
]

# Why a fact counts for less.
Reason = Literal[
    "noise",  # it is hardly beyond what its series does anyway
    "few_calls",  # it rests on few calls
    "more_traffic",  # a resource grew only as much as the calls did
    "recurring",  # it is usual at this hour
    "untimely",  # it did not begin with the incident, or was over before it
    "routine",  # rollouts, scaling and start-ups bring it
    "repeats",  # a stronger fact of the entity says the same
    "other_kind",  # it is traffic, or the alert is about the other of latency and errors
    "unfelt",  # the entity's own requests are as usual
    "victim",  # of its dependency `by`
    "slow_caller",  # its timers include waiting for `by`
    "overloaded",  # by the calls of `by`
    "wrong_address",  # it failed from its first call, which `by` began to make
    "fewer_calls",  # its callers fail, or get fewer calls themselves
    "about_another",  # a log line that names `by`, or says that a call did not get through
    "node",  # it runs on `by`, which accounts for it
    "not_the_node",  # a node's shift, with no sign that what runs there suffers by it
    "off_path",  # no trouble joins it to the alert, or few of the alert's calls reach it
    "late",  # it began well after the first strong suspect, `by`
    "peripheral",  # a low PageRank: the anomalies do not lead to it
    "shadow",  # its lane is reported, but not ranked on
]
