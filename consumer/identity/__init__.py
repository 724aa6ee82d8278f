"""Which entity a name, an address, a host or a set of labels means."""
