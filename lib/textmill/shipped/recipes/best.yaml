about: default, trigram ratios and a frozen sentence encoder; openly licensed resources only
extends: default
features:
  negated: {n: [1, 2, 3]}
  encoder: {source: "Xenova/all-MiniLM-L6-v2:onnx/model_quantized.onnx"}
scale:
  negated: {steps: [binary, nb_ratio, unit], weight: 0.7}  # they carry long texts
  encoder: {weight: 1.2}
by_language:
  en: {}
  other:
    features:
      encoder: {source: "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2:model.safetensors"}
