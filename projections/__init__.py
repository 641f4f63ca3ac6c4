"""Pure views of the domain's state: for agents, for people and for the store's indexes."""
