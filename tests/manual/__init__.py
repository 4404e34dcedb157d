"""Writes the manual's generated pages, and checks the whole manual. See scripts/reference."""
