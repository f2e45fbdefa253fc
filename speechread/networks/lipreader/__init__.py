"""The lipreading network. It is defined once, trained with PyTorch, and run with NumPy."""
