site_name: calibrateam
site_description: Find, prove and deploy the best way to team a classifier with human reviewers.
use_directory_urls: false
exclude_docs: "*.py"
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/api_reference.py]
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_toc_entry: false
            show_source: false
            filters: ["!^_"]
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
nav:
  - index.md
  - tutorial.md
  - Your data: [log-format.md, files.md, importing.md]
  - Planning: [strategies.md, costs.md, guarantees.md, cascades.md, groups.md, operations.md, methods.md]
  - In production: [deployment.md, service.md, label-studio.md, reviewing.md, scale.md, audit.md, estimate.md, evaluate.md]
  - On arrays: [calibration.md, combiners.md, worlds.md, joint-training.md]
  - Reference: [api.md, papers.md, benchmarks.md, architecture.md]
