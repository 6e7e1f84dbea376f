"""From the files that people have to the arrays that a model takes."""
