"""One module per outside format; each turns it into events."""
