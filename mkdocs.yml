site_name: visctx
theme:
  name: readthedocs
  highlightjs: false
strict: true
validation:
  omitted_files: warn
  anchors: warn
exclude_docs: |
  hooks.py
  __pycache__
hooks: [docs/hooks.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Getting started: index.md
  - Guides:
      - guides/audit.md
      - guides/classify.md
      - guides/camera-traps.md
      - guides/any-model.md
      - guides/tuned.md
      - guides/deep.md
      - guides/attention.md
      - guides/features.md
      - guides/plug-ins.md
      - guides/libsvm.md
      - guides/experiments.md
      - guides/bridge.md
      - guides/bound.md
      - guides/rescore.md
      - guides/scale.md
  - Methods:
      - methods/audit.md
      - methods/features.md
      - methods/classifier.md
      - methods/deep.md
      - methods/groups.md
      - methods/databases.md
      - methods/study.md
      - methods/bounds.md
  - Measurements:
      - accuracy.md
      - results/bounds.md
      - performance.md
  - Reference:
      - reference/commands.md
      - reference/api.md
      - reference/formats.md
      - reference/annotations.md
