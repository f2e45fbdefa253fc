# A user's corpus: a table of clips, or a Kaldi data directory. See docs/custom.md.
# The reader probes the corpus, and derives the splits, the experiments and the model sizes. They override this file.
reader:
  kind: custom
  # Entries of `define`, by the corpus property under which they apply. The reader supplies each $value.
  # A null here would be removed on loading, so $none stands for it
  templates:
    always:
      systems:
        audio_gmm: {units: $units, training: {gaussians: $gaussians}}
        audio_perceptron: {hours: $hours}
        lips_gmm: {training: {gaussians: $gaussians}}
        lips_start: {units: $timed_units}
        voice: {units: $units}
        mono: {units: {kind: $subword_kind, word_positions: true, pause: SIL}}
        # The papers' systems. A table has no word times, so they start from forced alignments. Words may be shorter
        # than eight video frames, so the video is interpolated
        dct: {align_with: audio_gmm, rate: 100}
        mfcc_phone: {units: {kind: $subword_kind, pause: sp, pause_states: 1}}
    open_text:  # with audio and a lexicon: every system that aligns with audio_gmm gets tied triphone states
      systems:
        audio_gmm: {align_with: tri_lda_mllt, training: {realign_every: 0}}
        audio_lda:
          transforms:
            [{kind: normalise}, {kind: splice, context: 5, seconds: 0.01}, {kind: lda, dimensions: 32}, {kind: mllt}]
          copies: 3
          variation: {speed: 0.12, noisy_share: 0.1, snrs: [10, 30]}
          training: {gaussians: 16, frames_per_gaussian: 80, passes: 8, variance_prior: 20}
        audio: {weights: [2]}
        voice: {training: {realign_every: 2}}
        audio_pretrained: {copies: 0, training: {gaussians: 1, realign_every: 2}}
    short_utterances:  # too short for cepstral mean normalization
      systems:
        audio_gmm: {feature: mfcc_levelled, transforms: [{kind: deltas}]}
        audio_lda: {transforms: [{kind: splice, context: 4, seconds: 0.02}, {kind: lda, dimensions: 40}]}
        audio_perceptron: {feature: cepstra_levelled, transforms: [{kind: standardise}]}
        audio_pretrained: {transforms: [{kind: lda, dimensions: 100}]}
        mono: {feature: mfcc_levelled, transforms: [{kind: deltas}]}
        tri_lda_mllt:
          transforms: [{kind: splice, context: 5, seconds: 0.01}, {kind: lda, dimensions: 32}, {kind: mllt}]
    no_audio:
      systems:
        lips_gmm: {align_with: lips_start}
        lips_convolution: {align_with: lips_start}
        face: {align_with: lips_start}
        dct: {align_with: lips_start}
        mono:
          feature: mouth
          transforms: [{kind: normalise, scale: together}, {kind: pca, dimensions: 30}, {kind: difference, seconds: 0.08}]
          training: &visual_training {gaussians: 4, variance_prior: 1000}
        tri: {training: *visual_training}
        tri_lda_mllt:
          transforms: [{kind: normalise, scale: together}, {kind: splice, context: 3}, {kind: lda}, {kind: mllt}]
        tri_sat: {training: *visual_training}
      experiments:
        video_conditions: {systems: [lips]}
    cropped_mouths:
      trackers:
        mesh: {kind: cropped}
      features:
        mouth: {region: {lower: 0}}
        mouth_embedding: {region: {width: 0.7, height: 0.7, lower: 0}}
        mouth_pixels: {region: {width: 0.875, height: 0.875, lower: 0}}
      experiments:  # outlines, head motion and the hand need a face
        features: {systems: [dct_mesh, dct_35_static_mesh], test_sets: {moving: $none}}
        video_conditions: {test_sets: {moving: $none, covered: $none}}

experiments: [identify]

define:
  features:
    # Gain-invariant features for utterances that are too short for cepstral mean normalization
    mfcc_levelled: {kind: mfcc, first: normalised_energy}
    cepstra_levelled: {like: mfcc_levelled, mel_bins: 40, coefficients: 20}

  subsets:
    moving: {video: [moving]}

  experiments:
    identify:
      split: identify
      systems: [audio, lips, fused]
      stand_ins: {audio: voice_verifier, lips: face_verifier, fused: fused_verifier,
                  audio_pretrained: voice_pretrained, fused_pretrained: voice_pretrained_and_face}
      test_sets: {test: {task: speakers}}
      table: {metrics: [speaker_id]}

    verify:
      split: verify
      systems: [audio, lips, fused]
      stand_ins: {audio: voice_verifier, lips: face_verifier, fused: fused_verifier,
                  audio_pretrained: voice_pretrained_verifier, fused_pretrained: fused_pretrained_verifier}
      test_sets: {test: {task: verify, verification: {utterances: 5}}}
      table:
        metrics: [eer, min_dcf, hter]
        remark: >-
          audio is the voice alone. One recording session, microphone or camera for each speaker lowers every error rate,
          above all those of the face.

    # The papers' experiments, on the mesh tracker. The reader supplies their splits, and removes those that the corpus
    # cannot support
    features:
      split: seen
      systems: [aifd_mesh, dct_mesh, rc_dct_mesh, smoothed_rc_dct_mesh, bst_mesh]
      test_sets: {still: {}, moving: {test: moving}}
      table: {title: "Patterson's Table 5, with added head motion"}

    video_conditions:  # without those that need a plain green or blue background
      split: seen
      systems: [lips, audio, fused]
      test_sets:
        untouched: {}
        moving: {test: moving, systems: [lips, fused]}
        half_resolution: {test: half_resolution, systems: [lips, fused]}
        dim: {test: dim, systems: [lips, fused]}
        covered: {test: covered, systems: [lips, fused]}
      table: {title: "degraded video, with models trained on clean video"}

    confusion:
      split: identify
      systems: [mfcc_phone, eigenlips_mesh]
      test_sets: {test: {task: phones, phones_from: mfcc_phone}}
      table: {title: "Dean's Tables 1 and 2", metrics: [phoneme_id, speaker_id, joint_id]}
