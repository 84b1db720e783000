site_name: quietarm
site_description: Differentially private bandits
site_dir: out/manual
strict: true
use_directory_urls: false
exclude_docs: "*.py"
hooks: [docs/commands.py]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  palette: { primary: white, accent: blue }
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - admonition
  - tables
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            docstring_options: { warn_missing_types: false, returns_named_value: false }
            extensions: [docs/public.py]
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - Draft a spec: how-to/init.md
      - Simulate and plan: how-to/simulation.md
      - Evaluate a policy from a log: how-to/evaluation.md
      - Choose by features: how-to/contextual.md
      - Spend a budget: how-to/budgeted.md
      - Start from the past: how-to/past.md
      - Run on a calendar: how-to/calendar.md
      - Decide and give feedback: how-to/decisions.md
      - Send lists, take orders: how-to/lists.md
      - Measure what it earned: how-to/readout.md
      - Store a campaign: how-to/production.md
      - Serve and deploy: how-to/service.md
      - Run a trial: how-to/trial.md
      - Learn across sites: how-to/federation.md
      - Answer a privacy officer: how-to/privacy-officer.md
      - Audit privacy: how-to/audit.md
      - Add noise on devices: how-to/sensing.md
  - Reference:
      - Commands: reference/commands.md
      - Python API:
          - Bandits: reference/api/bandits.md
          - Privacy and constraints: reference/api/settings.md
          - Studies and evaluation: reference/api/studies.md
          - Service and federations: reference/api/services.md
          - Local noise and audits: reference/api/sensing.md
          - Errors: reference/api/errors.md
      - HTTP routes: reference/service.md
      - Specs: reference/specs.md
      - Files: reference/files.md
      - Constraints: reference/constraints.md
      - Policies: reference/policies.md
      - Public data: reference/data.md
  - Explanations:
      - How it works: explanation/overview.md
      - Privacy: explanation/privacy.md
      - Budgeted learning: explanation/budgeted-learning.md
      - Contextual learning: explanation/contextual-learning.md
      - Contextual proofs: explanation/privacy-contextual.md
      - Proofs for money: explanation/privacy-money.md
      - Proofs for results: explanation/privacy-campaigns.md
      - Secure aggregation: explanation/secure-aggregation.md
      - Figures: explanation/figures.md
      - Studies: explanation/studies.md
      - The papers: explanation/reproduction.md
  - Results: results.md
  - Development: development.md
