"""The changes of a store itself: making it, and its keys, policy, roots, upstreams and repairs."""
