# The example that `make run` tunes. config/README.md explains every key.
model: hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx

# The sentences of samples/sentences.txt, tokenized to 1x64. The shapes follow from them. The search
# sees 32, and the others are held out to confirm its winner.
inputs: config/samples/tokenized

# With a threshold and real inputs, the knobs that trade accuracy for speed are tried as well.
accuracy:
  algorithm: cos
  threshold: 0.02
