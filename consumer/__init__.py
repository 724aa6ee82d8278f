"""Everything around the scoring: formats, engine, streams, sources, HTTP and commands."""
