# The jobs' environment under `--sdm conda`. routetune itself comes from the checkout.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - pycuda>=2025.1
  - cuda-version=12.9
  - cuda-nvcc
  - pip:
      - tensorrt-cu12>=10.3
      - cuda-bindings>=12.8,<13
      - nvidia-ml-py>=12
      - huggingface_hub>=1.0
      - jinja2>=3.1
      - jsonschema>=4.20
      - ml_dtypes>=0.5,<0.7
      - msgspec>=0.19
      - numpy>=2.0
      - onnx>=1.19
      - onnxruntime>=1.22
      - pandas>=2.2
      - psutil>=6
      - scipy>=1.13
      - simpleeval>=1.0
