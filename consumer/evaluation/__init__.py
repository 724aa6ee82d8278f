"""Scoring the ranker against labelled incidents."""
