about: best, and an encoder whose upper layers are trained; needs the extra `tune`
extends: best
learner: {type: tuned}
by_language:
  en: {}
  other:
    learner:
      encoder: "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2:model.safetensors"
      frozen: 8
      depth: 4
