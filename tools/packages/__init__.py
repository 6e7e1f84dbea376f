"""`./dev package`, which builds the last commit into the files that users install."""
