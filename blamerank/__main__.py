"""`python -m blamerank`."""

from consumer.cli.app import main

main()
