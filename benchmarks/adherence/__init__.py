"""How well a real model follows a procedure: from a prompt, with hints, and under bythebook."""
