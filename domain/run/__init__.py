"""A run of a protocol. One stream holds its whole record: steps, holds, lease and ending."""
