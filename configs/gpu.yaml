# For a machine with an NVIDIA GPU and CUDA 12's cuBLAS. Each worker holds its own copy of the model there.

transcribe:
  model: large-v3-turbo
  device: cuda
