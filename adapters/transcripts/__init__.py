"""Trying a policy on recorded conversations."""
