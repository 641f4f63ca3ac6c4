"""The one path from a caller to the store, which every operation takes."""
