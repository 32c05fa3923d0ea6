"""The `bev-perception` command, which parses options and hands the work on."""
