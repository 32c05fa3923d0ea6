"""Each kind of result, with its JSON, its messages and its picture."""
