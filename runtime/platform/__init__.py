"""All that is particular to Linux: descriptors, /proc, cgroups and sockets."""
