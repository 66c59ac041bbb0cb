"""The host as a device: its queue, and the primitives that it does in its own way."""
