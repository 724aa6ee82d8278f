"""The `blamerank` command: one module per subcommand."""
