# For a Linux machine with an NVIDIA GPU and its driver. From this folder:
#   conda env create --file environment.yml && conda activate routetune
# On aarch64, CUDA 12's TensorRT has no build routes. `routetune doctor` says how to get a later one.
name: routetune
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - pytest
  # Prebuilt, so no CUDA toolkit is needed. It is built for CUDA 12, and the rest follows it.
  - pycuda>=2025.1
  - cuda-version=12.9
  - cuda-nvcc # for the cuda back end, which compiles kernels
  - pip:
      - tensorrt-cu12>=10.3 # conda-forge has no Python bindings for TensorRT
      - cuda-bindings>=12.8,<13
      - nvidia-ml-py>=12
      - --editable .
