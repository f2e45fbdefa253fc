# Your own landmarks. In this directory:
#   speechread run --config recipe=grid corpus=DIR experiments=seen systems=lips_gmm
#   python detect.py exp/grid/data/all/video.scp points
#   speechread run --configfile config.yaml --config corpus=DIR
recipe: grid
experiments: seen
systems: [lips_gmm, own_points]
define:
  trackers:
    own_points: {kind: landmarks, path: points}
  features:
    own_points: {like: mouth, tracker: own_points}
  systems:
    own_points: {like: lips_gmm, feature: own_points}
