# Your own fusion rule. In this directory: speechread run --configfile config.yaml --config corpus=DIR
recipe: grid
experiments: seen
systems: [fused, mixture]
define:
  systems:
    mixture: {like: fused, rule: {file: mixture.py}}
