"""Calls to language models: the chat client and the prompt."""
