# Written by `textmill upgrade`. Stages list what DVC can see; `fingerprint` hashes all the rest
# into one small file for each of them. `textmill status` tells exactly what is out of date.
stages:
  fingerprint:
    cmd: python -m stages.fingerprint
    always_changed: true
    params:
    - {params.yaml: null}
    deps: [recipes, components, lexicons, data/sets]
    outs: [work/fingerprints]
  ingest:
    cmd: python -m stages.ingest
    params: [dataset, labels, task]
    deps: [work/fingerprints/ingest.json, data]
    outs: [work/corpus, metrics/costs/ingest.json]
  preprocess:
    cmd: python -m stages.preprocess
    params: [recipe, language, preprocess]
    deps: [work/fingerprints/preprocess.json, work/corpus]
    outs: [work/documents, metrics/costs/preprocess.json]
  extract:
    cmd: python -m stages.extract
    params: [recipe, language, features]
    deps: [work/fingerprints/extract.json, work/corpus, work/documents]
    outs: [work/blocks, metrics/costs/extract.json]
  scale:
    cmd: python -m stages.scale
    params: [recipe, split, select, scale]
    deps: [work/fingerprints/scale.json, work/corpus, work/blocks]
    outs: [work/scalers, metrics/costs/scale.json]
  train:
    cmd: python -m stages.train
    params: [recipe, measure, learner]
    deps: [work/fingerprints/train.json, work/corpus, work/blocks, work/scalers]
    outs: [work/scores, work/model.textmill, metrics/costs/train.json]
  evaluate:
    cmd: python -m stages.evaluate
    deps: [work/fingerprints/evaluate.json, work/corpus, work/scores, work/model.textmill]
    outs: [work/report, metrics/details.json, metrics/costs/evaluate.json]
    metrics:
    - metrics/metrics.json: {cache: false}
    plots:
    - metrics/classes.json: {cache: false, template: bar_horizontal, x: f1, y: class}
    - metrics/tuning.json: {cache: false, template: scatter, x: c, y: score}
