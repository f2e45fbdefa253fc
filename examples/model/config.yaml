# Your own acoustic model. In this directory: speechread run -s Snakefile --configfile config.yaml --config corpus=DIR
recipe: grid
experiments: seen
systems: [audio, classifier, with_classifier]
define:
  systems:
    classifier: {kind: rule_scores, align_with: audio_gmm}
    with_classifier: {like: audio, streams: [audio, classifier], weights: [0.1, 0.3, 1], rises: [1]}
