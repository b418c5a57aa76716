"""The model of a kernel: its launches, its instances, and their effects with their threads."""
