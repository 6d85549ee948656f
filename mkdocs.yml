site_name: gui-rollout
strict: true
use_directory_urls: false
theme: {name: readthedocs, highlightjs: false}
validation: {anchors: warn, omitted_files: warn}
markdown_extensions: [pymdownx.superfences, pymdownx.highlight, tables, {toc: {permalink: true}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [griffe_sphinx]  # for the `#:` comments of attributes
            filters: ["!^_"]
            inherited_members: true
            show_if_no_docstring: true
            show_bases: false
            show_source: false
nav:
  - index.md
  - Tutorials:
      - tutorials/first-run.md
      - tutorials/own-task.md
      - tutorials/own-app.md
      - tutorials/own-agent.md
      - tutorials/training.md
      - tutorials/existing-agent.md
      - tutorials/cluster.md
  - Tasks: [browser.md, datasets.md, archives.md, apps.md, suites.md, shop.md, webarena.md, phones.md, android.md, android-world.md, rewards.md, browsergym.md]
  - Training: [language-models.md, programs.md, training.md, trainers.md, serve.md, rllib.md]
  - Running: [configuration.md, clusters.md, run-folder.md, report.md, replay.md]
  - Reference: [observations.md, actions.md, timing.md, isolation.md, api.md, glossary.md, benchmarks.md, architecture.md, CONTRIBUTING.md]
