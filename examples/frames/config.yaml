# A feature of the full frames and the audio. In this directory:
#   speechread run -s Snakefile --configfile config.yaml --config corpus=DIR
recipe: grid
experiments: seen
systems: [mfcc, joint]
define:
  features:
    joint: {kind: rule_video, frames: full, audio: true}
  systems:
    joint: {like: mfcc, feature: joint}
