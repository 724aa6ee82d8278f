"""Events in, leads out. A pure function of the event log: no I/O and no clock."""
