"""HTTP: webhooks, health, metrics, MCP and the incident pages."""
