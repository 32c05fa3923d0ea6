"""Assembles messages into frames. There is one assembler for each kind of frame."""
