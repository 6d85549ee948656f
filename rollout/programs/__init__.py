"""Agents that are programs of their own, and what they are served: a model, tools and DevTools."""
