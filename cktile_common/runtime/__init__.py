"""What passes between a caller and a backend: arguments in, results out."""
