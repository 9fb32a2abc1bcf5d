# Looks for a better local size than the driver's choice. docs/kernels.md explains every key.
backend: opencl
launch: normal
shapes:
  src: 2048x2048
kernel:
  source: config/examples/transpose.cl
  entry: transpose
  arguments:
    - {name: dst, type: float32, shape: [width, height], output: true}
    - {name: src, type: float32, shape: [height, width]}
    - {name: width, type: int32}
    - {name: height, type: int32}
  global_size: [width, height]
  guards_bounds: true
