"""The Model Context Protocol: a server for any transport, and its stdio form."""
