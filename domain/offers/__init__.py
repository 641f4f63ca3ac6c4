"""One-shot recovery offers: one repaired retry of a request that a provider rejected."""
