# `python tools/check.py docs` builds the manual into site/. Paths here start at the repository's
# root, as tools/manual_hooks.py explains.
site_name: dotswarm
strict: true
use_directory_urls: false # So that it can be read from the disk, with no server.
hooks: [tools/manual_hooks.py]

theme:
  name: readthedocs
  highlightjs: false # It would be fetched from the web. Pygments colours the code instead.
  navigation_depth: 3
extra_css: [docs/manual.css]

nav:
  - Home: README.md
  - Tutorials:
      - docs/getting-started.md
      - docs/first-alarm.md
      - docs/first-code.md
      - examples/README.md
  - How-to guides:
      - docs/boards.md
      - docs/service.md
      - docs/home-assistant.md
      - docs/updates.md
      - docs/logs.md
      - docs/fusion.md
      - docs/alarms.md
      - docs/importing.md
      - docs/networks.md
      - docs/products.md
      - docs/deadlines.md
      - docs/learning.md
      - docs/sweeps.md
      - docs/fields.md
      - docs/pooling.md
      - docs/compression.md
      - docs/traces.md
      - docs/troubleshooting.md
      - CONTRIBUTING.md
  - Reference:
      - docs/api.md
      - docs/commands.md
      - docs/fleets.md
      - docs/sensors.md
      - docs/codes.md
      - docs/performance.md
      - docs/protocol.md
      - docs/glossary.md
  - Explanation:
      - docs/upkeep.md
      - docs/scaling.md
      - docs/memory.md
      - docs/relays.md
      - docs/security.md
      - docs/papers.md
      - docs/architecture.md
      - docs/kernels.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - toc:
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } # As GitHub's.

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [host]
          options:
            docstring_style: google
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
            filters: ["!^_", "^__r?matmul__$", "!^(turn|place)$"] # The last two are deprecated.
            heading_level: 3
            inherited_members: true
            members_order: source
            separate_signature: true
            show_root_heading: true
            show_source: false
