"""What is stored, and what passes between the two packages. Each file is one format, with its versions."""
