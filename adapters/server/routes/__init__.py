"""The JSON API under /v1. Most of it is made from the table in `adapters/remote/routes.py`."""
