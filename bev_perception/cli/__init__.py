"""The bev-perception command."""
