"""Data sets in the layout of the BOP benchmark."""
