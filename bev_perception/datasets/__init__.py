"""Reads and writes the formats of public data sets."""
