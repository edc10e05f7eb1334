"""The tools that Compose is compared with, each used as well as we know how. They share only its matrix kernels."""
