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
  - Start: [index.md, tutorial.md, upgrading.md]
  - Bring your data: [log-format.md, files.md, importing.md]
  - Plan a team: [strategies.md, costs.md, guarantees.md, operations.md, votes.md, changes.md, cascades.md]
  - Run it: [deployment.md, service.md, reviewing.md, label-studio.md, scale.md]
  - Check it: [evaluate.md, groups.md, audit.md, estimate.md]
  - Use the parts on arrays: [calibration.md, combiners.md, worlds.md, joint-training.md]
  - Reference: [api.md, methods.md, benchmarks.md, papers.md, architecture.md]
