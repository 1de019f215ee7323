"""Exchange with other libraries: NumPy's views and protocols, DLPack and CUDA's interface."""
