"""The JSON API under /v1. Each route is a thin caller of the engine, as the token's person."""
