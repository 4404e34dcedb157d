"""The soak test. See docs/soak.md."""
