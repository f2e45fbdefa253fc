# Ablations of the project's systems, with one change per system.
recipe: grid
experiments: [seen, unseen]
systems: [audio, audio_gmm, audio_perceptron, audio_lda, audio_pooled,
          lips_gmm, lips_no_copies, lips_one_gaussian, lips_no_jaw, lips_every_frame, lips_pooled,
          fused, fused_fixed_weight, early]

define:
  features:
    lips_only: {like: mouth, region: {width: 0.6, height: 0.5, lower: 0}}
    mouth_every_frame: {like: mouth, tracker: mesh_outlines}
  systems:
    lips_every_frame: {like: lips_gmm, feature: mouth_every_frame}
    lips_no_copies: {like: lips_gmm, copies: 0}
    lips_one_gaussian: {like: lips_gmm, training: {gaussians: 1, passes: 1}}
    lips_no_jaw: {like: lips_gmm, feature: lips_only}
    fused_fixed_weight: {like: fused, weights: [0.05, 0.1, 0.2, 0.4, 0.8], rises: [1]}
