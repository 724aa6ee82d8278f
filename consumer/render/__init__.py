"""Leads and incidents in words: for a prompt, a terminal, a page, a message or a tool."""
