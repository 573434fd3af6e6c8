"""The shipped algorithms. Each is one file, named as a config names it, that imports only public names."""
