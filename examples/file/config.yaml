# A feature in a Python file. In this directory: speechread run --configfile config.yaml --config corpus=DIR
recipe: grid
experiments: seen
systems: [lips_gmm, edges, fused_edges]
define:
  features:
    edges: {kind: python_video, file: edges.py, options: {cells: 6}}
  systems:
    edges: {like: lips_gmm, feature: edges}
    fused_edges: {like: fused, streams: [audio, edges]}
