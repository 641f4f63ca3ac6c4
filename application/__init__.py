"""Run procedures exactly as agreed, and prove what ran."""
