# The example that `make run` tunes. config/README.md explains every key.
model: hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx

# The sentences of samples/sentences.txt, tokenized to 1x64. The shapes follow from them.
inputs:
  - config/samples/0.npz
  - config/samples/1.npz
  - config/samples/2.npz
  - config/samples/3.npz
  - config/samples/4.npz
  - config/samples/5.npz
  - config/samples/6.npz
  - config/samples/7.npz

# With a threshold and real inputs, the knobs that trade accuracy for speed are tried as well.
accuracy:
  algorithm: cos
  threshold: 0.02
