"""Background and child tasks: what a host says of them, and the manifests that wait for them."""
