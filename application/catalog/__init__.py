"""The catalog: adding, finding and governing skills and protocols."""
