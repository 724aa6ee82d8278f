"""The public Python API. Whatever is not named here is internal and may change."""
