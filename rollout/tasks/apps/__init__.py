"""A private copy of a web application for each episode."""
