site_name: madd
strict: true
theme:
  name: readthedocs
exclude_docs: "*.py"
validation:
  anchors: warn
nav:
  - index.md
  - Start: [tutorial.md, coming-from.md, installing.md, command-line.md, glossary.md]
  - Models: [building.md, prism.md, rddl.md, pddl.md, models.md]
  - Answers: [solving.md, approximate.md, policies.md, classes.md, drawing.md]
  - What models share: [similarity.md, knowledge.md]
  - Plans: [logic.md, proofs.md, planning.md]
  - Diagrams: [adds.md, formalism.md]
  - Reference: [api.md, performance.md, architecture.md]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            filters: ["!^_"]
            inherited_members: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
