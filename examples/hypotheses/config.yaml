# Another program's hypotheses. In this directory:
#   speechread run --config recipe=grid corpus=DIR experiments=seen systems=audio
#   speechread export exp/grid/scores/seen/audio --media audio --out media
#   python transcribe.py exp/grid/export/seen/audio media transcripts
#   speechread run --configfile config.yaml --config corpus=DIR
recipe: grid
experiments: seen
systems: [audio, outside]
define:
  systems:
    outside: {kind: hypotheses, path: transcripts, media: audio}
