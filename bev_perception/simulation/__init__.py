"""A seeded simulator of a camera rig driving through traffic."""
