# The CUAVE recipe on a small synthetic corpus. Its scores show that every step runs, and do not measure accuracy.
extends: cuave

reader: {kind: demo}
shards: 1

experiments: [noise, differences, features, baseline, continuous, fusion, video_conditions, pairs, profiles,
              confusion, identify, verify]

define:
  # There are only six speakers, so the experiments use two splits, and reuse their tracks and models.
  splits:
    all_talkers:
      refit: false
      tasks: [still, moving, continuous_still, pairs_in_turn, pairs_together]
      lists: [{train: [s02, s04, s06], dev: [s05, g02a, g02b], test: [s01, s03, g01a, g01b]}]
    profiles: {lists: [{train: [s02, s04, s06], dev: [s05], test: [s01, s03]}]}
    dean:
      refit: false
      lists: [{train: [still1, continuous_still1], dev: [still4], test: [still5, continuous_still2]}]

  subsets:
    all_at_once: {tasks: [continuous_still]}

  # The color tracker would have to run again for the second split.
  features:
    geometry: {tracker: mesh}

  systems:
    audio_perceptron: {hours: 0.25, network: {hidden: [128]}}

  experiments:
    fusion: {noises: [babble], snrs: [6, -6]}
    noise: {split: dean, noises: [white, babble], snrs: [12, 0], table: {published: [], remark: ""}}
    differences: {split: all_talkers, table: {published: [], remark: ""}}
    features: {split: all_talkers, table: {published: [], remark: ""}}
    # Only `features` tests moving speakers.
    continuous: {test_sets: {moving: null}}
    baseline: {test_sets: {moving: null}, table: {published: [], remark: ""}}
    # Each condition costs a tracker pass, so only their combination is tested, on the task with the fewest clips.
    video_conditions:
      test_sets:
        untouched: {train: continuous_still, test: continuous_still}
        all_at_once: {train: continuous_still}
        moving: null
        backdrop: null
        bystander: null
        half_resolution: null
        dim: null
        covered: null
    pairs: {split: all_talkers, table: {remark: ""}}
    profiles: {systems: [lips], noises: [], snrs: []}
    confusion: {snrs: [12, 0], table: {published: [], remark: ""}}
    identify: {snrs: [12, 6, 0, -6]}
    verify: {snrs: [0], table: {remark: ""}}
