# `lips_gmm`, with three DCT block sizes: ./run.sh --configfile examples/config/config.yaml --config corpus=DIR
recipe: grid
experiments: seen
systems: [lips_gmm, resized]
define:
  features:
    resized: {like: mouth, block: {sweep: [6, 8, 12]}}
  systems:
    resized: {like: lips_gmm, feature: resized}
