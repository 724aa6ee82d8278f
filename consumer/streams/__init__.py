"""Redis Streams: consuming events, publishing leads, recovery and the lease."""
