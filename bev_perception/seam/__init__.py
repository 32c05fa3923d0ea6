"""The interfaces through which shared code runs a family of models. Start at family.py."""
