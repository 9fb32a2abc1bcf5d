# Looks for a better block size than 16x16, along with the rows that a thread moves.
# docs/kernels.md explains every key.
backend: cuda
launch: normal
shapes:
  src: 2048x2048
kernel:
  source: config/examples/transpose.cu
  entry: transpose
  arguments:
    - {name: dst, type: float32, shape: [width, height], output: true}
    - {name: src, type: float32, shape: [height, width]}
    - {name: width, type: int32}
    - {name: height, type: int32}
  defines:
    ROWS: [1, 2, 4]
  global_size: [width, (height + ROWS - 1) // ROWS]
  local_size: [16, 16]
  guards_bounds: true
