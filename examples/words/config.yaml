# Your own recognizer. In this directory: speechread run -s Snakefile --configfile config.yaml --config corpus=DIR
recipe: grid
experiments: seen
systems: [guess, neighbor]
define:
  systems:
    neighbor: {kind: rule_words}
