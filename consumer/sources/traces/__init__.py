"""Spans, from OTLP, files, Jaeger or Tempo, folded into series before they reach the engine."""
