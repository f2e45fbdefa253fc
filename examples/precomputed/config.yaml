# Features from another program. In this directory:
#   speechread run --config recipe=grid corpus=DIR experiments=seen systems=mfcc
#   speechread export exp/grid/scores/seen/mfcc --media audio --out media
#   python extract.py exp/grid/data/all media cepstra
#   speechread run --configfile config.yaml --config corpus=DIR
recipe: grid
experiments: seen
systems: [mfcc, cepstra]
define:
  features:
    cepstra: {kind: precomputed, path: cepstra, media: audio}
  systems:
    cepstra: {like: mfcc, feature: cepstra}
