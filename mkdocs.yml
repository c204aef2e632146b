site_name: mlpexplorer
site_description: A Python lab for machine-learning potentials
use_directory_urls: false  # so that the built pages open without a server

theme:
  name: material
  font: false  # the theme's own come from Google, and the pages make no outside request
  features: [navigation.sections, navigation.footer, content.code.copy]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

hooks: [docs/reference.py]
exclude_docs: |
  *.py
  __pycache__/

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            docstring_section_style: list
            filters: ["!^_", "^_fit$", "^_predict$"]  # a plug-in implements these two
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Start: index.md
  - Barriers:
      - search.md
      - rates.md
      - calculators.md
      - stepper.md
      - search-method.md
  - Potentials:
      - data.md
      - formats.md
      - data-checks.md
      - Training and adding potentials: potentials.md
      - learning.md
      - auto: auto.md
      - ace and LAMMPS: ace.md
      - kernels.md
      - gap-soap.md
      - networks.md
  - Choosing a potential:
      - curves.md
      - advice.md
  - In the browser:
      - The lab: lab.md
      - binder.md
  - Look-up:
      - glossary.md
      - troubleshooting.md
      - limits.md
      - benchmarks.md
      - architecture.md
  - API reference:
      - All names: reference.md
      - reference/search.md
      - reference/learning.md
      - reference/data.md
      - reference/potentials.md
      - reference/curves.md
      - reference/widgets.md
      - reference/plots.md
      - reference/general.md
