site_name: eqk
site_description: Exact Bayesian linear regression at any N, and the weights behind every prediction

use_directory_urls: false  # so that the links work when site/ is opened from disk

theme:
  name: material
  font: false
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - toc.integrate  # which leaves room for wide code and tables

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Glossary: glossary.md
  - Recipes:
      - A panel: recipes/panel.md
      - A classifier: recipes/classifier.md
      - Counts with exposure: recipes/counts.md
      - A mixed model: recipes/mixed-model.md
      - Text: recipes/text.md
      - A nightly job: recipes/nightly-job.md
      - Serving: recipes/serving.md
      - A bandit: recipes/bandit.md
  - Fitting:
      - Guide: guide.md
      - Formulas: formulas.md
      - Yes/no outcomes and counts: families.md
      - Mixed models: mixed-models.md
      - Instruments: instruments.md
      - Coming from other libraries: coming-from.md
      - Warnings and refusals: limits.md
  - Using a fit:
      - Estimates and tests: inference.md
      - Hypotheses and slopes: hypotheses.md
      - Tables for a paper: publishing.md
      - Explaining predictions: explaining.md
      - Calibrated intervals: intervals.md
      - The linear kernel: linear-kernel.md
  - Kinds of data:
      - Tables: tables.md
      - Large data and Dask: large-data.md
      - Many levels: levels.md
      - Wide rows: wide-rows.md
  - How it works:
      - Mathematics: mathematics.md
      - Accuracy: accuracy.md
      - Performance: performance.md
      - Platforms: platforms.md
      - Architecture: architecture.md
      - File format: file-format.md
  - API reference:
      - Fitting and predicting: reference/fitting.md
      - Bases: reference/bases.md
      - Families: reference/families.md
      - Matrices and kernels: reference/matrices.md
      - Estimates and intervals: reference/inference.md
      - Influence: reference/influence.md
      - Plots and scikit-learn: reference/adapters.md
      - Settings: reference/settings.md
      - Warnings: reference/warnings.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
