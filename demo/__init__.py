"""Small runs on generated data. `make demo` trains them all."""
