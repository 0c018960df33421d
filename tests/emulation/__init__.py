"""A pretend GPU: the unchanged `.cu` files built with g++, under a strict stand-in for CuPy."""
