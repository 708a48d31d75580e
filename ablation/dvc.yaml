# The papers' ablation tables. It runs only when asked for: dvc repro ablation/dvc.yaml
stages:
  fingerprint:
    cmd: python -m stages.ablate
    wdir: ..
    always_changed: true
    outs: [ablation/work]
  table:
    foreach: ${tables}
    do:
      cmd: python -m stages.ablate ${key}
      wdir: ..
      deps: ["ablation/work/${key}.json"]
      outs:
        - ablation/${key}.csv: {cache: false}
        - ablation/${key}.md: {cache: false}
