about: best, the research-only lexicons and clusters, and half a frozen RoBERTa
extends: best
features:
  lexicons:
    modes:
      emoji: {source: emoji-ranking}
scale:
  ratios: false
  lexicons: {weight: 0.2}
  lexicons:vader: {weight: 0.3}
  vectors: {weight: 0.4}
learner:
  grid: {scale.negated.weight: [0.7, 2.2]}  # the ratios carry long texts, and overfit short ones
by_language:
  es: &translated
    features:
      lexicons:
        modes: &own_lexicons
          emotion: {source: "nrc-emotion-{language}"}
          sentistrength: {source: "sentistrength-{language}"}
  ar: *translated
  en:
    features:
      lexicons:
        modes:
          <<: *own_lexicons
          afinn: {source: afinn}
          bing-liu: {source: bing-liu}
          mpqa: {source: mpqa}
          maxdiff: {source: nrc-maxdiff}
          hashtag: {source: nrc-hashtag-context}
          hashtag-bigrams: {source: nrc-hashtag-context-bigrams}
          hashtag-emotion: {source: nrc-hashtag-emotion}
          sentiment140: {source: sentiment140-context}
      clusters: true
      roberta: {type: encoder, source: "FacebookAI/roberta-base:model.safetensors", layers: 6, skip_over: 80}
    scale:
      clusters: {weight: 0.5}
      roberta: {weight: 1.5}
      encoder: {weight: 0.8}
